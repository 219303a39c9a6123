-- Writes the heartbeat and asks for the lease. Safe to repeat.
local records, lease, on_time = KEYS[1], KEYS[2], KEYS[3]
local format, now, token, term, worst_case = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]

local stored = redis.call('HMGET', records, 'format', 'heartbeat')
if stored[1] and tonumber(stored[1]) > tonumber(format) then
  return {'newer', stored[1]}
end
local holder = redis.call('GET', lease)
redis.call('HSET', records, 'heartbeat', now)
if holder and holder ~= token then
  return {redis.call('EXISTS', on_time) == 1 and 'held' or 'overdue', holder}
end

redis.call('HSET', records, 'format', format, 'owner', token, 'sequence', '0')
redis.call('SET', lease, token, 'PX', term)
-- An expiring key, so that the server's clock alone says when the holder is overdue.
if worst_case == '' then
  redis.call('SET', on_time, '1')
else
  redis.call('SET', on_time, '1', 'PX', worst_case)
end
return {'won', stored[2] or ''}
