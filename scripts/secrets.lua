-- Keeps credentials out of prompts, commands and written files, and out of what the model reads.

local marker = require "lib.guard.marker"
local printing = require "lib.guard.printing"
local re = require "sandhost.re"
local rules = require "lib.guard.rules"
local secrets = require "sandhost.secrets"

local function is_allowed(secret, ctx)
  for _, pattern in ipairs(ctx.config.allow or {}) do
    if re.test(pattern, secret.text) then return true end
  end
  return false
end

local function looks_random(secret)
  local text = secret.text
  local shortest = secret.kind == "password in a URL" and 10 or 20
  return #text >= shortest and text:find("%d") and text:find("%l") and text:find("%u") and not text:find("[%s(){}<>$]")
end

-- The first certain credential, or else the first likely one.
local function find(value, ctx)
  local likely
  for _, secret in ipairs(secrets.find(value, true)) do
    if (secret.certain or not (likely or secret.weak) and looks_random(secret)) and not is_allowed(secret, ctx) then
      if secret.certain then return secret end
      likely = secret
    end
  end
  return likely
end

local function judge_prompt(event, ctx)
  rules.begin(ctx)
  local secret = find(event.text, ctx)
  if secret and secret.certain then
    local reason = "the prompt holds a credential (" .. secret.kind .. "). Take it out and send it again."
    return rules.block(reason, "secrets.prompt")
  end
end

local function judge_input(tool, ctx)
  local given = tool.command or ""
  if tool.kind == "other" or tool.kind == "fetch" then
    given = { given, tool.content or "", tool.urls, tool.input }
  elseif tool.content or tool.urls[1] then
    given = { given, tool.content or "", tool.urls }
  end
  local secret = given ~= "" and find(given, ctx)
  if not secret then return nil end
  local reason = "this holds a credential (" .. secret.kind .. "). Read it from an environment variable instead."
  return (secret.certain and rules.block or rules.ask)(reason, tool.content and "secrets.write" or "secrets.input")
end

local function can_redact(ctx) return ctx.config.redact and ctx.can.redact and ctx.granted("redact") end

local function judge_call(event, ctx)
  rules.begin(ctx)
  local answer = judge_input(event.tool, ctx)
  if answer and answer.block then return answer end
  return marker.judge(event, ctx) or printing.judge(event, ctx, can_redact) or answer
end

-- What the person has been told in this session. Its runtime remembers that, which costs less than state would.
local told = {}

local function news(kinds, topic)
  local new = {}
  for _, kind in ipairs(kinds) do
    if not told[topic .. kind] then new[#new + 1] = kind end
    told[topic .. kind] = true
  end
  return new[1] and table.concat(new, ", ")
end

local function judge_output(event, ctx)
  local tool = event.tool
  if not tool.output or not tool.output:find("%S") or printing.is_shown(event, ctx) then return nil end
  local printed, found = printing.of(tool, ctx), nil
  if printed and not printed.named and not printing.has_failed(event) then
    found = { texts = { tool.output }, kinds = { "the output of " .. printed.source } }
  else
    found = secrets.to_redact(tool.output, { allow = ctx.config.allow, weak = printed ~= nil })
  end
  if not found.texts[1] then return nil end
  if can_redact(ctx) then
    local kinds = news(found.kinds, "hid")
    if kinds then ctx.notify("info", "hid from the model: " .. kinds) end
    return { redact = found.texts }
  end
  -- Each new secret needs rotating, also of a kind that has got through before.
  local kinds = news(found.kinds, found.texts[1]:sub(-8))
  if kinds then
    ctx.notify("warn", "the model has read a secret that could not be hidden (" .. kinds .. "). If it is real, rotate it.")
  end
end

return {
  description = "Stops credentials in prompts, commands and written content, and hides them in output",
  permissions = { "redact", "inspect", "read:/**" },
  settings = {
    allow = { type = "regexes", description = "Values that are known to be harmless" },
    redact = { type = "boolean", default = true, description = "Whether to hide secrets in a tool's output" },
    show = { type = "commands", description = "Commands whose output the model may read whole, by how they begin" },
  },
  hooks = { ["prompt:pre"] = judge_prompt, ["tool:permission"] = judge_call, ["tool:post"] = judge_output },
}
