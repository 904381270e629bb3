-- History, branches and stashes that cannot be had back.

local discards = require "lib.guard.discards"
local path = require "sandhost.path"
local rules = require "lib.guard.rules"

local block, ask, has = rules.block, rules.ask, rules.has

local NO_WAY_BACK = "this removes the means of recovering lost commits. Leave that to git's own schedule."
local SHARED =
  { "{main,master,trunk,develop,development,dev,stable,staging,prod,production,release,release[-_]*}", "release/*" }

local function is_shared(ref) return path.glob(SHARED, "/" .. ref:gsub("^.*:", ""):gsub("^%+", "")) end

local checks = {}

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

return function(command, ctx)
  if command.name ~= "git" or rules.only_pretends(command) or has(command, "-h") then return end
  local subcommand, setting = command.operands[1] or "", command.flags["-c"]
  if subcommand:find("…", 1, true) or type(setting) == "string" and setting:lower():find("^alias%.") then
    return ask("it is not clear which git command this runs. Write it out plainly.")
  end
  return checks[subcommand] and checks[subcommand](command) or discards.judge(command, ctx)
end
