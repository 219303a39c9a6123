-- Sets or removes a control. They share one field, so a holder's write brings them at no cost.
local records, lease = KEYS[1], KEYS[2]
local format, key, json = ARGV[1], ARGV[2], ARGV[3]

local stored = redis.call('HMGET', records, 'format', 'controls')
if stored[1] and tonumber(stored[1]) > tonumber(format) then
  return {'newer', stored[1]}
end
local controls = cjson.decode(stored[2] or '{}')
controls[key] = json ~= '' and json or nil
redis.call('HSET', records, 'controls', next(controls) and cjson.encode(controls) or '{}')
-- A space after the token tells a holder that only renews to come and look.
local holder = redis.call('GET', lease)
if holder then
  redis.call('SET', lease, holder .. ' ', 'PX', math.max(redis.call('PTTL', lease), 1))
end
return {'set'}
