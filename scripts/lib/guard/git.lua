-- History, branches and stashes that cannot be had back.

local calls = require "lib.guard.calls"
local discards = require "lib.guard.discards"
local path = require "sandhost.path"
local places = require "lib.guard.places"
local rules = require "lib.guard.rules"

local block, ask, has = rules.block, rules.ask, rules.has

-- Most git commands are these, which lose nothing.
local EVERYDAY = rules.set "status diff log show add commit"
local AT_ONCE = rules.set "now all 0"
local SHARED =
  { "{main,master,trunk,develop,development,dev,stable,staging,prod,production,release,release[-_]*}", "release/*" }

local function is_shared(ref) return path.glob(SHARED, "/" .. ref:gsub("^.*:", ""):gsub("^%+", "")) end

local function force_push()
  return block(
    "this overwrites history on the remote, and loses the commits that only the remote has."
      .. " Push a new commit on top, or ask the user.",
    "git.force-push"
  )
end

local function expires()
  return block(
    "this deletes the commits that only the reflog can bring back. Leave that to git's own schedule.",
    "git.expire"
  )
end

local function push(command)
  if has(command, "-n") then return end
  local forced, deleted, shared = has(command, "-f --force --mirror"), has(command, "-d --delete --prune"), false
  for index = has(command, "--repo") and 2 or 3, #command.operands do
    local ref = command.operands[index]
    forced, deleted, shared = forced or ref:find("^%+"), deleted or ref:find("^:."), shared or is_shared(ref)
  end
  if forced or shared and has(command, "--force-with-lease") then return force_push() end
  return deleted
    and (shared and block or ask)(
      "this deletes a branch or tag on the remote, with the commits that only it holds. Leave that to the user.",
      "git.delete-remote"
    )
end

-- These lose only what is in the repository itself.
local checks = {}

function checks.stash(command)
  local action = command.operands[2]
  return (action == "clear" or action == "drop" and not command.settled)
    and (action == "clear" and block or ask)(
      "this throws stashed work away. Use `git stash pop`, or leave it.",
      "git.drop-stash"
    )
end

function checks.branch(command)
  local is_forced = has(command, "-D") or has(command, "-d --delete") and has(command, "-f --force")
  local name = command.operands[2] or ""
  return is_forced
    and not has(command, "-r --remotes")
    and (is_shared(name) and block or ask)(
      "this deletes the branch "
        .. rules.brief(name)
        .. " with any commits that are not merged. `git branch -d` deletes it only if there are none.",
      "git.delete-branch"
    )
end

function checks.reflog(command)
  local action = command.operands[2]
  return (action == "expire" or action == "delete" or action == "drop") and not has(command, "-n") and expires()
end

function checks.gc(command)
  return (AT_ONCE[command.flags["--prune"]] or tostring(command.flags["-c"]):lower():find("^gc%.%a*expire%a*=now"))
    and expires()
end

function checks.prune(command) return not has(command, "-n") and expires() end

checks["update-ref"] = function(command)
  return has(command, "-d --stdin")
    and block("this can delete a ref and its log, with commits that are not merged. Ask the user.", "git.delete-branch")
end
checks["filter-branch"] = function(command)
  return not has(command, "--analyze")
    and block("this replaces every commit of the history. Leave that to the user.", "git.rewrite")
end
checks["filter-repo"] = checks["filter-branch"]

local function is_in_scratch_repository(command, ctx)
  return not (has(command, "--git-dir") or command.env.GIT_DIR or places.in_project(command.cwd .. "/", ctx))
    and not command.cwd:find("…", 1, true)
    and places.is_disposable(command.cwd, ctx)
end

local git = {}

function git.command(command, ctx, line)
  if command.name ~= "git" or EVERYDAY[command.operands[1]] then return end
  if rules.only_pretends(command) or has(command, "-h") then return end
  local subcommand, setting = command.operands[1] or "", command.flags["--config-env"]
  if subcommand:find("…", 1, true) or type(setting) == "string" and setting:lower():find("^alias%.") then
    return ask("it is not clear which git command this runs, or what it would lose. Write it out.", "git.unclear")
  end
  if subcommand == "push" then return push(command) end
  local answer = checks[subcommand] and checks[subcommand](command)
  return answer and not is_in_scratch_repository(command, ctx) and answer or discards.judge(command, ctx, line)
end

function git.tool(event)
  local name = event.tool.name:lower()
  local call = name:find("git", 1, true) and calls.of(event)
  if not call then return end
  if name:find("push$") and call.own.force == true then return force_push() end
  if name:find("reset$") and (call.own.mode == "hard" or call.own.hard == true) then
    return block("this discards uncommitted changes for good. Ask the user.", "git.discard")
  end
end

return git
