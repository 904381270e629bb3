-- Stops a call that would print secrets which could not be hidden afterwards.

local re = require "sandhost.re"
local rules = require "lib.guard.rules"
local searches = require "lib.guard.searches"
local secrets = require "sandhost.secrets"
local shell = require "sandhost.shell"

-- These take no answer to a command that has failed.
local SHOWS_FAILURES = { claude = true }
local NAMES_A_SECRET = [[\b(?:[A-Z_]*(?:_KEY|TOKEN|SECRET|PASSWORD)|(?i:api_?key))\b]]
local LONGEST_REMEMBERED = 4096

local printing = {}

-- A line is met twice, before it runs and with its output, and is followed once.
local last = {}

function printing.of(tool, ctx)
  local line, cwd, language = tool.command, tool.cwd or ctx.cwd, tool.language
  if not line then return nil end
  if line == last.line and cwd == last.cwd and language == last.language then return last.printed end
  local printed = secrets.printed(line, cwd, ctx.home, ctx.project.root, language)
  last = #line <= LONGEST_REMEMBERED and { line = line, cwd = cwd, language = language, printed = printed } or {}
  return printed
end

-- Whether the person has chosen to let the model read this line's output.
function printing.is_shown(event, ctx)
  if not (ctx.config.show and event.tool.command) then return false end
  local commands = shell.of(event, ctx).commands
  for _, command in ipairs(commands) do
    local goes_along = command.name == "cd" or (command.stage or 1) > 1
    if not (goes_along or shell.matches(ctx.config.show, command.argv, { beginnings = true, home = ctx.home })) then
      return false
    end
  end
  return commands[1] ~= nil
end

-- Whether a lone command has failed, so that its output is an error and no credential.
function printing.has_failed(event)
  local tool = event.tool
  return (tool.exitCode or 0) ~= 0 and not tool.command:find("[;&|\n]")
end

local function searches_for_secrets(event, ctx, can_redact)
  local line = event.tool.command
  if not (line:find("grep", 1, true) or line:find("rg ", 1, true)) or can_redact(ctx) then return nil end
  if not re.test(NAMES_A_SECRET, line) then return nil end
  for _, command in ipairs(shell.of(event, ctx).commands) do
    local file = re.test(NAMES_A_SECRET, table.concat(command.argv, " ")) and searches.of_command(command, ctx)
    if file then
      local reason = "this search would print lines of " .. file .. ". Exclude such files, or list only names with -l."
      return rules.block(reason, "secrets.search")
    end
  end
end

function printing.judge(event, ctx, can_redact)
  if not event.tool.command then return nil end
  local printed, answer = printing.of(event.tool, ctx), nil
  if not printed then
    answer = searches_for_secrets(event, ctx, can_redact)
  elseif not printed.named then
    local reason = "this would print a credential ("
      .. printed.source
      .. '). Use it without printing it, as in `TOKEN=$(...) command`, or test it with `[ -n "$NAME" ]`.'
    answer = rules.block(reason, "secrets.print")
  elseif not can_redact(ctx) then
    local reason = "this would print secrets (" .. printed.source .. "). Ask only for the names or the values you need."
    answer = rules.block(reason, "secrets.list")
  elseif printed.mayFail and SHOWS_FAILURES[ctx.agent] then
    local reason = "this would print secrets ("
      .. printed.source
      .. "), which cannot be hidden if a later command fails. Run it in a call of its own."
    answer = rules.block(reason, "secrets.list")
  end
  return answer and not printing.is_shown(event, ctx) and answer or nil
end

return printing
