-- Goes before write.lua when there are entries: adds them to the history, and prunes it.
-- An entry is named `ID:JOB`, and its text is `AT FAILED OUTPUT_BYTES JSON`.
local order, entries, outputs = KEYS[4], KEYS[5], KEYS[6]
-- In bytes. OVERHEAD is what Redis itself takes for an entry.
local ENTRY_ROOM, OUTPUT_ROOM, OVERHEAD = 2000000, 1500000, 220
local PRUNE_AFTER, SLACK_PER_JOB = 300000, 4000

-- Of `rows`, newest first, those beyond `room`. Jobs share it evenly: what goes first is what has
-- most of its own job's bytes before it. A failure counts only other failures, so it lasts longer.
local function beyond(rows, size, room)
  local all, failures, total = {}, {}, 0
  for _, row in ipairs(rows) do
    local job = row.job
    row.depth = row.latest and -1 or (row.failed and failures or all)[job] or 0
    all[job] = (all[job] or 0) + row[size]
    failures[job] = (failures[job] or 0) + (row.failed and row[size] or 0)
    total = total + row[size]
  end
  local over = {}
  if total > room then
    local sorted = {}
    for i, row in ipairs(rows) do sorted[i] = row end
    table.sort(sorted, function(a, b) return a.depth > b.depth end)
    for _, row in ipairs(sorted) do
      if total <= room or row.latest then break end
      total = total - row[size]
      push(over, row)
    end
  end
  return over
end

-- Returns the number of jobs.
local function prune(cutoff)
  local texts, flat = {}, redis.call('HGETALL', entries)
  for i = 1, #flat, 2 do texts[flat[i]] = flat[i + 1] end
  local rows, seen, gone, jobs = {}, {}, {}, 0
  for _, name in ipairs(redis.call('ZREVRANGE', order, 0, -1)) do
    local job, text = string.match(name, ':(.*)'), texts[name] or ''
    local at, failed, output = string.match(text, '^(%d+) (%d) (%d+)')
    if at and (not seen[job] or cutoff <= at) then
      push(rows, {name = name, job = job, latest = not seen[job], failed = failed == '1',
        bytes = OVERHEAD + 2 * #name + #text, output = tonumber(output)})
      jobs, seen[job] = jobs + (seen[job] and 0 or 1), true
    else
      push(gone, name)
    end
  end
  for _, row in ipairs(beyond(rows, 'bytes', ENTRY_ROOM)) do
    row.gone = true
    push(gone, row.name)
  end
  call_with('ZREM', order, gone)
  call_with('HDEL', entries, gone)

  local has_output, printed = {}, {}
  for _, name in ipairs(redis.call('HKEYS', outputs)) do has_output[name] = true end
  for _, row in ipairs(rows) do
    if has_output[row.name] and not row.gone then
      row.output = row.output + OVERHEAD
      push(printed, row)
    end
  end
  for _, row in ipairs(beyond(printed, 'output', OUTPUT_ROOM)) do push(gone, row.name) end
  call_with('HDEL', outputs, gone)
  return jobs
end

-- Takes each entry's name, text and output from ARGV[first] on; an output starts with `+`.
-- Returns the bytes that were added since the last pruning.
local function append(first, cutoff, unpruned, aged)
  local position = tonumber(redis.call('ZREVRANGE', order, 0, 0, 'WITHSCORES')[2] or 0)
  local positions, texts, printed = {}, {}, {}
  for i = first, #ARGV, 3 do
    local name, text, output = ARGV[i], ARGV[i + 1], ARGV[i + 2]
    position = position + 1
    push(positions, string.format('%d', position), name)
    push(texts, name, text)
    if output ~= '' then push(printed, name, string.sub(output, 2)) end
    unpruned = unpruned + OVERHEAD + 2 * #name + #text + #output
  end
  call_with('ZADD', order, positions, 'NX')
  call_with('HSET', entries, texts)
  call_with('HSET', outputs, printed)
  if aged or unpruned > PRUNE_AFTER then
    -- Each job earns some slack, or a config with very many would prune on every tick.
    unpruned = -SLACK_PER_JOB * prune(cutoff)
  end
  return string.format('%d', unpruned)
end

