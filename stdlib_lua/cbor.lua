-- JSON data to and from CBOR. Only bytes cross between Lua and Python, so a script never meets a Python object.
--
-- Scripts may change the standard library, so this file and the rest of the prelude keep what they need in
-- locals and never call a method on a string.

local byte, char, sub, pack, unpack = string.byte, string.char, string.sub, string.pack, string.unpack
local concat, mathtype, huge, utf8len = table.concat, math.type, math.huge, utf8.len
local next, rawget, rawlen, setmetatable, type, tostring = next, rawget, rawlen, setmetatable, type, tostring

local NULL = "\xf6"
local WIDTHS = { [24] = ">I1", [25] = ">I2", [26] = ">I4", [27] = ">I8" }
local HALF_FLOATS = { [0x7c00] = huge, [0xfc00] = -huge }
-- The host sends a long text once, with the first tag, and refers to it with the second.
local SHAREABLE, SHARED = 28, 29
local SMALL_BYTES = 4096
local WEAK = { __mode = "k" }

-- Tables that arrived as lists, so that an empty one leaves as a list.
local lists = setmetatable({}, WEAK)
-- Lua has no null and no integer past 64 bits. A null field reads as nil, a null item as false (a hole would end
-- `ipairs` early) and a huge integer as a float. By table and key: { what the script sees, the original bytes }.
local standins = setmetatable({}, WEAK)
-- Lists in which every false is a null, wherever it is moved to.
local false_is_null = setmetatable({}, WEAK)
-- By read-only proxy: the table behind it.
local behind = setmetatable({}, WEAK)

local function remember(container, key, seen, original)
  local known = standins[container]
  if not known then
    known = {}
    standins[container] = known
  end
  known[key] = { seen, original }
end

local shared

local read

local function read_members(map, count, data, at)
  for _ = 1, count do
    -- Most keys and values are short texts, which are read here without a call.
    local key
    local short = byte(data, at) - 0x60
    if short >= 0 and short < 24 then
      key, at = sub(data, at + 1, at + short), at + short + 1
    else
      key, at = read(data, at)
    end
    short = byte(data, at) - 0x60
    if short >= 0 and short < 24 then
      map[key], at = sub(data, at + 1, at + short), at + short + 1
    else
      local value, original
      value, at, original = read(data, at)
      map[key] = value
      if original then remember(map, key, value, original) end
    end
  end
  return map, at
end

-- Returns the value at `at`, the position after it, and its bytes if the value is only a stand-in.
function read(data, at)
  local head = byte(data, at)
  local major, n = head >> 5, head & 31
  local start = at
  if major == 7 then
    if n == 20 or n == 21 then return n == 21, at + 1 end
    if n == 27 then return unpack(">d", data, at + 1) end
    if n == 25 then return HALF_FLOATS[unpack(">I2", data, at + 1)] or 0 / 0, at + 3 end
    return nil, at + 1, NULL
  elseif n < 24 then
    at = at + 1
  else
    n, at = unpack(WIDTHS[n], data, at + 1)
  end

  if major == 3 or major == 2 then
    return sub(data, at, at + n - 1), at + n
  elseif major == 5 then
    return read_members({}, n, data, at)
  elseif major == 4 then
    local list, has_null, has_false = {}, false, false
    lists[list] = true
    for index = 1, n do
      local value, original
      value, at, original = read(data, at)
      if value == nil then
        value, has_null = false, true
      elseif not value then
        has_false = true
      end
      list[index] = value
      if original then remember(list, index, value, original) end
    end
    if has_null and not has_false then false_is_null[list] = true end
    return list, at
  end

  local magnitude, negative = n, major == 1
  if major == 6 and n == SHAREABLE then
    shared = shared or {}
    local index = #shared + 1
    shared[index] = false
    shared[index], at = read(data, at)
    return shared[index], at
  elseif major == 6 and n == SHARED then
    local index
    index, at = read(data, at)
    return shared[index + 1], at
  elseif major == 6 then
    local digits
    digits, at = read(data, at)
    magnitude, negative = 0.0, n == 3
    for index = 1, #digits do magnitude = magnitude * 256 + byte(digits, index) end
  elseif n < 0 then
    magnitude = n + 2.0 ^ 64
  else
    return negative and -1 - n or n, at
  end
  return negative and -1 - magnitude or magnitude, at, sub(data, start, at - 1)
end

local function decode(data)
  shared = nil -- an earlier read may have met a limit
  local value = read(data, 1)
  shared = nil
  return value
end

-- Most scripts read only an event's view, which comes first. The rest of a small event is read when it is first
-- needed, so whatever reads a table raw must call `whole` first. By table: { the data, the position of the rest }.
local unread = setmetatable({}, WEAK)

