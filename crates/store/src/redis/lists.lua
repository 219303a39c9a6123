-- Goes before write.lua: few commands for many values, since hosted Redis charges for each.
local function push(list, first, second)
  list[#list + 1] = first
  list[#list + 1] = second
end

-- In pieces, because Lua can pass only so many arguments.
local function call_with(command, key, list, option)
  for i = 1, #list, 2000 do
    local last = math.min(i + 1999, #list)
    if option then
      redis.call(command, key, option, unpack(list, i, last))
    else
      redis.call(command, key, unpack(list, i, last))
    end
  end
end

