-- Adds to a line the commands of the scripts, Makefile targets and package scripts that it runs and git does not have.

local places = require "lib.guard.places"
local re = require "sandhost.re"
local shell = require "sandhost.shell"

-- A policy may call the host 16 times, and loss.lua and failed_cd.lua need four of those.
local MOST_CALLS = 12
local MOST_BYTES = 256 * 1024
-- A committed script is read only for the scripts that it runs in turn.
local MOST_COMMITTED_BYTES = 16 * 1024
local SHELLS = { sh = true, bash = true, zsh = true, dash = true, source = true, ["."] = true }
local DESTROYS = [[\b(?:rm|rimraf|shred|rmtree|unlink|truncate)\b|-delete\b|\bgit\s+(?:reset|clean|checkout|restore)\b]]

local function call(budget, host_call, ...)
  budget.calls = budget.calls - 1
  return budget.calls >= 0 and host_call(...) or {}
end

-- By command: the facts of the first of its script's paths that exists.
local function locate(commands, budget, ctx)
  local selections, owners, found = {}, {}, {}
  for _, command in ipairs(commands) do
    for _, file in ipairs(command.script and not budget.is_allowed(command, ctx) and command.script.paths or {}) do
      if command.script.text then
        found[command] = { path = file, new = 1, size = #command.script.text }
      else
        selections[#selections + 1], owners[#selections + 1] =
          { path = file, follow = true, recursive = false }, command
      end
    end
  end
  local seen = selections[1] and call(budget, ctx.inspect, selections) or {}
  for index, facts in ipairs(seen.paths or {}) do
    if facts.type == "file" and not found[owners[index]] then found[owners[index]] = facts end
  end
  return found
end

local function is_worth_reading(command, facts, budget)
  local size = facts.size or 0
  if facts.output then return false end
  if size > budget.bytes then
    -- Any other large file is more likely a program or a bundle.
    if not facts.committed and facts.path:find("%.sh$") then budget.unread = facts.path end
    return false
  end
  if not facts.committed or command.script.runner ~= "file" then return true end
  return size <= MOST_COMMITTED_BYTES and (SHELLS[command.name] or facts.path:find("%.sh$"))
end

-- The line that the script runs, and whether that is as committed.
local function read(command, facts, budget, ctx)
  local script, key = command.script, facts.path .. "\0" .. table.concat(command.script.words, "\0")
  if budget.seen[key] or not is_worth_reading(command, facts, budget) then return end
  budget.seen[key], budget.bytes = true, budget.bytes - (facts.size or 0)
  local text = script.text or budget.texts[facts.path] or call(budget, ctx.read, facts.path).text
  if not text and not facts.committed and budget.calls < 0 then budget.unread = facts.path end
  if not text or text:find("\0", 1, true) then return end
  budget.texts[facts.path] = text
  local line = shell.script(script, facts.path, text, ctx.home, ctx.project.root)
  local gap = line.unresolved[1]
  if gap and gap.kind == "syntax" and not facts.committed and re.test(DESTROYS, line.source) then
    budget.unread = facts.path
  end
  if facts.committed or script.runner == "file" or script.runner == "input" or script.text or not line.commands[1] then
    return line, facts.committed
  end
  -- Other parts of a Makefile or a package.json may have changed.
  local committed = call(budget, ctx.read, facts.path, { committed = true }).text
  return line,
    committed and shell.script(script, facts.path, committed, ctx.home, ctx.project.root).source == line.source
end

local function expand(commands, is_trusted, into, budget, ctx)
  local found = locate(commands, budget, ctx)
  for _, command in ipairs(commands) do
    if not is_trusted then into[#into + 1] = command end
    local facts = found[command]
    if facts then
      local line, is_committed = read(command, facts, budget, ctx)
      for _, inner in ipairs(line and line.commands or {}) do
        inner.origin, inner.line = places.shown(facts.path, ctx), line
      end
      if line then expand(line.commands, is_committed, into, budget, ctx) end
    end
  end
  return into
end

-- Also gives the path of a script that could not be followed to its end.
return function(commands, is_allowed, ctx)
  local budget = { calls = MOST_CALLS, bytes = MOST_BYTES, seen = {}, texts = {}, is_allowed = is_allowed }
  return expand(commands, false, {}, budget, ctx), budget.unread
end
