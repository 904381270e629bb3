-- The git commands that discard uncommitted work.

local path = require "sandhost.path"
local places = require "lib.guard.places"
local rules = require "lib.guard.rules"

local block, ask, has = rules.block, rules.ask, rules.has

local DISCARDS = "this discards uncommitted changes for good. Use `git stash` to set them aside."

local function all_disposable(command, ctx, first)
  for index = first, #command.operands do
    local operand = command.operands[index]
    -- A pathspec such as `:/` or `:!x` reaches beyond the working folder.
    if operand:find("^:") or not places.is_disposable(path.normalise(operand, command.cwd), ctx) then return false end
  end
  return #command.operands >= first
end

local checks = {}

function checks.reset(command)
  return has(command, "--hard") and block(DISCARDS .. " `git reset --keep` moves the branch safely.")
end

function checks.checkout(command, ctx)
  local first, second = command.operands[2] or "", command.operands[3]
  if has(command, "-f --force") then return block(DISCARDS) end
  if has(command, "-b -B --orphan -p --patch --ours --theirs -t --track") then return end
  -- A commit before `--` is no path below the working folder.
  local names_a_commit = second and table.concat(command.argv, " "):find(" " .. first .. " -- ", 1, true)
  if not names_a_commit and all_disposable(command, ctx, 2) then return end
  -- A branch may have a dot too, but mostly before a digit.
  local names_a_file = first:find("^%.")
    or first:find("[*]")
    or first:find("/$")
    or first:find("%.%a%a?%a?%a?$") and not first:find("%.x$")
  return (has(command, "--") and first ~= "" or second or names_a_file or first == ":/") and block(DISCARDS)
end

function checks.restore(command, ctx)
  local only_unstages = has(command, "--staged -S") and not has(command, "--worktree -W")
  return not (only_unstages or has(command, "-p --patch --ours --theirs") or all_disposable(command, ctx, 2))
    and block(DISCARDS)
end

function checks.apply(command)
  local undoes_a_diff = has(command, "-R --reverse") and command.stdin and command.stdin.from[1] == "git"
  return undoes_a_diff and not has(command, "--cached --check") and ask(DISCARDS)
end

function checks.switch(command) return has(command, "-f --force --discard-changes") and block(DISCARDS) end

checks["checkout-index"] = function(command)
  return has(command, "-f --force") and not has(command, "--prefix") and block(DISCARDS)
end
checks["read-tree"] = function(command) return has(command, "--reset") and has(command, "-u") and block(DISCARDS) end

function checks.clean(command, ctx)
  if has(command, "-n -i --interactive") or all_disposable(command, ctx, 2) then return end
  if #command.operands == 1 and places.is_disposable(command.cwd, ctx) then return end
  return has(command, "-f --force -c")
    and block("this deletes untracked files for good. List them with `git clean -n`, and remove only what you made.")
end

function checks.rm(command, ctx)
  if has(command, "--cached -n") or all_disposable(command, ctx, 2) then return end
  return has(command, "-f --force") and has(command, "-r") and block(DISCARDS .. " Without -f, `git rm` is safe.")
end

function checks.worktree(command, ctx)
  return command.operands[2] == "remove"
    and has(command, "-f --force")
    and not all_disposable(command, ctx, 3)
    and block(DISCARDS)
end

function checks.submodule(command)
  return command.operands[2] == "deinit" and has(command, "-f --force") and block(DISCARDS)
end

local discards = {}

function discards.judge(command, ctx)
  local check = checks[command.operands[1]]
  return check and check(command, ctx)
end

return discards
