-- What the commands of a line put at risk. Each risk has a `path`, a `selection` for `ctx.inspect`, and an `effect`:
--   delete   the files go. The person's are stopped, and a copy is kept of the session's
--   replace  they are written over. A copy must be kept
--   touch    they are not meant to be lost. A copy is kept if that is cheap
-- It may also have:
--   rule, verb       for the stop, or the message
--   files            those of the command's files that a look at it settles
--   only_if_persons  no copy is wanted unless some of the files are the person's
--   is_guess         the selection covers more than will go
--   is_git           it is a discard; git_risks.lua has the rest

local discards = require "lib.guard.discards"
local git_risks = require "lib.guard.git_risks"
local narrow_to_listing = require "lib.guard.listings"
local moves = require "lib.guard.moves"
local path = require "sandhost.path"
local places = require "lib.guard.places"
local restored_by = require "lib.guard.restores"
local rules = require "lib.guard.rules"

local REWRITERS = rules.set "sed awk gawk perl ruby yq sort truncate ed ex"
local UNPACKERS = rules.set "tar unzip expand-archive"
local COMPRESSORS = rules.set "gzip bzip2 xz"
-- These put a new file in the place of a link. The others write through it.
local RENAMERS = rules.set "mv ln git install rsync"
local MAKE_NO_FILES = rules.set "cd echo export ls mkdir rm set"
local NO_FILES = rules.set "/dev /proc /sys"
local UNCOMMITTED = { "staged", "unstaged", "untracked" }

local function is_redirected(command, file)
  for _, redirect in ipairs(command.redirects) do
    if redirect.target == file.path then return true end
  end
  return false
end

local function shows_dot_files(command)
  local earlier = command.previous
  while earlier and earlier.name ~= "shopt" and earlier.name ~= "setopt" do
    earlier = earlier.previous
  end
  return earlier ~= nil
end

-- Of a whole project, or a folder outside it, only what git lists as changed is worth a look.
local function states_to_guess(folder, command, ctx)
  local is_wide = folder == command.cwd or folder == ctx.project.root or not places.in_project(folder, ctx)
  return is_wide and UNCOMMITTED or nil
end

local of_access = {}

function of_access.delete(file, command, selection)
  selection.recursive, selection.follow = file.recursive or file.by_tool or false, command.name == "shred"
  return { effect = "delete", rule = "files.delete", verb = "delete" }
end

function of_access.empty() return { effect = "delete", rule = "files.empty", verb = "empty" } end

function of_access.write() return { effect = "replace", verb = "overwrite" } end

function of_access.edit(file, command, selection, ctx)
  local is_own = not is_redirected(command, file)
  if is_own and command.name == "mkdir" then return nil end
  if is_own and UNPACKERS[command.name] then
    selection.recursive, selection.git = true, states_to_guess(file.path, command, ctx)
    return { effect = "touch" }
  elseif is_own and REWRITERS[command.name] and not file.path:find("**", 1, true) then
    return { effect = "replace" }
  end
  -- The first copy marks the file as the person's for the rest of the session.
  return { effect = "touch", only_if_persons = not (is_own and REWRITERS[command.name]) }
end

-- Only a move whose target is known has `copy`.
function of_access.move(file, command, selection)
  selection.recursive, selection.follow = true, false
  if COMPRESSORS[command.name] then return { effect = "touch", only_if_persons = true } end
  return (file.by_tool or command.name:find("^move%-")) and { effect = "touch" }
end

local function of_file(file, command, ctx)
  local read = of_access[file.access]
  if not read or NO_FILES[file.path:match("^/[^/]*")] and not file.path:find("^/dev/shm/") then return end
  if (command.copy or command.name == "git") and not is_redirected(command, file) then
    -- `of_copy` or git_risks.lua knows better, unless the source or the target is /dev/null.
    if file.access ~= "empty" and not (file.access == "delete" and command.name == "mv") then return end
  end
  if file.path:find("^/…") then return end
  local selection = { path = file.exact or file.path, follow = true, recursive = false }
  local risk = read(file, command, selection, ctx)
  if not risk then return end
  -- In `shot-$n.png` only the rest of a name is unknown, so a glob covers whatever it will be.
  local is_bounded = not file.path:find("/%.?…") and places.in_project(file.path, ctx)
  if file.known or is_bounded and risk.effect == "delete" then
    risk.files, risk.is_guess = { file }, not file.known
  elseif risk.effect == "delete" then
    return
  else
    risk.effect = "touch"
  end
  if not file.known then selection.path = file.path:gsub("…", "*") end
  if risk.effect ~= "delete" and file.path:find("**", 1, true) then selection.exclude = { ".git" } end
  selection.hidden = file.path:find("*", 1, true) and shows_dot_files(command) or nil
  narrow_to_listing(selection, file, command)
  risk.path, risk.selection = file.path, selection
  return risk
