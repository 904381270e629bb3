-- Refuses to write the marker of a redaction where the secret that it stands for belongs.

local rules = require "lib.guard.rules"
local secrets = require "sandhost.secrets"
local shell = require "sandhost.shell"

local MARKER = "[REDACTED by sandhost]"
local REASON = MARKER
  .. " stands for a secret that was hidden from you, and writing it would destroy the real value."
  .. " Edit around that text, or ask the user to make the change."
local MOST_FILES = 8
-- Given the marker, these only look for it or speak of it.
local MENTIONS = rules.set("grep egrep fgrep rg ag ack")
local MENTIONING_SUBCOMMANDS = { git = rules.set("commit log grep tag notes"), gh = rules.set("issue pr search release") }
local ONLY_PRINTS = rules.set("echo printf cat")
local WRITES = rules.set("write edit empty")

local marker = {}

local function holds(text) return text ~= nil and text:find(MARKER, 1, true) ~= nil end

local function only_quotes(text)
  return not holds((text:gsub("`%[REDACTED by sandhost%]`", "")))
end

-- Whether the marker is the file's subject: it names it already, or is prose, and has no secret to lose.
local function is_about_marker(file, text, ctx)
  local now = ctx.read(file)
  if not (now.ok or now.missing) or now.ok and secrets.to_redact(now.text).texts[1] then return false end
  return holds(now.text) or (file:find("%.md$") or file:find("%.rst$")) and only_quotes(text)
end

local function refusal(files, text, ctx)
  local may_pass = files[1] and #files <= MOST_FILES and ctx.granted("read:/**")
  for _, file in ipairs(may_pass and files or {}) do
    may_pass = may_pass and is_about_marker(file, text, ctx)
  end
  return not may_pass and rules.block(REASON, "secrets.marker") or nil
end

local function is_given(command)
  for _, value in pairs(command.env) do
    if holds(value) and command.name ~= "" then return true end
  end
  -- For sed and perl, its brackets may be escaped.
  return holds((table.concat(command.argv, " "):gsub("\\", ""))) or holds(command.stdin and command.stdin.text)
end

local function judge_line(event, ctx)
  local files, is_printed, is_used = {}, false, false
  for _, command in ipairs(shell.of(event, ctx).commands) do
    for _, file in ipairs(command.files) do
      if WRITES[file.access] then files[#files + 1] = file.path end
    end
    local mentions = MENTIONS[command.name] or (MENTIONING_SUBCOMMANDS[command.name] or {})[command.operands[1]]
    if not mentions and is_given(command) then
      is_printed, is_used = true, is_used or not ONLY_PRINTS[command.name]
    elseif MENTIONS[command.name] then
      -- A search prints its input, and what it is to put in place of a match.
      local replacement = command.name == "rg" and (command.flags["-r"] or command.flags["--replace"])
      is_printed = is_printed or holds(command.stdin and command.stdin.text) or holds(tostring(replacement))
    end
  end
  return (is_used or is_printed and files[1]) and refusal(files, event.tool.command, ctx) or nil
end

function marker.judge(event, ctx)
  local tool = event.tool
  if holds(tool.content) then return refusal(tool.paths, tool.content, ctx) end
  -- Quotes and backslashes may break up the marker in a line.
  return tool.command and tool.command:find("REDACTED", 1, true) and judge_line(event, ctx) or nil
end

return marker
