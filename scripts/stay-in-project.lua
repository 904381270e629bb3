-- Keeps the agent's changes, and if you like its reads, inside the project.

local changes = require "lib.checks.changes"
local path = require "sandhost.path"
local rules = require "lib.guard.rules"
local shell = require "sandhost.shell"

local UNKNOWN = "…"
local MOST_INSPECTED = 2000
local CHANGING = rules.set "attributes delete edit empty move write"
local TEMPORARY = { "{/private,}/{tmp,var/tmp}/**", "{/private,}/var/folders/**" }
-- Devices, and where agents keep their own plans and notes.
local FREE = {
  "/dev/{null,zero,random,urandom,tty,stdin,stdout,stderr,fd/*}",
  "~/{.claude/plans,.claude/projects/*/memory,.gemini/tmp,.copilot/session-state}/**",
  "~/{.qwen/plans,.qwen/tmp,.qwen/projects/*/memory,.local/share/opencode/plans,.local/share/opencode/tool-output}/**",
}

-- Each is `{path, access, changes}`. The access `use` is a guess: a program is given that path, or runs in it.
local function places(event, ctx)
  local tool, found = event.tool, {}
  local function add(file, access, changes_it)
    if changes_it or ctx.config.reads then
      found[#found + 1] = { path = file, access = access, changes = changes_it }
    end
  end
  for _, file in ipairs(tool.kind ~= "execute" and tool.paths or {}) do
    add(file, tool.kind, CHANGING[tool.kind])
  end
  for _, command in ipairs(shell.of(event, ctx).commands) do
    for _, file in ipairs(command.remote and {} or command.files) do
      if file.known or file.access ~= "use" then add(file.path, file.access, CHANGING[file.access]) end
    end
    local action = command.name == "git" and command.operands[1]
    local commits, folder = action == "commit" or action == "add", command.operands[#command.operands]
    local is_here = not (command.remote or command.cwd:find(UNKNOWN, 1, true))
    if is_here and (action == "clone" or action == "init") and folder:find("^[./]") then
      add(path.normalise(folder, command.cwd), "use", true)
    end
    if is_here and (commits or changes.is_opaque(command)) then add(command.cwd, "use", true) end
  end
  return found
end

-- Sets `real` for the root and each place, where the disk can tell.
local function resolve_links(root, found, ctx)
  local selections = { { path = root, follow = true, count = false } }
  for index = 1, math.min(#found, MOST_INSPECTED) do
    local file, access = found[index].path, found[index].access
    -- Deleting or moving a link leaves its target alone.
    local follow = access ~= "delete" and access ~= "move"
    local is_plain = #file < 4096 and not file:find("\0", 1, true)
    selections[index + 1] = { path = is_plain and file or "/", follow = follow, count = false }
  end
  local facts = ctx.granted("inspect") and ctx.inspect(selections).paths or {}
  for index = 2, #facts do
    found[index - 1].real = facts[index].real
  end
  return facts[1] and facts[1].real or root
end

local function is_free(file, root, ctx)
  return path.glob(FREE, file, ctx.home)
    or path.glob(TEMPORARY, file) and not path.glob(TEMPORARY, root)
    or path.covered(ctx.config.allow or {}, { file }, { root = root, home = ctx.home, loosens = true })[1]
end

local function judge(event, ctx)
  local root, found, question = ctx.project.root, places(event, ctx), nil
  if not (root and found[1]) then return end
  rules.begin(ctx)
  local real_root = resolve_links(root, found, ctx)
  for _, place in ipairs(found) do
    local real = place.real or place.path
    local is_device = path.glob(FREE[1], place.path)
    if not (is_device or path.contains(real_root, real) or is_free(real, real_root, ctx)) then
      local rule = place.changes and "project.change" or "project.read"
      local answer
      if real:find("^/" .. UNKNOWN) then
        answer = rules.ask("it is not clear whether this stays inside the project. Write the path out.", rule)
      elseif place.access == "use" then
        answer = rules.ask(("this works in %s, which is outside the project."):format(real), rule)
      else
        answer = rules.block(("%s is outside the project. Stay in %s, or ask the user."):format(real, root), rule)
      end
      if answer and answer.block then return answer end
      question = answer or question
    end
  end
  return question
end

return {
  description = "Refuses changes outside the project",
  permissions = { "inspect" },
  settings = {
    allow = { type = "paths", description = "Places outside the project that are fine" },
    reads = { type = "boolean", default = false, description = "Whether to refuse reads there too" },
  },
  hooks = { ["tool:permission"] = judge },
}
