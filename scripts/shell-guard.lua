-- Blocks shell commands that are surely destructive, and asks about those it cannot resolve.

local shell = require "sandhost.shell"
local rules = require "lib.guard.rules"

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

local function judge(event, ctx)
  local skipped = rules.set(table.concat(ctx.config.skip or {}, " "))
  if not event.tool.command then
    for _, group in ipairs(GROUPS) do
      local answer = group.tool and not skipped[group.name] and group.tool(event, ctx)
      if answer then return answer end
    end
    return event.tool.kind == "delete"
        and require("lib.guard.files")({ files = rules.deletions(event.tool.paths) }, ctx)
      or nil
  end
  local line = shell.of(event, ctx)
  local question
  for _, command in ipairs(line.commands) do
    local judged = is_allowed(command, ctx) and redirects_of(command) or command
    for _, group in ipairs(GROUPS) do
      local answer = group.command and not skipped[group.name] and group.command(judged, ctx, line)
      if answer and answer.block then return answer end
      question = question or answer
    end
  end
  for _, gap in ipairs(line.unresolved) do
    if not is_trusted(gap.from) then
      question = question or rules.ask(gap.message .. ". Write the commands out plainly, or put them in a script file.")
    end
  end
  return question or nil
end

local names = {}
for index, group in ipairs(GROUPS) do
  names[index] = group.name
end

return {
  description = "Stops commands that destroy files, git work, disks, databases or cloud resources",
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
