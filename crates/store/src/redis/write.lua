-- Writes records unless a successor has come, then renews or releases the lease. Safe to repeat.
local records, lease, on_time = KEYS[1], KEYS[2], KEYS[3]
local token, sequence, term = ARGV[1], ARGV[2], ARGV[3]

local stored = redis.call('HMGET', records, 'owner', 'sequence')
if stored[1] ~= token then
  return {'lost', ''}
end
local held = redis.call('GET', lease) == token
if tonumber(stored[2]) < tonumber(sequence) then
  for i = 4, #ARGV, 2 do
    if ARGV[i + 1] == '' then
      redis.call('HDEL', records, ARGV[i])
    else
      redis.call('HSET', records, ARGV[i], ARGV[i + 1])
    end
  end
  redis.call('HSET', records, 'sequence', sequence)
end
if held and term == '' then
  redis.call('DEL', lease, on_time)
elseif held then
  redis.call('PEXPIRE', lease, term)
end
return {held and 'held' or 'lapsed', ''}
