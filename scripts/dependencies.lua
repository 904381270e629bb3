-- Lets the agent install only listed packages.

local changes = require "lib.checks.changes"
local commands = require "lib.packages.commands"
local Listed = require "lib.packages.listed"
local manifests = require "lib.packages.manifests"
local path = require "sandhost.path"
local rules = require "lib.guard.rules"
local shell = require "sandhost.shell"

local function unlisted(what)
  if what:find("…", 1, true) then
    return rules.ask("it is not clear which package this installs. Name it plainly.", "dependencies.unclear")
  end
  local reason = what .. " is not a listed package. Use what the project has, or ask the user to add it."
  return rules.block(reason, "dependencies.unlisted")
end

-- `written` has the files that the line changes first. `object` takes each answer.
local function judge_install(install, listed, written, object)
  local registry, folder, files, seen = install.registry, install.folder, install.files, {}
  for _, spec in ipairs(install.specs) do
    local name = manifests.name_of(registry, spec)
    local is_fine = not name
      or listed:has(registry, name, folder)
      or install.runs and registry == "npm" and listed:is_installed(spec, folder)
    if not is_fine then object(unlisted(name)) end
  end
  for _, file in ipairs(files) do
    local found = not (seen[file.path] or written[file.path]) and listed:read(registry, file.path)
    if not (found or seen[file.path]) and (file.is_named or written[file.path]) then
      local reason = "it is not clear what " .. file.path .. " lists. Write it first, and install in a call of its own."
      object(rules.ask(reason, "dependencies.unclear"))
    end
    seen[file.path] = true
    for name in pairs(found and found.names or {}) do
      if not listed:has(registry, name, folder, file.path) then
        object(unlisted(name .. ", in " .. file.path .. ","))
        break
      end
    end
    for _, included in ipairs(found and found.files or {}) do
      files[#files + 1] = { path = path.normalise(included, file.path .. "/.."), is_named = true }
    end
  end
  if install.index and not listed:is_allowed(registry, install.index) then
    object(rules.ask("this takes packages from " .. install.index .. ", which is not listed.", "dependencies.index"))
  end
end

local function judge(event, ctx)
  rules.begin(ctx)
  local listed, written, strictest = Listed.new(ctx), {}, nil
  local function object(answer)
    if answer and (not strictest or answer.block and strictest.ask) then strictest = answer end
  end
  for _, command in ipairs(shell.of(event, ctx).commands) do
    local install, files = not command.remote and commands.read(command), {}
    if install then judge_install(install, listed, written, object) end
    changes.of_command(command, files)
    for _, file in ipairs(files) do
      written[file] = true
    end
  end
  return strictest
end

return {
  description = "Refuses to install packages that neither you nor the committed manifests list",
  permissions = { "inspect", "read:/**" },
  settings = {
    allow = { type = "strings", description = "More packages: names or globs, for any registry or as `npm:NAME`" },
  },
  hooks = { ["tool:permission"] = judge },
}
