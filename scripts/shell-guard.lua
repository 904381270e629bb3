-- Blocks calls that are surely destructive, asks about those it cannot resolve, and keeps a copy of what else goes.

local discards = require "lib.guard.discards"
local rules = require "lib.guard.rules"
local shell = require "sandhost.shell"
local suggest = require "lib.guard.unless"

local GROUPS = require "lib.guard.groups"

-- Their output is what people `eval` to set a shell up; `cat` stands for a script that is already on disk.
local TRUSTED_OUTPUT = rules.set [[
  cat ssh-agent direnv pyenv rbenv nodenv goenv jenv conda mamba micromamba brew opam fnm mise asdf rtx starship
  zoxide dircolors minikube docker-machine keychain luarocks kubectl helm gh poetry pixi shellenv
]]

local function is_allowed(command, ctx)
  return ctx.config.allow and shell.matches(ctx.config.allow, command.argv, { beginnings = true, home = ctx.home })
end

-- What the shell does around a command, as a command of its own.
local function redirects_of(command)
  local targets, files = {}, {}
  for _, redirect in ipairs(command.redirects) do
    targets[redirect.target] = true
  end
  for _, file in ipairs(command.files) do
    if targets[file.path] then files[#files + 1] = file end
  end
  return { name = "", argv = {}, flags = {}, operands = {}, env = {}, cwd = command.cwd, files = files }
end

local function is_trusted(origins)
  for _, name in ipairs(origins) do
    if not TRUSTED_OUTPUT[name] then return false end
  end
  return #origins > 0
end

-- The first block, or else the first question.
local function by_rules(commands, line, skipped, ctx)
  local question
  for _, command in ipairs(commands) do
    local judged = command.is_allowed and redirects_of(command) or command
    for _, group in ipairs(GROUPS) do
      local answer = group.command and not skipped[group.name] and group.command(judged, ctx, command.line or line)
      if answer and not command.is_allowed then suggest(answer, command, nil, ctx) end
      if answer and answer.block then
        answer.reason = (command.origin and "in " .. command.origin .. ", " or "") .. answer.reason
        return answer
      end
      -- In a script, only what is surely destructive counts.
      question = question or not command.origin and answer
    end
  end
  for _, gap in ipairs(line.unresolved) do
    if not is_trusted(gap.from) then
      question = question or rules.ask(gap.message .. ". Write the commands out plainly.", "code.unclear")
    end
  end
  return question
end

local function by_tool_rules(event, file_tool, skipped, ctx)
  for _, group in ipairs(GROUPS) do
    local answer = group.tool and not skipped[group.name] and group.tool(event, ctx)
    if answer then return answer end
  end
  return file_tool and not skipped.files and require("lib.guard.files")(file_tool, ctx)
end

-- Most commands change no file and run no script, and so cost no look at the disk.
local function prepare(commands, ctx)
  local changes, runs_script = false, false
  for index, command in ipairs(commands) do
    command.previous, command.is_allowed = commands[index - 1], is_allowed(command, ctx)
    runs_script, changes = runs_script or command.script, changes or command.mayWrite or discards.of(command)
    for _, file in ipairs(command.files) do
      changes = changes or file.access ~= "read" and file.access ~= "use"
    end
  end
  return changes, runs_script
end

local function judge(event, ctx)
  rules.begin(ctx)
  local skipped = ctx.config.skip and rules.set(table.concat(ctx.config.skip, " ")) or {}
  local line = event.tool.command and shell.of(event, ctx)
  local commands = line and line.commands or { require("lib.guard.tool_files")(event, ctx) }
  local changes, runs_script = prepare(commands, ctx)
  local sees_disk = (changes or runs_script) and ctx.granted("inspect") and ctx.granted("keep")
  local unread
  if sees_disk and runs_script and ctx.granted("read:/**") then
    commands, unread = require("lib.guard.scripts")(commands, is_allowed, ctx)
    changes = prepare(commands, ctx)
  end

  local stop, kept
  if sees_disk and changes then
    require("lib.guard.failed_cd")(commands, ctx)
    stop, kept = require("lib.guard.loss").survey(commands, skipped, ctx)
  end
  if stop and stop.block then return stop end
  if unread and not skipped.files then
    stop = stop or rules.cannot_see(require("lib.guard.places").shown(unread, ctx) .. " cannot be followed to its end")
  end
  local answer = line and by_rules(commands, line, skipped, ctx)
    or not line and by_tool_rules(event, commands[1], skipped, ctx)
    -- An MCP tool's `command` may be a mere verb.
    or line and event.tool.server and event.tool.command:find("^[%w_-]+$") and by_tool_rules(event, nil, skipped, ctx)
  if answer and answer.block then return answer end
  -- The person may say yes to a question, so the copies are made then too.
  local failure = kept and require("lib.guard.loss").keep(kept, ctx)
  return stop or failure or answer or nil
end

local names = {}
for index, group in ipairs(GROUPS) do
  names[index] = group.name
end

return {
  description = "Stops commands that destroy files, git work, disks, databases or cloud resources",
  permissions = { "inspect", "keep", "read:/**" },
  settings = {
    disposable = { type = "paths", description = "More paths that may be deleted" },
    allow = { type = "commands", description = "Commands that always pass, by how they begin" },
    skip = {
      type = "strings",
      choices = names,
      description = "Rule groups to leave out",
    },
  },
  hooks = { ["tool:permission"] = judge },
}
