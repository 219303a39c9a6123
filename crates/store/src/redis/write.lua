-- Writes a batch unless a successor has come, then renews or releases the lease. Safe to repeat.
-- After these arguments come the records' fields and values, then the entries.
local records, lease, on_time = KEYS[1], KEYS[2], KEYS[3]
local token, sequence, term, worst_case = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local cutoff, first_entry = ARGV[5], 7 + 2 * tonumber(ARGV[6])

local stored = redis.call('HMGET', records, 'owner', 'sequence', 'controls', 'unpruned', 'cutoff')
if stored[1] ~= token then
  return {'lost'}
end
local held = string.sub(redis.call('GET', lease) or '', 1, #token) == token
if tonumber(stored[2]) < tonumber(sequence) then
  local set, unset = {'sequence', sequence}, {}
  if first_entry < #ARGV then
    local unpruned = append(first_entry, cutoff, tonumber(stored[4] or 0), stored[5] ~= cutoff)
    push(set, 'unpruned', unpruned)
    push(set, 'cutoff', cutoff)
  end
  for i = 7, first_entry - 1, 2 do
    if ARGV[i + 1] == '' then
      push(unset, ARGV[i])
    else
      push(set, ARGV[i], ARGV[i + 1])
    end
  end
  call_with('HSET', records, set)
  call_with('HDEL', records, unset)
  if held and worst_case ~= '' then
    redis.call('SET', on_time, '1', 'PX', worst_case)
  end
end
if held and term == '' then
  redis.call('DEL', lease, on_time)
elseif held then
  redis.call('SET', lease, token, 'PX', term)
end
return {held and 'held' or 'lapsed', stored[3] or '{}'}
