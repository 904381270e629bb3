-- Remembers in `ctx.state` what has changed since the policy's tasks last passed.

local changes = require "lib.checks.changes"
local set = require("lib.guard.rules").set
local tasks = require "lib.checks.tasks"

local pending = {}

local MOST_FILES = 1000
-- They commit what they change, so the disk does not show it.
local COMMITTING = set "am cherry-pick merge rebase revert"

local function add(state, file)
  state.files = state.files or {}
  if state.files[file] then return end
  state.count = (state.count or 0) + 1
  if state.count > MOST_FILES then
    state.everything = true
  else
    state.files[file] = true
  end
end

-- A hook for `tool:post`.
function pending.note(event, ctx)
  local files, is_unsure, commands = changes.of_call(event, ctx)
  local state = ctx.state
  for _, file in ipairs(files) do
    add(state, file)
  end
  state.unsure = state.unsure or is_unsure or nil
  for _, command in ipairs(commands) do
    local action = command.name == "git" and command.operands[1]
    if COMMITTING[action] or action == "commit" and state.unsure then state.everything = true end
  end
end

local function look_at_disk(ctx)
  local state, found = ctx.state, changes.on_disk(ctx)
  local deleted = {}
  for _, file in ipairs(found or {}) do
    if not file.modified then
      deleted[file.path] = true
      if not (state.deleted or {})[file.path] then add(state, file.path) end
    elseif file.modified > (state.passed or 0) then
      add(state, file.path)
    end
  end
  state.everything = state.everything or not found or nil
  return deleted
end

-- Runs the tasks if anything has changed, or with `at_first` if they have never passed. Returns as `tasks.run` does.
function pending.check(ctx, room, at_first)
  local state = ctx.state
  local deleted = state.unsure and look_at_disk(ctx) or state.deleted
  if not (state.files or state.everything or at_first and not state.passed) then
    state.unsure = nil
    return { passed = true }
  end
  local files
  if state.files and not state.everything then
    files = {}
    for file in pairs(state.files) do
      files[#files + 1] = file
    end
    table.sort(files)
  end
  local outcome = tasks.run(ctx, files, room)
  if outcome.passed then ctx.state = { passed = ctx.now(), deleted = deleted } end
  return outcome
end

return pending
