-- Keeps credentials out of prompts, commands and written files.

local calls = require "lib.guard.calls"
local json = require "sandhost.json"
local re = require "sandhost.re"
local secrets = require "sandhost.secrets"

local PLACEHOLDER = [[(?i)example|x{6}|0{10}|your|dummy|fake|sample|placeholder|redacted|changeme|\.\.\.]]
-- Guessing by place is slow on a large file, and mostly wrong.
local LONGEST_GUESSED = 65536

local function is_harmless(secret, ctx)
  for _, pattern in ipairs(ctx.config.allow or {}) do
    if re.test(pattern, secret.text) then return true end
  end
  return re.test(PLACEHOLDER, secret.text:sub(1, 120))
end

local function looks_random(secret)
  local text = secret.text
  local shortest = secret.kind == "password in a URL" and 10 or 20
  return #text >= shortest and text:find("%d") and text:find("%l") and text:find("%u") and not text:find("[%s(){}<>$]")
end

-- The first certain credential, or else the first likely one.
local function find(text, ctx)
  local likely
  for _, secret in ipairs(secrets.find(text, #text <= LONGEST_GUESSED)) do
    if (secret.certain or looks_random(secret)) and not is_harmless(secret, ctx) then
      if secret.certain then return secret end
      likely = likely or secret
    end
  end
  return likely
end

return {
  description = "Stops credentials in prompts, commands and written content",
  settings = { allow = { type = "regexes", description = "Values that are known to be harmless" } },
  hooks = {
    ["prompt:pre"] = function(event, ctx)
      local secret = find(event.text, ctx)
      if secret and secret.certain then
        return {
          block = true,
          reason = "the prompt holds a credential (" .. secret.kind .. "). Take it out and send it again.",
        }
      end
    end,

    ["tool:permission"] = function(event, ctx)
      local tool = event.tool
      local texts = { tool.command or "", tool.content or "", table.concat(tool.urls, "\n") }
      if tool.kind == "other" or tool.kind == "fetch" then texts[4] = json.encode({ calls.input(event) }) end
      local secret = find(table.concat(texts, "\n"), ctx)
      if secret then
        local reason = "this holds a credential (" .. secret.kind .. "). Read it from an environment variable instead."
        return { [secret.certain and "block" or "ask"] = true, reason = reason }
      end
    end,
  },
}
