-- Claims a piece of work, or renews the claim. Safe to repeat.
local claim, token, hold = KEYS[1], ARGV[1], ARGV[2]

local claimant = redis.call('GET', claim)
if claimant and string.sub(claimant, 1, 4) == 'done' then
  return {'done', string.sub(claimant, 6)}
elseif claimant and claimant ~= token then
  return {'held', tostring(math.max(redis.call('PTTL', claim), 1))}
end
redis.call('SET', claim, token, 'PX', hold)
return {'won', ''}
