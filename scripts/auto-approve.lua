-- Approves reading inside the project, and shell lines in which every command only reads or is configured.

local keys = require "lib.guard.keys"
local path = require "sandhost.path"
local re = require "sandhost.re"
local searches = require "lib.guard.searches"
local shell = require "sandhost.shell"

-- By command: a regular expression for the arguments that would write or run something, or true if none could.
local READ_ONLY = {
  find = [[^-(?:delete|exec|ok|fprint|fls|files0)]],
  fd = [[^(?:-\w*[xXC]|--exec|--base-directory|--search-path)]],
  rg = [[^(?:--pre|--hostname-bin|--search-zip|-\w*[zu]|--hidden|--no-ignore|-\.)]],
  sort = [[^(?:-\w*[oT]|--o|--co|--te|--files0)]],
  tree = [[^-\w*[oR]|^--]],
  file = [[^(?:-\w*[Cfm]|--)]],
  date = [[^(?:-\w*[sf]|--s|--f|\d)]],
  printf = [[^-v]],
  jq = [[env|ENV|input_filename|^-\w*[fL]|^--(?:raw|slurp)file|^--from]],
  wc = [[^--files0]],
  test = [[^-v|\[]],
  ["["] = [[^-v|\[]],
}
local ALWAYS = [[
  ls pwd cd cat head tail grep egrep fgrep echo true false which whoami id uname stat du df basename dirname realpath
  readlink cut tr nl tac rev comm cmp diff column seq nproc sha256sum sha1sum md5sum
]]
for name in ALWAYS:gmatch("%S+") do
  READ_ONLY[name] = true
end

-- These tell of files without printing them, so the library lists no files for them.
local LOOKS_AT_OPERANDS = {}
for name in ("wc stat file sha256sum sha1sum md5sum"):gmatch("%S+") do
  LOOKS_AT_OPERANDS[name] = true
end
for name in ("ls du tree find fd"):gmatch("%S+") do
  LOOKS_AT_OPERANDS[name] = "or folder"
end

local GIT_READS = [[^(?:status|log|diff|show|blame|shortlog|describe|rev-parse|rev-list|ls-files|ls-tree]]
  .. [[|cat-file|merge-base|grep|show-ref|for-each-ref|check-ignore)$]]
local GIT_WRITES = [[^(?:--ou|--ext|--open|--textc|--filters|--no-index|--contents|-\w*O)]]
-- These change things when they are given anything more.
local GIT_LISTS = [[^git (?:(?:branch|tag|remote)(?: (?:-[arvl]+|--list|--all|--show-current|--merged|--no-merged))*]]
  .. [[|(?:stash|worktree) list|reflog|config (?:--get [\w.-]+|--list|-l))$]]
local VERSION = [[^(?:node|npm|python3?|pip3?|cargo|rustc|git|make|gcc|ruby|java|docker) --version$|^go version$]]
local PRIVATE = { ".env*", "*.{env,key,pem}", "id_*", ".*[*?]*" }

local function any_matches(pattern, words, first)
  for index = first, #words do
    -- A glob could expand to a file that is named like an option.
    if re.test(pattern, words[index]) or words[index]:find("^[*?]+$") then return true end
  end
  return false
end

local function only_reads(command)
  local argv, line = command.argv, table.concat(command.argv, " ")
  local rule = READ_ONLY[argv[1]]
  if rule then return rule == true or not any_matches(rule, argv, 2) end
  if argv[1] == "uniq" then return #command.operands < 2 end
  if argv[1] == "sed" then return re.test([[^sed -n (?:\d+|\$)(?:,(?:\d+|\$))?p(?: [^- ]\S*)*$]], line) end
  if re.test(VERSION, line) or re.test(GIT_LISTS, line) then return true end
  local subcommand = argv[2] == "--no-pager" and 3 or 2
  return argv[1] == "git"
    and re.test(GIT_READS, argv[subcommand] or "")
    and not any_matches(GIT_WRITES, argv, subcommand)
end

local function in_project(file, ctx)
  local root = ctx.project.root
  return file == "/dev/null" or file == root or file:sub(1, #root + 1) == root .. "/"
end

-- Whether all the files are in the project and hold no secret, nor any that a glob among them is aimed at.
local function are_open(files, ctx)
  local paths, place = {}, { home = ctx.home }
  for _, file in ipairs(files) do
    for _, each in ipairs(file:find("[*?[{]") and path.candidates(file, keys.patterns, place) or { file }) do
      if not in_project(each, ctx) then return false end
      paths[#paths + 1] = each
    end
  end
  for _, file in ipairs(paths[1] and path.covered(keys.patterns, paths, place) or {}) do
    if keys.is_secret(file, "read", ctx) then return false end
  end
  for _, file in ipairs(paths[1] and path.covered(PRIVATE, paths, place) or {}) do
    if path.glob(PRIVATE, file) then return false end
  end
  return true
end

local function path_operands(command)
  if command.name == "fd" then return { table.unpack(command.operands, 2) } end
  if command.name ~= "find" then return command.operands end
  local folders = {}
  for index = 2, #command.argv do
    local word = command.argv[index]
    if word:find("^[(!]") or word:find("^%-%a%a") then break end
    if not word:find("^%-") then folders[#folders + 1] = word end
  end
  return folders
end

-- Whether a command that only reads stays in the project, with the paths that it names or else its working folder.
local function stays_inside(command, ctx)
  local looks, names_a_path, read = LOOKS_AT_OPERANDS[command.name], false, {}
  if command.name == "rg" and command.flags["--files"] then looks = "or folder" end
  for _, file in ipairs(command.files) do
    if file.access ~= "use" and file.access ~= "read" then return false end
    if file.access == "read" then read[#read + 1] = file.path end
  end
  if not are_open(read, ctx) or searches.of_command(command, ctx) then return false end
  for _, operand in ipairs(looks and path_operands(command) or {}) do
    if not in_project(path.normalise(operand, command.cwd), ctx) then return false end
    names_a_path = true
  end
  if in_project(command.cwd, ctx) then return true end
  -- What looks like a path may be a long option's value, and the working folder can choose a tool's version.
  for flag, value in pairs(command.flags) do
    if value == true and flag:find("^%-%-.") then return false end
  end
  return command.name ~= "git" and command.name ~= "go" and (looks ~= "or folder" or names_a_path)
end

local function qualifies(command, ctx)
  if not (command.argv[1] and command.known) then return false end
  for _, redirect in ipairs(command.redirects) do
    local joins_streams = redirect.op:find(">&$") and redirect.target:find("^[12]$")
    if not (joins_streams or redirect.target == "/dev/null") then return false end
  end
  local is_configured = ctx.config.commands and shell.matches(ctx.config.commands, command.argv, { home = ctx.home })
  if is_configured and in_project(command.cwd, ctx) then return true end
  return only_reads(command) and stays_inside(command, ctx)
end

local function approves(event, ctx)
  local tool, root = event.tool, ctx.project.root
  if not root or path.contains(root, ctx.home or "/") then return false end
  if tool.kind == "read" or tool.kind == "search" then
    local paths = tool.paths[1] and tool.paths or { tool.kind == "search" and ctx.cwd and path.normalise(ctx.cwd) or nil }
    return paths[1] and are_open(paths, ctx) and not searches.of_tool(tool, paths, ctx)
  elseif tool.kind ~= "execute" then
    return false
  end
  local line = shell.of(event, ctx)
  -- Substitutions, assignments, functions and expansions can all hide what a line does. PowerShell is a feature too.
  if next(line.features) or #line.unresolved > 0 or #line.commands == 0 then return false end
  for _, command in ipairs(line.commands) do
    if not qualifies(command, ctx) then return false end
  end
  return true
end

return {
  description = "Approves read-only and configured commands, when every part of the line qualifies",
  permissions = { "approve", "inspect" },
  settings = { commands = { type = "commands", description = "More commands to approve: exact, or ending in ` *`" } },
  hooks = {
    ["tool:permission"] = function(event, ctx)
      if approves(event, ctx) then return { approve = true } end
    end,
  },
}
