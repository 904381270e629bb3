-- What the rule groups of shell-guard share.

local rules = {}

function rules.set(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end

function rules.block(reason, rule) return { block = true, reason = reason, rule = rule } end

function rules.ask(reason, rule) return { ask = true, reason = reason, rule = rule } end

function rules.has(command, flags)
  for flag in flags:gmatch("%S+") do
    local value = command.flags[flag]
    if value and value ~= "false" and value ~= "none" then return true end
  end
  return false
end

function rules.only_pretends(command)
  return rules.has(command, "--help -help --version --dry-run --dryrun --what-if -whatif --generate-cli-skeleton")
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

function rules.deletions(paths)
  local files = {}
  for index, path in ipairs(paths) do
    files[index] = { path = path, access = "delete", known = true }
  end
  return files
end

return rules
