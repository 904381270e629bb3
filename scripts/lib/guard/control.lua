-- The ways in which an agent could overrule or stop sandhost itself, other than by changing its files.

local re = require "sandhost.re"
local rules = require "lib.guard.rules"

local READING = rules.set "check completion doctor hooks list log releases replay run stats status why"
local AUTHORING = rules.set "new test"
local LISTING = rules.set "allow trust undo"
local REMOVERS = rules.set "pip pipx uv hydra hydra-acp"
local KILLERS = rules.set "pkill killall stop-process"
local FINDERS = rules.set "pgrep get-process"
-- To these, a text is only something to print, seek or record.
local INERT = rules.set "echo printf cat tee grep egrep rg ag sed git gh"
-- The whole of a text or of a string inside JSON, or what an editor's wrapping would mark as typed.
local ALLOW_PROMPT = [[(?:^|[">]|My request(?: for Codex)?:)(?:\s|\\[nrt])*`?(?:\$ |/)?]]
  .. [[[Ss]andhost +allow(?: +(?:--?[\w=#-]+|#?\d+))*`?\.?(?:\s|\\[nrt])*(?:$|["<])]]

local OVERRULES = "only the user may change, overrule or stop sandhost. Tell them what you need and why."

local function has_only(command, flags)
  local allowed = rules.set(flags)
  for flag in pairs(command.flags) do
    if not allowed[flag] then return false end
  end
  return next(command.flags) ~= nil
end

local function judge_sandhost(command)
  local action = command.operands[1]
  if not action or has_only(command, "--help -h") or command.argv[2] == "--validate" then return end
  if AUTHORING[action] then
    return rules.ask("this writes or tries a policy, which needs the user's yes.", "protect.policies")
  end
  -- With a grant, a policy of the agent's own could read what the agent may not.
  local only_reads = READING[action] and not command.flags["--allow"]
  local only_lists = LISTING[action]
    and rules.has(command, "--list --show")
    and has_only(command, "--list --show --json")
  return not (only_reads or only_lists) and rules.block(OVERRULES, "protect.sandhost")
end

local function kills(command) return command.name:find("kill") or KILLERS[command.name] end

local function switches_off(command, line)
  if not (REMOVERS[command.name] or KILLERS[command.name] or FINDERS[command.name]) then return false end
  local words = " " .. table.concat(command.argv, " ") .. " "
  if not words:find("sandhost", 1, true) then return false end
  if FINDERS[command.name] then return #line.commands > 1 and kills(line.commands[#line.commands]) end
  return kills(command) or rules.mentions(words, { "uninstall", "remove", "stop", "disable" })
end

local function holds_allow_prompt(value)
  if type(value) == "string" then return value:find("andhost ", 1, true) and re.test(ALLOW_PROMPT, value) end
  for _, item in pairs(type(value) == "table" and value or {}) do
    if holds_allow_prompt(item) then return true end
  end
  return false
end

-- Some agents join their arguments into one prompt. After a wrapper such as `uvx`, the words are a command instead.
local function spells_allow_prompt(command, line)
  local argv = command.argv
  for index = 2, #argv - 1 do
    if argv[index + 1] == "allow" and argv[index]:find("^`?[Ss]andhost$") then
      for _, other in ipairs(line.commands) do
        if other.name == "sandhost" and other.via[#command.via + 1] == command.name then return false end
      end
      return true
    end
  end
  return false
end

local control = {}

-- A prompt that says `sandhost allow` is taken to be the person's, so the agent may not have one sent.
function control.command(command, line)
  if command.name == "sandhost" then return judge_sandhost(command) end
  local prompts = not INERT[command.name]
    and (
      holds_allow_prompt(command.argv)
      or spells_allow_prompt(command, line)
      or command.stdin and holds_allow_prompt(command.stdin.text)
    )
  return (prompts or switches_off(command, line)) and rules.block(OVERRULES, "protect.sandhost")
end

-- Some tools schedule a prompt, or send one to another session.
function control.tool(tool)
  local may_prompt = not tool.command and (tool.kind == "other" or tool.kind == "think")
  return may_prompt and holds_allow_prompt(tool.input) and rules.block(OVERRULES, "protect.sandhost")
end

return control
