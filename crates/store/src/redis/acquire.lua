-- Writes the heartbeat and asks for the lease. Safe to repeat.
local records, lease, on_time = KEYS[1], KEYS[2], KEYS[3]
local format, now, token, term, worst_case = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]

local stored = redis.call('HMGET', records, 'format', 'heartbeat', 'controls', 'memo')
if stored[1] and tonumber(stored[1]) > tonumber(format) then
  return {'newer', stored[1]}
end
local holder, previous = redis.call('GET', lease), stored[2] or ''
redis.call('HSET', records, 'heartbeat', now)
if not stored[2] then
  -- INFO, since managed servers forbid CONFIG. One that forbids both cannot be judged.
  local memory = redis.pcall('INFO', 'memory')
  local policy = type(memory) == 'string' and string.find(memory, '\nmaxmemory:[1-9]')
    and string.match(memory, 'maxmemory_policy:(allkeys[%w%-]*)')
  if policy then
    return {'evicts', policy}
  end
end
if holder and string.sub(holder, 1, #token) ~= token then
  local standing = redis.call('EXISTS', on_time) == 1 and 'held' or 'overdue'
  return {standing, previous, holder, tostring(math.max(redis.call('PTTL', lease), 0))}
end

redis.call('HSET', records, 'format', format, 'owner', token, 'sequence', '0')
redis.call('SET', lease, token, 'PX', term)
-- An expiring key, so that the server's clock alone says when the holder is overdue.
if worst_case == '' then
  redis.call('SET', on_time, '1')
else
  redis.call('SET', on_time, '1', 'PX', worst_case)
end
return {'won', previous, stored[3] or '{}', stored[4] or ''}