end

-- A file or folder that the command probably writes.
local function of_guess(file, command, ctx)
  local is_file = file:find("[^/]%.[%w*]+$")
  local selection = { path = file, follow = true, recursive = not is_file }
  selection.git = not is_file and states_to_guess(file, command, ctx) or nil
  return { effect = "touch", only_if_persons = true, path = file, selection = selection }
end

local function files_by(command, access)
  local files = {}
  for _, file in ipairs(command.files) do
    files[#files + 1] = file.access == access and file.known and file or nil
  end
  return files
end

-- As in `make && cp out/* docs`: what the sources will be by then cannot be seen yet.
local function sources_may_change(command)
  local earlier = command.previous
  while earlier and MAKE_NO_FILES[earlier.name] and not earlier.redirects[1] do
    earlier = earlier.previous
  end
  local is_many = table.concat(command.copy.sources):find("*", 1, true) or rules.has(command, "-r -R -a --recursive")
  return earlier and is_many
end

local function of_copy(copy, command, ctx, add)
  if copy.target:find("…", 1, true) then return end
  local target, follow = path.normalise(copy.target), not RENAMERS[command.name]
  local written, deleted, exclude =
    files_by(command, "write"), files_by(command, "delete"), copy.exclude[1] and copy.exclude
  -- Whatever lands among build output or temporary files is later deleted with them.
  local is_doomed = command.name == "mv"
    and (places.is_disposable(target, ctx) or places.is_disposable(target .. "/a", ctx))
  local doomed_effect = is_doomed and (places.is_temporary(target .. "/a", ctx) and "touch" or "replace")
  for index, source in ipairs(copy.sources) do
    source = source:gsub("…", "*")
    local function selection(extra)
      return { path = copy.target, source = source, extra = extra, exclude = exclude, follow = follow }
    end
    local is_first = index == 1 or nil
    if copy.replaces then
      add({
        effect = "replace",
        verb = "overwrite",
        path = target,
        selection = selection(),
        files = is_first and written,
      })
    end
    if copy.deletes then
      local risk = of_access.delete({}, command, {})
      risk.path, risk.selection, risk.files = target, selection(true), is_first and deleted
      add(risk)
    end
    if is_doomed then add({ effect = doomed_effect, path = source, selection = { path = source } }) end
  end
  if copy.replaces and places.in_project(target .. "/", ctx) and sources_may_change(command) then
    local selection = { path = target, follow = true, git = target == ctx.project.root and UNCOMMITTED or nil }
    add({ effect = "touch", only_if_persons = true, path = target, selection = selection })
  end
end

-- The host takes this many in a call. The guard judges the rest by their names.
local MOST_RISKS = 5000

return function(commands, skipped, ctx)
  local risks, moved, restored = {}, {}, nil
  for _, command in ipairs(commands) do
    local first = #risks + 1
    local function add(risk)
      if not risk or #risks >= MOST_RISKS then return end
      if risk.effect == "delete" and discards.is_backed_up(command, risk.path) then
        risk.effect, risk.verb = "replace", nil
      end
      if command.is_allowed and not (risk.files and risk.files[1] and is_redirected(command, risk.files[1])) then
        risk.effect = "touch"
      end
      if not risk.is_git then risk.selection.commit = restored end
      risk.command, risks[#risks + 1] = command, risk
    end
    if not (command.remote or skipped.files) then
      for _, file in ipairs(command.files) do
        add(of_file(file, command, ctx))
      end
      for _, file in ipairs(command.mayWrite or {}) do
        add(of_guess(file, command, ctx))
      end
      for _, selection in ipairs(command.fallback or {}) do
        add({ effect = "touch", only_if_persons = true, path = selection.path, selection = selection })
      end
      if command.copy then of_copy(command.copy, command, ctx, add) end
    end
    if not (command.remote or skipped.git) then git_risks(command, add) end
    for index = first, #risks do
      for _, move in ipairs(moved) do
        moves.carry(move, risks[index], add)
      end
    end
    moved[#moved + 1], restored = moves.of(command), restored_by(command) or restored
  end
  return risks
end