local function whole(map)
  local rest = unread[map]
  if rest then
    unread[map] = nil
    read_members(setmetatable(map, nil), byte(rest[1]) - 0xa1, rest[1], rest[2])
  end
  return map
end

local PARTLY_READ = {
  __index = function(map, key) return whole(map)[key] end,
  __newindex = function(map, key, value) whole(map)[key] = value end,
  __pairs = function(map) return next, whole(map), nil end,
}

local function decode_event(data)
  local count = byte(data) - 0xa0
  if #data > SMALL_BYTES or count < 2 or count > 23 then return decode(data) end
  local event, at = read_members({}, 1, data, 2)
  unread[event] = { data, at }
  return setmetatable(event, PARTLY_READ)
end

local function header(major, n)
  if n < 24 then return char(major | n) end
  if n < 0x100 then return char(major | 24, n) end
  if n < 0x10000 then return pack(">BI2", major | 25, n) end
  if n < 0x100000000 then return pack(">BI4", major | 26, n) end
  return pack(">BI8", major | 27, n)
end

-- Reads are raw, so no script code runs here. `fail(kind, message)` must not return.
local function encode(root, name, max_bytes, max_depth, fail)
  local parts, count, size = {}, 0, 0
  local path, first_part, last_part = {}, {}, {}

  local function refuse(kind, depth, problem)
    local place = name
    for level = 1, depth < 8 and depth or 8 do
      local key = path[level]
      place = place .. (type(key) == "string" and "." .. sub(key, 1, 40) or "[" .. key .. "]")
    end
    fail(kind, place .. " " .. problem)
  end

  local function put(bytes)
    count, size = count + 1, size + #bytes
    parts[count] = bytes
    if size > max_bytes then refuse("size", 0, "is larger than the limit of " .. max_bytes .. " bytes") end
  end

  local function put_string(text)
    -- What is not UTF-8 goes as bytes. The host knows where that is acceptable.
    put(header(utf8len(text) and 0x60 or 0x40, #text))
    put(text)
  end

  local write

  local function write_list(list, length, depth)
    local known, all_null = standins[list], false_is_null[list]
    put(header(0x80, length))
    for index = 1, length do
      local item, standin = rawget(list, index), known and known[index]
      if item == nil then refuse("error", depth, "is a list with a gap at " .. index) end
      if standin and standin[1] == item then
        put(standin[2])
      elseif all_null and not item then
        put(NULL)
      else
        path[depth + 1] = index
        write(item, depth + 1)
      end
    end
  end

  local function write_map(map, length, depth)
    local known = not lists[map] and standins[map]
    local slot = count + 1
    put("\xa0")
    for key, value in next, map do
      if type(key) ~= "string" then
        local what = type(key) == "number" and tostring(key) or "a " .. type(key)
        refuse("error", depth, "has " .. what .. " as a key; a table is a list from 1 up, or has only string keys")
      end
      put_string(key)
      local standin = known and known[key]
      if standin and standin[1] == value then
        put(standin[2])
      else
        path[depth + 1] = key
        write(value, depth + 1)
      end
    end
    if known then
      for key, standin in next, known do
        if standin[1] == nil and rawget(map, key) == nil then
          length = length + 1
          put_string(key)
          put(NULL)
        end
      end
    end
    parts[slot] = header(0xa0, length)
  end

  function write(value, depth)
    local kind = type(value)
    if kind == "string" then
      put_string(value)
    elseif kind == "table" then
      value = behind[value] or whole(value)
      -- A table met twice is copied, not walked again: sharing that would explode reaches the size limit at once.
      if last_part[value] then return put(concat(parts, "", first_part[value], last_part[value])) end
      if first_part[value] then refuse("error", depth, "contains itself") end
      if depth >= max_depth then refuse("size", depth, "is nested deeper than the limit of " .. max_depth) end
      first_part[value] = count + 1
      local length = 0
      for _ in next, value do length = length + 1 end
      if length == rawlen(value) and (length > 0 or lists[value]) then
        write_list(value, length, depth)
      else
        write_map(value, length, depth)
      end
      last_part[value] = count
    elseif kind == "boolean" then
      put(value and "\xf5" or "\xf4")
    elseif kind == "nil" then
      put(NULL)
    elseif kind ~= "number" then
      refuse("error", depth, "is a " .. kind .. ", which is not JSON data")
    elseif mathtype(value) == "integer" then
      put(value >= 0 and header(0, value) or header(0x20, -1 - value))
    else
      put(pack(">Bd", 0xfb, value))
    end
  end

  write(root, 0)
  return concat(parts)
end

return {
  NULL = NULL,
  behind = behind,
  is_null = function(container, key)
    local standin = standins[container] and standins[container][key]
    return standin ~= nil and standin[2] == NULL
  end,
  encode = encode,
  decode = decode,
  decode_event = decode_event,
  whole = whole,
}
