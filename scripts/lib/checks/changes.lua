-- Which files the agent has changed: by what its calls name, and where that cannot tell, by the disk.

local path = require "sandhost.path"
local shell = require "sandhost.shell"
local set = require("lib.guard.rules").set

local changes = {}

local CHANGING = set "edit delete move write empty"
-- These change nothing but the files that the library lists for them.
local PLAIN = set [[
  awk basename cat cd cut date df diff dirname du echo false fd file find grep head jq ls mkdir nl printf ps pwd
  readlink realpath rg sed sleep sort stat tail tee test [ touch tr tree true type uniq wc which xargs sh bash env timeout
]]
local PLAIN_GIT = set [[
  add blame branch commit config describe diff fetch grep log ls-files ls-remote push remote rev-list rev-parse
  shortlog show status tag
]]

-- Whether the command may change files that it does not name.
function changes.is_opaque(command)
  if command.name == "git" then return not PLAIN_GIT[command.operands[1]] end
  local runs_script = (command.name == "sh" or command.name == "bash") and not command.flags["-c"]
  return runs_script or not (command.name == "" or PLAIN[command.name])
end

-- Adds the files that a command changes to `files`. Returns whether there may be others.
function changes.of_command(command, files)
  local is_unsure = changes.is_opaque(command)
  for _, file in ipairs((command.remote or command.name == "mkdir") and {} or command.files) do
    if CHANGING[file.access] and file.known and not file.path:find("[*?]") then
      files[#files + 1] = file.path
    elseif CHANGING[file.access] then
      is_unsure = true
    end
  end
  return is_unsure
end

-- For `tool:post`: the project's files that the call names and changes, whether there may be others, and its commands.
function changes.of_call(event, ctx)
  local tool, named, files = event.tool, {}, {}
  local line = shell.of(event, ctx)
  local is_unsure = tool.kind == "other" and tool.server ~= nil or line.unresolved[1] ~= nil
  if CHANGING[tool.kind] and event.status ~= "failed" then
    named, is_unsure = tool.paths, is_unsure or tool.kind ~= "edit"
  end
  for _, command in ipairs(line.commands) do
    is_unsure = changes.of_command(command, named) or is_unsure
  end
  for _, file in ipairs(named) do
    if ctx.project.root and path.contains(ctx.project.root, file) then files[#files + 1] = file end
  end
  return files, is_unsure, line.commands
end

-- What this session has changed and not committed, as `{path, modified}`, and the facts of all that is not
-- committed. Nil if the disk cannot be asked.
function changes.on_disk(ctx)
  if not (ctx.project.root and ctx.granted("inspect")) then return end
  local found = ctx.inspect({ { path = ctx.project.root, git = { "staged", "unstaged", "untracked" }, list = true } })
  if found.ok then return found.paths[1].changes or {}, found.paths[1] end
end

return changes
