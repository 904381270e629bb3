-- Keeps the agent away from keys and .env files, and from the settings that would switch its guards off.

local agents = require "sandhost.agents"
local candidates = require "lib.guard.candidates"
local control = require "lib.guard.control"
local keys = require "lib.guard.keys"
local mark_unshown = require "lib.guard.dotenv"
local path = require "sandhost.path"
local places = require "lib.guard.places"
local restored_by = require "lib.guard.restores"
local rules = require "lib.guard.rules"
local shell = require "sandhost.shell"

local COPIERS = { cp = true, ["copy-item"] = true, cat = true, sed = true }
local ACCESS_OF_KIND = { read = "read", search = "read", edit = "write", delete = "delete", move = "move" }
local REMOVES = { delete = true, move = true }
local TAKES_AWAY = { delete = true, move = true, attributes = true }
local REASONS = {
  ["protect.secret"] = " is protected, as it may hold secrets. Use an example file, or ask the user.",
  ["protect.guards"] = " controls this agent's guards, so only the user may change it.",
  ["protect.policies"] = " is one of this project's policies or settings, so changing it needs the user's yes.",
  ["protect.read-only"] = " is read-only here. Ask the user to change it.",
}

local function set_of(list)
  local set = {}
  for _, item in ipairs(list) do
    set[item] = true
  end
  return set
end

local function never() return false end

-- Tells whether a setting covers a file. A call can name thousands, so the library is asked about all at once.
local function setting(key, paths, ctx)
  local patterns, by_whole = ctx.config[key], {}
  if not patterns then return never end
  return function(file)
    local whole = REMOVES[file.access] or false
    if not by_whole[whole] then
      local options = { root = ctx.project.root, home = ctx.home, loosens = key == "allow", whole = whole }
      by_whole[whole] = set_of(path.covered(patterns, paths, options))
    end
    return by_whole[whole][file.path]
  end
end

-- A plain copy, as `ctx.hostFolders` is slow to go through for each of many files.
local host_folders

local function is_hosts_own(file, access, ctx)
  local takes_away, below = TAKES_AWAY[access], file .. "/"
  local is_glob = takes_away and file:find("*", 1, true)
  host_folders = host_folders or { table.unpack(ctx.hostFolders) }
  for _, folder in ipairs(host_folders) do
    if file:find(folder, 1, true) == 1 and (file == folder and access ~= "use" or places.inside(folder, file)) then
      return true
    end
    if takes_away and folder:find(below, 1, true) == 1 or is_glob and path.glob(below .. "**", folder) then
      return true
    end
  end
  return false
end

-- The copies of whatever was overwritten, a server's token, and the policies that came from that server.
local function is_private_store(file, ctx)
  local is_named = file:find("/undo.db", 1, true) and file:find("/undo%.db[^/]*$")
    or file:find("/server", 1, true) and (file:find("/servers%.json$") or (file .. "/"):find("/server%-cache/"))
  return is_named and is_hosts_own(file, "read", ctx)
end

-- An agent may set up a trial project of its own in a temporary folder, and read back the `.env` that it has written.
local function is_in_a_trial(file, access, written, ctx)
  local folder = file:match("^(.-)/%.[^/]+")
  local holds_project = folder and (folder == ctx.project.root or places.inside(folder, ctx.project.root or ""))
  if holds_project or not places.is_temporary(folder or file, ctx) then return false end
  written[file] = written[file] or access == "write"
  return written[file] or access == "edit"
end

