-- Uncommitted work, and history that cannot be had back.

local path = require "sandhost.path"
local places = require "lib.guard.places"
local rules = require "lib.guard.rules"

local block, ask, has = rules.block, rules.ask, rules.has

local DISCARDS = "this discards uncommitted changes for good. Use `git stash` to set them aside."
local NO_WAY_BACK = "this removes the means of recovering lost commits. Leave that to git's own schedule."
local SHARED =
  { "{main,master,trunk,develop,development,dev,stable,staging,prod,production,release,release[-_]*}", "release/*" }

local function is_shared(ref) return path.glob(SHARED, "/" .. ref:gsub("^.*:", ""):gsub("^%+", "")) end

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

function checks.push(command)
  if has(command, "-n") then return end
  local forced, deleted, shared = has(command, "-f --force --mirror"), has(command, "-d --delete --prune"), false
  for index = 3, #command.operands do
    local ref = command.operands[index]
    forced, deleted, shared = forced or ref:find("^%+"), deleted or ref:find("^:."), shared or is_shared(ref)
  end
  if forced or shared and has(command, "--force-with-lease") then
    return block(
      "this overwrites history on the remote. Push a new commit, or use --force-with-lease on a branch of your own."
    )
  end
  return deleted and (shared and block or ask)("this deletes a branch or tag on the remote. Leave that to the user.")
end

function checks.stash(command)
  local action = command.operands[2]
  return (action == "clear" or action == "drop")
    and (action == "clear" and block or ask)("this throws stashed work away. Use `git stash pop`, or leave it.")
end

function checks.branch(command)
  local is_forced = has(command, "-D") or has(command, "-d --delete") and has(command, "-f --force")
  return is_forced
    and not has(command, "-r --remotes")
    and (is_shared(command.operands[2] or "") and block or ask)(
      "this deletes a branch even if it is not merged. Use `git branch -d`."
    )
end

function checks.reflog(command)
  local action = command.operands[2]
  return (action == "expire" or action == "delete" or action == "drop")
    and not has(command, "-n")
    and block(NO_WAY_BACK)
end

function checks.gc(command)
  return (command.flags["--prune"] == "now" or command.flags["--prune"] == "all") and block(NO_WAY_BACK)
end

function checks.prune(command) return not has(command, "-n") and block(NO_WAY_BACK) end

checks["update-ref"] = function(command)
  return has(command, "-d --stdin") and block("this can delete a ref and its log. Use `git branch -d`.")
end
checks["filter-branch"] = function(command)
  return not has(command, "--analyze") and block("this rewrites the whole history. Leave that to the user.")
end
checks["filter-repo"] = checks["filter-branch"]

function checks.worktree(command, ctx)
  return command.operands[2] == "remove"
    and has(command, "-f --force")
    and not all_disposable(command, ctx, 3)
    and block(DISCARDS)
end

function checks.submodule(command)
  return command.operands[2] == "deinit" and has(command, "-f --force") and block(DISCARDS)
end

return function(command, ctx)
  if command.name ~= "git" or rules.only_pretends(command) or has(command, "-h") then return end
  local subcommand, setting = command.operands[1] or "", command.flags["-c"]
  if subcommand:find("…", 1, true) or type(setting) == "string" and setting:lower():find("^alias%.") then
    return ask("it is not clear which git command this runs. Write it out plainly.")
  end
  return checks[subcommand] and checks[subcommand](command, ctx)
end
