-- The globals that a script sees: an allow-list. Each runtime serves one policy in one session, so a script
-- that changes a library changes it for itself alone.
--
-- `print` and `require` are added by context.lua and library.lua.
-- Left out: io, os, package and debug (the outside world), load and string.dump (bytecode), coroutine (it would
-- catch limits), collectgarbage (it could switch the collector off), warn, and lupa's `python`.

local cbor, faults = ...

local error, next, rawget, rawset, select, type = error, next, rawget, rawset, select, type
local getmetatable, setmetatable, tostring, raw_metatable = getmetatable, setmetatable, tostring, debug.getmetatable
local find, format, gsub, unpack = string.find, string.format, string.gsub, table.unpack
local behind, whole = cbor.behind, cbor.whole

local env = {
  _VERSION = _VERSION,
  assert = assert,
  error = error,
  ipairs = ipairs,
  pairs = pairs,
  rawequal = rawequal,
  rawlen = rawlen,
  select = select,
  tonumber = tonumber,
  type = type,
  math = math,
  string = string,
  table = table,
  utf8 = utf8,
  pcall = faults.pcall,
  xpcall = faults.xpcall,
}
env._G = env

-- `next(ctx.config)` must see through the read-only proxy, and raw access must find all of an event.
function env.next(subject, key) return next(behind[subject] or whole(subject), key) end

function env.rawget(subject, ...) return rawget(whole(subject), ...) end

function env.rawset(subject, ...) return rawset(whole(subject), ...) end

-- The metatable of strings stays hidden.
function env.getmetatable(subject)
  if type(subject) == "table" then return getmetatable(whole(subject)) end
  return nil
end

-- A finalizer would run between calls, outside any budget.
function env.setmetatable(subject, metatable)
  if type(metatable) == "table" and rawget(whole(metatable), "__gc") ~= nil then
    error("__gc is not allowed in a policy", 2)
  end
  return setmetatable(whole(subject), metatable)
end

-- Addresses would help an attack on the interpreter, so neither `tostring` nor `format` shows one.
local function without_address(value)
  local kind = type(value)
  if kind ~= "table" and kind ~= "function" then return value end
  local metatable = raw_metatable(value)
  return metatable and rawget(metatable, "__tostring") and tostring(value) or kind
end

function env.tostring(value) return tostring(without_address(value)) end

function string.format(template, ...)
  if type(template) == "string" and find(template, "%%[-+ #%d.]*p") then
    if find(gsub(template, "%%%%", ""), "%%[-+ #%d.]*p") then error("%p is not allowed in a policy", 2) end
  end
  local count, arguments = select("#", ...), { ... }
  for index = 1, count do arguments[index] = without_address(arguments[index]) end
  return format(template, unpack(arguments, 1, count))
end

string.dump = nil

return env