local function judge_files(named, ctx)
  local files, paths, changed = candidates.of(named, ctx), {}, {}
  for index, file in ipairs(files) do
    paths[index] = file.path
    if file.access ~= "read" then changed[#changed + 1] = file.path end
  end
  local is_allowed, is_protected = setting("allow", paths, ctx), setting("protect", paths, ctx)
  local is_read_only = setting("read_only", paths, ctx)
  local suspects = set_of(path.covered(candidates.BUILT_IN, paths, { home = ctx.home }))
  local roles = changed[1] and agents.roles(changed) or {}

  local written, is_harmless = {}, require "lib.guard.harmless"(ctx)

  -- Gives the rule that it breaks.
  local function objection(file, name, access)
    local is_known = (suspects[name] or roles[name]) and not is_in_a_trial(name, access, written, ctx)
    local is_secret = is_known and not file.is_unshown and keys.is_secret(name, access, ctx) and not is_harmless(file)
    local is_hidden = is_protected(file) or is_secret or is_private_store(name, ctx)
    if is_hidden and not rules.is_lifted("protect.secret") then return "protect.secret" end
    if access == "read" then return nil end
    local is_agents = is_known and (roles[name] == "file" or roles[name] and TAKES_AWAY[access])
    if
      is_agents
      or is_known and path.glob(candidates.USER_SETTINGS, name, ctx.home)
      or is_hosts_own(name, access, ctx)
    then
      return "protect.guards"
    end
    if access ~= "use" and is_read_only(file) then return "protect.read-only" end
    if is_known and path.glob(candidates.PROJECT_SETTINGS, name) then
      return TAKES_AWAY[access] and "protect.guards" or "protect.policies"
    end
  end

  local question
  for _, file in ipairs(files) do
    local rule = objection(file, file.path, file.access)
    if rule and not is_allowed(file) then
      -- What an unknown program does with a file is a question for the person.
      local asks = file.access == "use" or rule == "protect.policies"
      local answer = (asks and rules.ask or rules.block)(places.shown(file.named, ctx) .. REASONS[rule], rule)
      if answer then answer.unless = { allow = rules.pattern_for(file.path, ctx) } end
      if answer and answer.block then return answer end
      question = question or answer
    end
  end
  return question
end

-- Copying a template into place is how projects are set up. It matters only if it overwrites the real file.
local function is_from_template(command)
  local first = command.files[1]
  local copies_one = COPIERS[command.name] and #command.files <= 3
  return copies_one and first.access == "read" and keys.is_template(first.path)
end

local function judge(event, ctx)
  rules.begin(ctx)
  local tool, files = event.tool, {}
  local question = control.tool(tool)
  if question then return question end
  for _, file in ipairs(tool.paths) do
    files[#files + 1] = { path = file, access = ACCESS_OF_KIND[tool.kind] or tool.content and "write" or "use" }
  end
  if tool.kind == "search" and #files == 0 and ctx.cwd then
    files[1] = { path = path.normalise(ctx.cwd), access = "read" }
  end
  for _, url in ipairs(tool.urls) do
    if url:find("^file://") then files[#files + 1] = { path = path.normalise(url), access = "read" } end
  end
  local line = tool.command and shell.of(event, ctx) or { commands = {}, unresolved = {} }
  mark_unshown(line.commands)
  local restored
  for _, command in ipairs(line.commands) do
    local answer = control.command(command, line)
    if answer and answer.block then return answer end
    question = question or answer
    for _, file in ipairs(command.files) do
      file.commit = restored
      file.sets_up = (file.access == "write" or file.access == "edit")
        and is_from_template(command)
        and path.glob(".env*", file.path)
      if not (file.sets_up and file.access == "edit" and command.name == "cp") then files[#files + 1] = file end
    end
    restored = restored_by(command) or restored
  end
  local problem = files[1] and require("lib.guard.links")(files, ctx)
  local judged = {}
  for _, file in ipairs(files) do
    -- With no disk to look at, only the person knows whether the real file is there already.
    if file.sets_up and file.is_absent == nil then file.access = "use" end
    if not (file.sets_up and file.is_absent) then judged[#judged + 1] = file end
  end
  local answer, gap = judged[1] and judge_files(judged, ctx), line.unresolved[1]
  return answer
    or question
    or problem and rules.ask("where these paths lead cannot be told: " .. problem, "protect.unclear")
    or gap and gap.kind == "syntax" and rules.ask(gap.message, "protect.unclear")
    or nil
end

return {
  description = "Protects keys, .env files, and the settings of sandhost and of the agents' hooks",
  permissions = { "inspect" },
  settings = {
    protect = { type = "paths", description = "More files that may be neither read nor changed" },
    read_only = { type = "paths", description = "More files that may be read but not changed" },
    allow = { type = "paths", description = "Files that are exempt" },
  },
  hooks = { ["tool:permission"] = judge },
}
