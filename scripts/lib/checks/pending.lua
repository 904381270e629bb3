-- Remembers in `ctx.state` what has changed since the policy's tasks last passed.

local changes = require "lib.checks.changes"
local rules = require "lib.guard.rules"
local tasks = require "lib.checks.tasks"

local pending = {}

local MOST_FILES = 1000
-- They leave files as some commit has them, so the disk does not show what has changed.
local FROM_COMMITS = rules.set "am checkout cherry-pick merge pull rebase reset restore revert stash switch"

local function changes_unseen(command)
  local action, operand = command.operands[1], command.operands[2]
  -- A folder that is moved keeps its files' dates.
  if command.name == "mv" then return action and not action:find("[^/]%.%w+$") end
  if command.name ~= "git" or not FROM_COMMITS[action] then return false end
  if action == "reset" then return rules.has(command, "--hard --merge --keep") end
  if action == "restore" then return not rules.has(command, "--staged -S") or rules.has(command, "--worktree -W") end
  if action == "stash" then return operand ~= "list" and operand ~= "show" end
  -- With no operand, these two only make a branch.
  return operand or not (action == "checkout" or action == "switch")
end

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
    local commits = command.name == "git" and command.operands[1] == "commit"
    if changes_unseen(command) or commits and state.unsure then state.everything = true end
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

-- Whether a commit could take in work of the person's that no check has seen.
local function has_others_work(ctx)
  local _, facts = changes.on_disk(ctx)
  return facts and (facts.meanwhile or facts.before and not ctx.state.passed)
end

-- Runs the tasks if anything has changed, or `for_commit` if they have never passed. Returns as `tasks.run` does.
function pending.check(ctx, room, for_commit)
  local state = ctx.state
  if for_commit and has_others_work(ctx) then state.everything = true end
  local deleted = state.unsure and look_at_disk(ctx) or state.deleted
  if not (state.files or state.everything or for_commit and not state.passed) then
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
