-- Every step of a service's store. ARGV[1] names it, and ARGV[2] is its arguments as JSON, with
-- numbers as text, since Lua would round them. ARGV[3] is the mark that `open` found.
-- All keys share the cluster slot of KEYS[1].
local keys, step, given = KEYS[1], ARGV[1], cjson.decode(ARGV[2])
local call, answer = redis.call, { 'ok' }
local function at(kind, name) return keys .. ':' .. kind .. ':' .. name end
local function say(word) answer[#answer + 1] = word or '' end
local function whole(number) return string.format('%.0f', number) end

if step ~= 'open' and call('GET', at('mark', '')) ~= ARGV[3] then
  return redis.error_reply('it has lost the schedules; turn on persistence, and restart the service to set them again')
end
local format = call('GET', at('format', ''))
if not format then call('SET', at('format', ''), 1) elseif format ~= '1' then return { 'newer', format } end

local function show(key)
  say(key)
  local row = call('HMGET', at('row', key), 'handler', 'schedule', 'payload', 'since', 'version', 'controls', 'record')
  for _, field in ipairs(row) do say(field) end
end

-- A schedule is in its handler's queue while nobody holds it and it has a waking time.
local function enqueue(key)
  local row = call('HMGET', at('row', key), 'handler', 'wake', 'replica')
  if not row[3] and row[2] ~= '' then call('ZADD', at('due', row[1]), row[2], key) end
end

local function touch(key)
  call('HINCRBY', at('row', key), 'version', 1)
  call('HSET', at('row', key), 'wake', 0)
  enqueue(key)
end

local function release(key, replica)
  call('SREM', at('held', replica), key)
  call('HDEL', at('row', key), 'replica')
  enqueue(key)
end

local function release_from(replica, first)
  for _, key in ipairs(call('SMEMBERS', at('held', replica))) do
    if first <= tonumber(call('HGET', at('row', key), 'claim')) then release(key, replica) end
  end
end

local function write(one)
  local key, history = one.key, at('history', one.key)
  local row = call('HMGET', at('row', key), 'replica', 'claim', 'version')
  if row[1] ~= given.replica or row[2] ~= one.claim then return '2' end
  if one.completed == true then return '3' end
  if one.record ~= '' then call('HSET', at('row', key), 'record', one.record) end
  for _, past in ipairs(one.history) do
    for _, old in ipairs(call('ZRANGE', history, 0, 1)) do
      if tonumber(old:match('^%S+')) < tonumber(given.forget_before) then call('ZREM', history, old) end
    end
    call('ZREMRANGEBYSCORE', history, past[1], past[1])
    call('ZADD', history, past[1], past[2])
    -- It reaches back 1,000 rows, and for failures twice as far.
    local edge = whole(past[1] - 1000)
    local old = call('ZRANGEBYSCORE', history, edge, edge)[1]
    if old and old:match('^%S+ false ') then call('ZREM', history, old) end
    call('ZREMRANGEBYSCORE', history, '-inf', whole(past[1] - 2000))
  end
  if one.releases then
    if row[3] == one.version then call('HSET', at('row', key), 'wake', one.wake) end
    release(key, given.replica)
  end
  return row[3] == one.version and '0' or '1'
end

if step == 'open' then
  call('SET', at('mark', ''), ARGV[3], 'NX')
  local time = call('TIME')
  say(call('GET', at('mark', '')))
  say(whole(time[1] * 1e6 + time[2]))
elseif step == 'put' then
  for _, new in ipairs(given) do
    local key, handler, schedule, payload, since, wake, record = unpack(new)
    local old = call('HMGET', at('row', key), 'handler', 'schedule', 'payload', 'since')
    if old[1] ~= handler or old[2] ~= schedule or old[3] ~= payload then
      call('HSET', at('row', key), 'handler', handler, 'schedule', schedule, 'payload', payload,
        'since', old[2] == schedule and old[4] or since)
      if old[1] then
        call('ZREM', at('due', old[1]), key)
        touch(key)
      else
        call('HSET', at('row', key), 'version', 0, 'wake', wake, 'record', record)
        call('ZADD', keys, 0, key)
        enqueue(key)
      end
    end
  end
elseif step == 'remove' then
  local row = call('HMGET', at('row', given[1]), 'handler', 'replica')
  if row[2] then call('SREM', at('held', row[2]), given[1]) end
  if row[1] then
    call('ZREM', at('due', row[1]), given[1])
    call('ZREM', keys, given[1])
    call('DEL', at('row', given[1]), at('history', given[1]))
    say('removed')
  end
elseif step == 'list' then
  for _, key in ipairs(call('ZRANGEBYLEX', keys, '[' .. given[1], '+', 'LIMIT', 0, given[2])) do show(key) end
elseif step == 'control' then
  if call('HGET', at('row', given[1]), 'version') == given[2] then
    call('HSET', at('row', given[1]), 'controls', given[3])
    touch(given[1])
    say('set')
  end
elseif step == 'history' then
  for _, past in ipairs(call('ZREVRANGEBYSCORE', at('history', given[1]), '+inf', '-inf', 'LIMIT', 0, given[2])) do
    say(past:match('^%S+ %S+ (.*)'))
  end
else
  local me, time, leases = given.replica, call('TIME'), at('leases', '')
  local clock = given.simulated and tonumber(given.now) or time[1] * 1e6 + time[2]
  if 60e6 < math.abs(clock - given.now) then
    return redis.error_reply("this machine's clock is over a minute from Redis's; correct one of them")
  elseif tonumber(given.sequence) <= tonumber(call('GET', at('sequence', me)) or 0) then
    return redis.error_reply('a later exchange has overtaken this one')
  end
  -- The clock was set back, so waking times and leases may be far too late.
  if clock + 60e6 < tonumber(call('GETSET', at('clock', ''), whole(clock)) or 0) then
    for _, key in ipairs(call('ZRANGE', keys, 0, -1)) do touch(key) end
    for _, other in ipairs(call('ZRANGE', leases, 0, -1)) do call('ZADD', leases, whole(clock + given.lease), other) end
  end
  call('SET', at('sequence', me), given.sequence, 'EX', 86400)
  call('ZADD', leases, whole(clock + given.lease), me)
  if given.unanswered ~= '' then release_from(me, tonumber(given.unanswered)) end
  say('')
  for _, one in ipairs(given.writes) do say(write(one)) end
  for _, dead in ipairs(given.wants[1] and call('ZRANGEBYSCORE', leases, '-inf', whole(clock)) or {}) do
    release_from(dead, 0)
    call('ZREM', leases, dead)
  end
  local next = math.huge
  for _, want in ipairs(given.wants) do
    local due = at('due', want[1])
    for _, key in ipairs(call('ZRANGEBYSCORE', due, '-inf', given.now, 'LIMIT', 0, want[2])) do
      call('ZREM', due, key)
      call('SADD', at('held', me), key)
      call('HSET', at('row', key), 'replica', me, 'claim', given.sequence)
      show(key)
    end
    next = math.min(next, tonumber(call('ZRANGE', due, 0, 0, 'WITHSCORES')[2] or next))
  end
  if next < math.huge then answer[2] = whole(next) end
end
return answer
