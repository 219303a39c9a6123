-- Finds entries, the last stored first: the position, name and text of each. Writes nothing.
local records, order, entries = KEYS[1], KEYS[2], KEYS[3]
local format, before, since, till = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local only_failed, wanted = ARGV[5] == '1', tonumber(ARGV[6])
local jobs = {}
for i = 7, #ARGV do jobs[ARGV[i]] = true end

local stored = redis.call('HMGET', records, 'format')[1]
if stored and tonumber(stored) > tonumber(format) then
  return {'newer', stored}
end
local found, count = {'found'}, 0
while count < wanted do
  local piece = redis.call('ZREVRANGEBYSCORE', order, '(' .. before, '-inf', 'WITHSCORES', 'LIMIT', 0, 500)
  if #piece == 0 then break end
  before = piece[#piece]
  local names, positions = {}, {}
  for i = 1, #piece, 2 do
    if #ARGV < 7 or jobs[string.match(piece[i], ':(.*)')] then
      names[#names + 1], positions[#names + 1] = piece[i], piece[i + 1]
    end
  end
  for i, text in ipairs(#names > 0 and redis.call('HMGET', entries, unpack(names)) or {}) do
    local at, failed = string.match(text or '', '^(%d+) (%d)')
    if count < wanted and at and since <= at and at <= till and (failed == '1' or not only_failed) then
      count = count + 1
      found[3 * count - 1], found[3 * count], found[3 * count + 1] = positions[i], names[i], text
    end
  end
end
return found
