-- Refuses to commit on the named branches, or to push to them.

local path = require "sandhost.path"
local rules = require "lib.guard.rules"
local shell = require "sandhost.shell"

local has = rules.has

local UNKNOWN = "…"
local COMMITTING = rules.set "am cherry-pick commit merge revert"
local MOST_FOLDERS = 8

local function is_protected(branch, ctx)
  for _, pattern in ipairs(branch and ctx.config.branches or {}) do
    if path.glob("/" .. pattern, "/" .. branch) then return true end
  end
end

-- Gives the repository that holds a folder, as a table with its `branch`, which the line may then change.
local function repositories(ctx)
  local by_folder, by_top, asked = {}, {}, 0
  return function(folder)
    if not by_folder[folder] then
      local is_known = not folder:find(UNKNOWN, 1, true) and asked < MOST_FOLDERS and ctx.granted("inspect")
      local found = is_known and ctx.inspect({ { path = folder, follow = true, count = false } }) or {}
      local facts = found.ok and found.paths[1].repository and found.paths[1] or { repository = folder }
      if not found.ok and (path.contains(ctx.project.root or "/", folder) or not is_known) then
        facts = { repository = ctx.project.root or "/", branch = ctx.project.branch }
      end
      by_top[facts.repository] = by_top[facts.repository] or { branch = facts.branch }
      by_folder[folder], asked = by_top[facts.repository], asked + 1
    end
    return by_folder[folder]
  end
end

local function is_path(file, may_look, ctx)
  local found = may_look and #file < 4096 and ctx.granted("inspect") and ctx.inspect({ { path = file, count = false } })
  return found and found.ok and found.paths[1].exists or file:find("%.%a+$") or file == ctx.project.root
end

-- The branch that a `checkout` or a `switch` leaves it on. False if that is none.
local function branch_after(command, current, is_file)
  local flags, target = command.flags, command.operands[2]
  local created = flags["-b"] or flags["-B"] or flags["--orphan"] or flags["--create"] or flags["--force-create"]
  -- Before the subcommand, these two letters are git's own options.
  local words = table.concat(command.argv, " ")
  created = created or words:match(" switch .*%f[%S]%-%a-[cC] (%S+)") or words:match(" switch .*%f[%S]%-[cC](%S+)")
  if created or has(command, "--detach -d") then return created or false end
  if not target or target == "HEAD" then return current end
  if command.operands[1] == "checkout" and (flags["--"] or command.operands[3] or is_file(target)) then
    return current
  end
  return target == "-" and UNKNOWN or has(command, "-t --track") and target:match("/(.*)") or target
end

-- The branches that a push may change.
local function pushed(command, current, line)
  local branches = has(command, "--all --branches --mirror") and { "*" } or {}
  for index = 3, #command.operands do
    local branch = command.operands[index]:gsub("^%+", ""):gsub("^.*:", ""):gsub("^refs/", ""):gsub("^heads/", "")
    local asks_git = branch == UNKNOWN and (line:find("%-%-show%-current") or line:find("%-%-abbrev%-ref HEAD"))
    if branch == "HEAD" or branch == "@" or asks_git then branch = current end
    if branch and not branch:find("^tags/") then branches[#branches + 1] = branch == "" and "*" or branch end
  end
  if not (command.operands[3] or branches[1] or has(command, "--tags")) then branches[1] = current or nil end
  return branches
end

local function stop(branch, action, ctx)
  local rule = action == "push" and "branches.push" or "branches.commit"
  if branch:find(UNKNOWN, 1, true) then
    return rules.ask("it is not clear which branch this changes. Name it plainly.", rule)
  end
  for _, protected in ipairs(ctx.config.branches) do
    if is_protected(branch, ctx) or branch:find("*", 1, true) and path.glob("/" .. branch, "/" .. protected) then
      local name = branch:find("*", 1, true) and protected or branch
      return rules.block(name .. " is protected. Work on a branch of your own: git switch -c NAME", rule)
    end
  end
end

local function judge(event, ctx)
  rules.begin(ctx)
  local input = event.tool.server and event.tool.input
  if type(input) == "table" and type(input.branch) == "string" and (input.message or input.commit_message) then
    return stop(input.branch, "push", ctx)
  end
  local repository_of, question, looks = repositories(ctx), nil, 0
  for _, command in ipairs(shell.of(event, ctx).commands) do
    local is_git = command.name == "git" and not (command.remote or rules.only_pretends(command))
    local action, branches = is_git and command.operands[1], {}
    if action == "checkout" or action == "switch" then
      local repository = repository_of(command.cwd)
      repository.branch = branch_after(command, repository.branch, function(word)
        looks = looks + 1
        return not is_protected(word, ctx) and is_path(path.normalise(word, command.cwd), looks <= MOST_FOLDERS, ctx)
      end)
    elseif action == "push" and not has(command, "-n") then
      branches = pushed(command, repository_of(command.cwd).branch, event.tool.command)
    elseif COMMITTING[action] and not has(command, "--abort --quit --ff-only") then
      branches = { repository_of(command.cwd).branch or nil }
    end
    for _, branch in ipairs(branches) do
      local answer = stop(branch, action, ctx)
      if answer and answer.block then return answer end
      question = question or answer
    end
  end
  return question
end

return {
  description = "Refuses to commit on main or master, or to push to them",
  permissions = { "inspect" },
  settings = {
    branches = { type = "strings", default = { "main", "master" }, description = "Their names, or globs" },
  },
  hooks = { ["tool:permission"] = judge },
}
