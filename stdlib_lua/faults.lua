-- Tells a script's own errors from limits, and keeps a limit out of the script's reach.

local getinfo, running = debug.getinfo, coroutine.running
local create, resume, yield, status, close =
  coroutine.create, coroutine.resume, coroutine.yield, coroutine.status, coroutine.close
local assert, error, rawget, type, tonumber, tostring = assert, error, rawget, type, tonumber, tostring
local match, sub = string.match, string.sub

local OUT_OF_MEMORY = "not enough memory"
local LONGEST_MESSAGE = 2000

local faults = {}
-- The fault that ends the running call, once there is one. Its fields exist already, as memory may have run out.
local ended = { kind = false, message = false, line = false }
local script_source, script_name

function faults.set_script(chunk)
  local info = getinfo(chunk, "S")
  script_source, script_name = info.source, info.short_src
end

function faults.reset()
  ended.kind, ended.message, ended.line = false, false, false
end

-- The line that the script has reached in `thread`.
function faults.line(thread)
  for level = 0, 40 do
    local info = getinfo(thread, level, "Sl")
    if not info then break end
    if info.source == script_source then return info.currentline end
  end
  return false
end

-- Ends the call: no `pcall` catches this.
function faults.halt(kind, message)
  ended.kind, ended.message = kind, message
  ended.line = faults.line((running()))
  error(message, 0)
end

-- Whether the error that `thread` died of ends the call. A script can raise the words of a memory error,
-- but only through `error` or `assert`, and a dead coroutine still shows what raised its error.
local function is_fatal(thread, problem)
  if not ended.kind and problem == OUT_OF_MEMORY then
    local raiser = getinfo(thread, 0, "f")
    if not raiser or (raiser.func ~= error and raiser.func ~= assert) then
      ended.kind, ended.message = "memory", OUT_OF_MEMORY
      ended.line = faults.line(thread)
    end
  end
  return ended.kind
end

-- Returns kind, message and line for the error that `thread` died of. Runs no script code.
function faults.explain(thread, problem)
  if is_fatal(thread, problem) then return ended.kind, ended.message, ended.line end
  if type(problem) == "table" and type(rawget(problem, "message")) == "string" then
    problem = rawget(problem, "message")
  elseif type(problem) == "number" then
    problem = tostring(problem)
  elseif type(problem) ~= "string" then
    problem = "error raised with a " .. type(problem) .. " value"
  end
  problem = sub(problem, 1, LONGEST_MESSAGE)
  -- The prelude has no line numbers, and shows as "?".
  problem = match(problem, "^%?:[-?%d]+: (.*)") or problem
  if sub(problem, 1, #script_name) == script_name then
    local line, message = match(problem, "^:(%d%d?%d?%d?%d?%d?%d?): (.*)", #script_name + 1)
    if line then return "error", message, tonumber(line) end
  end
  return "error", problem, faults.line(thread)
end

-- A protected call runs in a coroutine, which does not unwind when it dies. So after a limit neither a message
-- handler nor a `__close` runs, and nothing can replace the error.
local protect

local function finish(thread, handler, ok, ...)
  if ok and status(thread) == "dead" then return true, ... end
  if ok then return finish(thread, handler, resume(thread, yield(...))) end
  local problem = ...
  if is_fatal(thread, problem) then error(problem, 0) end
  if handler then
    local _, replacement = protect(nil, handler, problem)
    problem = replacement
  end
  local closed, closing_problem = close(thread)
  if not closed and closing_problem ~= ... then problem = closing_problem end
  if ended.kind then error(problem, 0) end
  return false, problem
end

local function call(callable, ...) return callable(...) end

function protect(handler, ...)
  local thread = create(call)
  return finish(thread, handler, resume(thread, ...))
end

function faults.pcall(...) return protect(nil, ...) end

function faults.xpcall(callable, handler, ...) return protect(handler, callable, ...) end

return faults
