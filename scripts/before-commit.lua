-- Refuses `git commit` while a task fails, and any way around the repository's own git hooks.

local changes = require "lib.checks.changes"
local path = require "sandhost.path"
local pending = require "lib.checks.pending"
local rules = require "lib.guard.rules"
local shell = require "sandhost.shell"

local MOST_OUTPUT = 850
local HOOKED = rules.set "am cherry-pick commit merge pull push rebase revert"
-- By variable: the values with which a manager of hooks skips them.
local SKIPS = { HUSKY = "^0$", HUSKY_SKIP_HOOKS = ".", LEFTHOOK = "^[0f]", LEFTHOOK_EXCLUDE = ".", SKIP = "." }

local function skips_hooks(command, exported)
  local action, is_before_action = command.operands[1], true
  if action == "config" then
    local words = rules.phrase(command):lower()
    return words:find(" core%.hookspath %S") or words:find(" core%.hookspath $") and rules.has(command, "--unset")
  elseif not HOOKED[action] then
    return false
  end
  for _, word in ipairs(command.argv) do
    is_before_action = is_before_action and word ~= action
    if is_before_action and word:lower():find("core.hookspath", 1, true) then return true end
    -- In `-uno` the n is a part of a value.
    if action == "commit" and command.flags["-n"] and word:find("^%-[aeiopqsvz]*n") then return true end
  end
  for flag in pairs(command.flags) do
    if #flag > 8 and ("--no-verify"):sub(1, #flag) == flag then return true end
  end
  for _, variables in ipairs({ exported, command.env }) do
    for name, value in pairs(variables) do
      if SKIPS[name] and value:find(SKIPS[name]) then return true end
      if name:find("^GIT_CONFIG_") and value:lower():find("core.hookspath", 1, true) then return true end
    end
  end
end

local function judge(event, ctx)
  rules.begin(ctx)
  local root, exported, written, commits = ctx.project.root, {}, {}, false
  for _, command in ipairs(shell.of(event, ctx).commands) do
    local is_git = command.name == "git" and not command.remote and not rules.only_pretends(command)
    if is_git and skips_hooks(command, exported) and not rules.is_lifted("commit.no-verify") then
      return rules.block("this skips the repository's git hooks. Fix what they report instead.", "commit.no-verify")
    elseif is_git and command.operands[1] == "commit" and root and ctx.config.tasks[1] then
      commits = commits or path.contains(root, command.cwd) or command.cwd:find("…", 1, true)
      for _, file in ipairs(commits and written or {}) do
        if path.contains(root, file) and not rules.is_lifted("commit.unchecked") then
          local reason = "this changes files and commits them unchecked. Commit in a call of its own."
          return rules.block(reason, "commit.unchecked")
        end
      end
    elseif command.name == "export" then
      for name, value in pairs(command.env) do
        exported[name] = value
      end
    elseif is_git and command.operands[1] == "apply" or command.name == "patch" then
      written[#written + 1] = command.cwd
    elseif not (is_git and command.operands[1] == "checkout") then
      changes.of_command(command, written)
    end
  end
  if not commits then return end

  local outcome = pending.check(ctx, MOST_OUTPUT, true)
  if outcome.failures then return rules.block("fix this before you commit. " .. outcome.failures, "commit.failing") end
  return outcome.problem and rules.ask("this commit is not checked, as " .. outcome.problem, "commit.unchecked")
end

return {
  description = "Refuses a commit while your tests fail, and --no-verify",
  permissions = { "inspect", "run:*" },
  settings = {
    tasks = {
      type = "tasks",
      default = { "test" },
      example = { command = { "pytest", "-q" }, files = { "*.py" }, seconds = 300 },
      description = "What must pass before a commit",
    },
  },
  hooks = { ["tool:permission"] = judge, ["tool:post"] = pending.note },
}
