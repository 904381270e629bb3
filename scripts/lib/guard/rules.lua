-- What the guards' rules share.

local rules = {}

function rules.set(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end

-- By rule, for the call that is being judged: whether the person has lifted it.
local lifted, allowed

function rules.begin(ctx)
  lifted, allowed = {}, ctx.allowed
end

function rules.is_lifted(rule)
  local known = lifted
  if not (known and rule) then return nil end
  if known[rule] == nil then known[rule] = allowed(rule) end
  return known[rule]
end

-- Each gives nothing for a rule that is lifted, so that the rest of the call is judged.
function rules.block(reason, rule)
  return not rules.is_lifted(rule) and { block = true, reason = reason, rule = rule } or nil
end

function rules.ask(reason, rule)
  return not rules.is_lifted(rule) and { ask = true, reason = reason, rule = rule } or nil
end

function rules.cannot_see(why, where)
  return rules.ask((where or "") .. "what this would lose cannot be told: " .. why .. ". Ask the user.", "files.unseen")
end

function rules.has(command, flags)
  if not next(command.flags) then return false end
  for flag in flags:gmatch("%S+") do
    local value = command.flags[flag]
    if value and value ~= "false" and value ~= "none" and value ~= "0" then return true end
  end
  return false
end

function rules.only_pretends(command)
  return rules.has(command, "--help -help --dry-run --dryrun --what-if -whatif --generate-cli-skeleton")
    or command.argv[#command.argv] == "--version"
    or command.operands[1] == "help"
    or command.name == "aws" and command.operands[#command.operands] == "help"
end

-- The name and the operands, each between spaces, to match subcommands against.
function rules.phrase(command) return " " .. command.name .. " " .. table.concat(command.operands, " ") .. " " end

-- The first of `patterns` (Lua patterns, each of whole words) that occurs in `phrase`.
function rules.mentions(phrase, patterns)
  for _, pattern in ipairs(patterns) do
    local found = phrase:match(" (" .. pattern .. ") ")
    if found then return found end
  end
end

-- Whether the library has no table for the program, and so does not know what it does with its operands.
function rules.is_unknown(command) return command.files[1] ~= nil and command.files[1].access == "use" end

local function has_word(text, words)
  for word in text:sub(1, 1000):lower():gmatch("%a+") do
    if words[word] then return true end
  end
  return false
end

local SCRATCH = rules.set "test tests testing testdb tmp tmpdb temp tempdb scratch scratchdb"
local PRODUCTION = rules.set "prod production prd proddb"

function rules.is_scratch(name) return has_word(name, SCRATCH) and not has_word(name, PRODUCTION) end

function rules.is_production(name) return has_word(name, PRODUCTION) end

-- A text from the call, short enough for a reason.
function rules.brief(text)
  local cut = utf8.len(text) and utf8.offset(text, 81)
  return ((cut and cut <= #text and text:sub(1, cut - 1) .. "…" or text):gsub("%s+", " "))
end

-- A path as an entry of a setting.
function rules.pattern_for(file, ctx)
  for _, start in ipairs({ { ctx.project.root, "." }, { ctx.home, "~" } }) do
    if start[1] and file:find(start[1] .. "/", 1, true) == 1 then return start[2] .. file:sub(#start[1] + 1) end
  end
  return file
end

return rules
