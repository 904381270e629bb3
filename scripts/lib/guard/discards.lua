-- The git commands that discard uncommitted work: what each reaches, and what to make of it with no disk.

local path = require "sandhost.path"
local places = require "lib.guard.places"
local rules = require "lib.guard.rules"

local has = rules.has

local TRACKED = { "staged", "unstaged" }
local DISCARDS = "this discards uncommitted changes for good. Ask the user, or set them aside with `git stash`."
local CLEANS = "this deletes untracked files for good. List them with `git clean -n`, and ask the user."

-- Each reader gives a discard, or nothing:
--   states     which files go, as in a selection of `ctx.inspect`
--   pathspecs  where; the whole repository if there are none
--   commit     what is checked out over them, if that names a commit
--   effect     "delete" unless it says otherwise; see risks.lua
--   drops_stash  the files are in a stash by then
--   unseen     the verdict with no disk to look at
local readers = {}

local function operands(command, first) return table.move(command.operands, first, #command.operands, 1, {}) end

local function everything(commit, unseen) return { states = TRACKED, commit = commit, unseen = unseen } end

function readers.reset(command)
  if has(command, "--hard") then return everything(command.operands[2], "block") end
  return has(command, "--merge") and { states = { "staged" }, effect = "replace" }
end

-- A branch may have a dot too, but mostly before a digit.
local function looks_like_a_path(word)
  return word:find("^%.")
    or word:find("[*]")
    or word:find("/$")
    or word == ":/"
    or word:find("%.%a%a?%a?%a?$") and not word:find("%.x$")
end

local function precedes_dashes(command, word)
  for index, each in ipairs(command.argv) do
    if each == "--" then return command.argv[index - 1] == word end
  end
end

-- An agent has no terminal, so git's questions go unanswered unless the line feeds it.
local function only_asks(command, flags) return has(command, flags) and not command.stdin end

function readers.checkout(command)
  local first, second, is_forced = command.operands[2], command.operands[3], has(command, "-f --force")
  if only_asks(command, "-p --patch") then return end
  if has(command, "-p --patch") and not (second or first and looks_like_a_path(first)) then
    return everything(first, "block")
  end
  if has(command, "--pathspec-from-file") then return everything(first, "block") end
  if has(command, "-b -B --orphan -t --track --detach") or not first then
    return is_forced and everything(first, "block")
  end
  if has(command, "--ours --theirs -m --merge --conflict") then
    return { states = TRACKED, pathspecs = operands(command, 2), effect = "replace" }
  end
  local discard = { states = { "unstaged" }, pathspecs = operands(command, 2), unseen = "block" }
  if has(command, "--") and precedes_dashes(command, first) then
    discard.commit, discard.pathspecs = first, operands(command, 3)
    return second and discard or is_forced and everything(first, "block")
  elseif has(command, "--") then
    return discard
  elseif is_forced and not second and not looks_like_a_path(first) then
    return everything(first, "block")
  end
  -- Only the repository knows whether the first word is a branch or a path.
  discard.commit, discard.may_be_commit = first, true
  discard.unseen = (second or looks_like_a_path(first)) and "block" or nil
  return discard
end

function readers.restore(command)
  local is_staged, source = has(command, "--staged -S"), command.flags["-s"] or command.flags["--source"]
  if only_asks(command, "-p --patch") or is_staged and not has(command, "--worktree -W") then return end
  local discard = { states = is_staged and TRACKED or { "unstaged" }, pathspecs = operands(command, 2) }
  discard.commit = type(source) == "string" and source or nil
  if has(command, "--ours --theirs -m --merge --conflict") then
    discard.effect = "replace"
  else
    discard.unseen = "block"
  end
  return discard
end

function readers.switch(command)
  return has(command, "-f --force --discard-changes") and everything(command.operands[2], "block")
end

-- The command whose output is all that this one reads.
local function piped_from(command)
  local source = command.stage == 2 and command.previous
  local is_alone = source and not (source.previous and source.previous.pipeline == command.pipeline)
  return is_alone and source.pipeline == command.pipeline and source.cwd == command.cwd and source
end

local function paths_of_diff(diff)
  local last = diff.operands[#diff.operands]
  local has_paths = looks_like_a_path(last) or has(diff, "--") and not precedes_dashes(diff, last)
  return has_paths and operands(diff, 2) or nil
end

function readers.apply(command)
  local undoes_a_diff = has(command, "-R --reverse") and command.stdin and command.stdin.from[1] == "git"
  if not undoes_a_diff or has(command, "--cached --check") then return end
  local source = piped_from(command)
  local action = source and source.operands[1]
  -- Taking back a commit leaves the changes made since.
  if action == "show" then return end
  return { states = TRACKED, pathspecs = action == "diff" and paths_of_diff(source) or nil, unseen = "ask" }
end

readers["checkout-index"] = function(command)
  local forces = has(command, "-f --force") and not has(command, "--prefix")
  return forces and { states = { "unstaged" }, pathspecs = operands(command, 2), unseen = "block" }
end

readers["read-tree"] = function(command)
  return has(command, "--reset") and has(command, "-u") and everything(command.operands[2], "block")
end

function readers.rm(command)
  if has(command, "--cached -n") or not has(command, "-f --force") then return end
  return { states = TRACKED, pathspecs = operands(command, 2), unseen = has(command, "-r") and "block" or nil }
end

function readers.clean(command)
  if has(command, "-n") or only_asks(command, "-i --interactive") then return end
  local forces, exclude = 0, {}
  for index, word in ipairs(command.argv) do
    local pattern = word:match("^%-%-exclude=(.+)") or word:match("^%-[dfqxX]*e(.+)")
    exclude[#exclude + 1] = pattern
      or (word == "--exclude" or word:find("^%-[dfqxX]*e$")) and command.argv[index + 1]
      or nil
    forces = forces + (word == "--force" and 1 or select(2, (word:match("^%-[dfqxX]+") or ""):gsub("f", "")))
  end
  return {
    states = has(command, "-X") and { "ignored" } or { "untracked", has(command, "-x") and "ignored" or nil },
    pathspecs = command.operands[2] and operands(command, 2) or { "." },
    -- For ignored files, git goes into some folders unasked.
    recursive = has(command, "-d -x -X") or command.operands[2] ~= nil,
    -- With -X, a pattern adds to what goes.
    exclude = not has(command, "-X") and exclude or nil,
    submodules = forces > 1,
    rule = "git.clean",
    unseen = has(command, "-f --force -c") and "block" or nil,
  }
end

function readers.worktree(command)
  if command.operands[2] ~= "remove" then return end
  -- Unforced, git refuses to lose changes, but takes ignored files such as `.env` with it.
  local is_forced = has(command, "-f --force")
  return {
    pathspecs = operands(command, 3),
    effect = not is_forced and "touch" or nil,
    unseen = is_forced and "block" or nil,
  }
end

function readers.submodule(command)
  local action = command.operands[2]
  if not has(command, "-f --force") then return end
  if action == "deinit" then return { pathspecs = operands(command, 3), unseen = "block" } end
  return action == "update" and { states = TRACKED, submodules = true, effect = "replace" }
end

-- Dropping the stash that the same line has made is a way to discard.
local function dropped_stash(command)
  local earlier = command.previous
  while earlier and not (earlier.name == "git" and earlier.operands[1] == "stash") do
    earlier = earlier.previous
  end
  local is_whole = earlier and earlier.cwd == command.cwd and not earlier.operands[3] and not has(earlier, "-- -p -S")
  local stashed = is_whole and earlier.operands[2] ~= "drop" and readers.stash(earlier)
  return stashed and { states = stashed.states, drops_stash = true }
end

-- A stash loses nothing until it is dropped. But popping it makes the person's changes look like the session's.
function readers.stash(command)
  local action = command.operands[2]
  if action == "drop" then return not command.operands[3] and dropped_stash(command) end
  if action and action ~= "push" and action ~= "save" and not has(command, "--") then return end
  local states = { "staged", "unstaged", has(command, "-u --include-untracked -a --all") and "untracked" or nil }
  return { states = states, effect = "touch" }
end

-- Giving up loses the conflicts that have been resolved so far.
for _, operation in ipairs({ "merge", "rebase", "cherry-pick", "revert", "am" }) do
  readers[operation] = function(command)
    return has(command, "--abort --skip") and { states = TRACKED, effect = "replace", verb = "discard" }
  end
end

local discards = {}

-- With --force, `gh pr checkout` resets the working tree.
local function checks_out_a_request(command)
  return command.operands[2] == "checkout" and has(command, "-f --force") and everything(nil, "ask")
end

function discards.of(command)
  local reader = command.name == "git" and readers[command.operands[1]]
    or command.name == "patch" and readers.apply
    or command.name == "gh" and checks_out_a_request
  return reader and not rules.only_pretends(command) and not has(command, "-h") and reader(command) or nil
end

-- By path: whether all below it was copied too.
local function copied_by(command)
  if not command.copied then
    command.copied = {}
    local copies = command.copy and command.name ~= "ln" or command.name == "tar" or command.name == "zip"
    for _, file in ipairs(copies and command.files or {}) do
      if file.access == "read" then command.copied[file.path] = file.recursive end
    end
  end
  return command.copied
end

-- Whether an earlier command of the line has copied `file`, or a folder that holds it.
function discards.is_backed_up(command, file)
  local earlier = command.previous
  while earlier do
    local copied, folder = copied_by(earlier), file
    if copied[file] ~= nil then return true end
    while folder and next(copied) do
      if copied[folder] then return true end
      folder = folder:match("^(.+)/")
    end
    earlier = earlier.previous
  end
  return false
end

local function reaches_nothing_of_worth(discard, command, ctx)
  if discard.states and places.is_temporary(command.cwd, ctx) then return true end
  for _, pathspec in ipairs(discard.pathspecs or {}) do
    local file = path.normalise(pathspec, command.cwd)
    -- A pathspec such as `:/` or `:!x` reaches beyond the working folder.
    if pathspec:find("^:") or not (places.is_disposable(file, ctx) or discards.is_backed_up(command, file)) then
      return false
    end
  end
  return discard.pathspecs ~= nil and #discard.pathspecs > 0
end

-- By names, unless the disk has settled it.
function discards.judge(command, ctx)
  local discard = not command.settled and discards.of(command)
  if not (discard and discard.unseen) or reaches_nothing_of_worth(discard, command, ctx) then return end
  return rules[discard.unseen](discard.rule and CLEANS or DISCARDS, discard.rule or "git.discard")
end

return discards
