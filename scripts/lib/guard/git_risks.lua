-- What a git command puts at risk, given what the line has done to the repository before it.

local discards = require "lib.guard.discards"
local path = require "sandhost.path"
local rules = require "lib.guard.rules"

local has = rules.has

local MAKES_A_REPOSITORY = rules.set "clone init worktree"
local UNSTAGES = rules.set "reset rm restore update-index read-tree"

local function takes_all(command)
  local last = command.operands[2]
  return has(command, "-A --all") and not last or last == "." or last == ":/"
end

local function note_git(history, command)
  local action = command.operands[1]
  local saves_diff = action == "diff" and command.redirects[1] and not command.operands[3]
  local stash = action == "stash"
    and not has(command, "-- -k --keep-index -p --patch -S --staged")
    and discards.of(command)
  if stash and (command.operands[2] == "save" or not command.operands[3]) or saves_diff then
    history.saved_tracked = true
    history.saved_untracked = history.saved_untracked or stash and stash.states[3] ~= nil
  elseif action == "commit" then
    history.saved_tracked = history.saved_tracked or history.added_all or has(command, "-a --all")
    history.saved_untracked = history.saved_untracked or history.added_all
  elseif action == "add" or action == "stage" then
    history.added, history.added_all = true, history.added_all or takes_all(command)
    history.unignored = history.unignored or has(command, "-f --force")
  end
  history.unstaged = history.unstaged or UNSTAGES[action] and not has(command, "--hard")
  history.made = history.made or MAKES_A_REPOSITORY[action]
end

local function history_of(command)
  if not command then return {} end
  local history = history_of(command.previous)
  if command.name == "git" then note_git(history, command) end
  for _, file in ipairs(command.files) do
    if file.access ~= "read" and file.path:find("/%.gitignore$") then history.unignored = true end
  end
  return history
end

-- Files change their state when they are added, unstaged or no longer ignored.
local function states_after(history, states)
  local set = rules.set(table.concat(states, " "))
  local is_clean = set.untracked or set.ignored
  set.staged = set.staged or history.unstaged and (set.unstaged or set.untracked)
  set.untracked = set.untracked or history.added and not is_clean and set.staged
  set.ignored = set.ignored or history.unignored and set.untracked
  local list = {}
  for _, state in ipairs({ "staged", "unstaged", "untracked", "ignored" }) do
    list[#list + 1] = set[state] and state or nil
  end
  return list
end

local function uses_another_tree(command)
  return has(command, "--git-dir --work-tree") or command.env.GIT_DIR or command.env.GIT_WORK_TREE
end

-- The paths that the pathspecs name, where `false` is the whole repository; and what they leave out.
local function read_pathspecs(discard, command)
  local paths, exclude = {}, { table.unpack(discard.exclude or {}) }
  for _, pathspec in ipairs(discard.pathspecs or {}) do
    local excluded = pathspec:match("^:[!^](.+)") or pathspec:match("^:%(exclude%)(.+)")
    if excluded then
      exclude[#exclude + 1] = excluded
    elseif pathspec:find("^:") or pathspec:find("…", 1, true) then
      paths[#paths + 1] = false
    else
      paths[#paths + 1] = pathspec:find("^/") and pathspec or command.cwd .. "/" .. pathspec
    end
  end
  return paths[1] == nil and { false } or paths, exclude
end

return function(command, add)
  local discard = discards.of(command)
  if not discard or command.cwd:find("…", 1, true) or uses_another_tree(command) then return end
  local paths, exclude = read_pathspecs(discard, command)
  local history, effect = history_of(command.previous), discard.effect or "delete"
  local is_saved = history[discard.rule and "saved_untracked" or "saved_tracked"]
  if
    effect == "delete"
    and is_saved
    and not discard.drops_stash
    and discard.states
    and discard.states[#discard.states] ~= "ignored"
  then
    effect = "replace"
  end
  -- Under `git submodule foreach`, it runs in each submodule.
  local in_submodules = command.via[#command.via] == "git"
  for _, where in ipairs(paths) do
    if not (discard.states or where) or in_submodules and discard.rule then return end
  end
  for index, where in ipairs(paths) do
    local selection = { path = where or command.cwd, exclude = exclude, recursive = discard.recursive }
    if discard.states then
      selection.git, selection.commit = states_after(history, discard.states), discard.commit
      selection.whole = not where or in_submodules
      selection.submodules = discard.submodules or in_submodules or has(command, "--recurse-submodules")
    end
    add({
      effect = effect,
      rule = discard.rule or "git.discard",
      verb = effect == "delete" and (discard.rule and "delete" or "discard") or discard.verb,
      path = path.normalise(selection.path),
      selection = selection,
      is_git = true,
      -- Nothing is at risk if the path turns out to name a commit, or a repository that the line has yet to make.
      may_be_commit = index == 1 and discard.may_be_commit,
      may_be_new = history.made,
      drops_stash = discard.drops_stash,
    })
  end
end
