-- The uses of a `.env` file that show none of its values: loading it for a program, and listing or counting its names.

local path = require "sandhost.path"
local re = require "sandhost.re"
local rules = require "lib.guard.rules"

local SOURCES = rules.set "source ."
local SETTERS = rules.set "set export"
local LISTS_VARIABLES = rules.set "env printenv declare typeset"
local PRINTERS = rules.set "echo printf print cat"
-- These print part of their input, and send it nowhere else.
local FILTERS = rules.set "cat grep egrep rg cut head tail tr sort uniq xargs echo"
local NAMES_ONLY = {
  cut = [[^cut (?:-s )?(?:-d ?= -f ?1|-f ?1 -d ?=)(?: [^-]\S*)*$]],
  awk = [[^awk -F ?= (?:!?/[^/]*/ ?)?\{ ?print \$1 ?\}(?: [^-=\s]+)*$]],
  sed = [[^sed (?:-[Ee] )?s/=\.\*\$?/[^&\\/]*/g?(?: [^-]\S*)*$]],
  grep = [[^grep (?:-[oEP]+ )+\^(?:\[(?:\^#?=#?|[\w-]+)\][*+]?)+=?(?: [^-]\S*)*$]],
}
-- A script of sed's that only deletes or substitutes.
local PLAIN_SED = [[^(?:(?:/[^/]*/d|s/[^/]*/[^/]*/[gp]?) ?;? ?)+$]]

local function is_redirected(command)
  for _, redirect in ipairs(command.redirects) do
    if redirect.op ~= "<" and redirect.target ~= "/dev/null" then return true end
  end
  return false
end

local function is_filter(command)
  local is_plain_sed = command.name == "sed" and re.test(PLAIN_SED, command.operands[1] or "")
  return (FILTERS[command.name] or is_plain_sed) and not is_redirected(command) and not rules.has(command, "-o --pre")
end

-- All of the file in one variable is on its way elsewhere.
local function is_loader(command)
  local picks_a_name = command.name == "grep"
    and not rules.has(command, "-v -e -A -B -C")
    and (command.operands[1] or ""):find("^^?[%a_][%w_]*=?$")
  return (command.captured == "variables" or command.captured and picks_a_name) and is_filter(command)
end

local function hides_values(command)
  local pattern, is_search = NAMES_ONLY[command.name], command.name:find("^e?grep$") or command.name == "rg"
  return command.name == "wc"
    or is_search and rules.has(command, "-c -q -l --count --quiet")
    or pattern and re.test(pattern, table.concat(command.argv, " "))
end

-- Whether the pipeline that starts at `first` loses the values before anything could show them.
local function drops_values(commands, first)
  for index = first, #commands do
    local command = commands[index]
    if index > first and not (command.pipeline and command.pipeline == commands[first].pipeline) then break end
    if hides_values(command) then return true end
    -- The others could join lines, or take the names away.
    if not (is_filter(command) and (command.name == "cat" or command.name:find("grep$"))) then break end
  end
  return false
end

local function may_show_variables(command)
  local name, last = command.name, command.argv[#command.argv]
  if PRINTERS[name] then return not command.known or command.stdin and not command.stdin.known end
  if command.code and command.code.language ~= "shell" then return not command.code.known end
  if SETTERS[name] then return (command.argv[2] or "-p") == "-p" end
  local runs_a_program = name == "env" and command.operands[1] and not last:find("[=…]")
  return LISTS_VARIABLES[name] and not runs_a_program or name == "…" and (LISTS_VARIABLES[last] or PRINTERS[last])
end

-- Whether the line runs a program, and nothing that would show the variables which it loads for that program.
local function only_uses_variables(commands)
  local runs = false
  for _, command in ipairs(commands) do
    if command.captured then
      if command.stdin and not is_filter(command) then return false end
    elseif may_show_variables(command) then
      return false
    else
      runs = runs or not (SOURCES[command.name] or SETTERS[command.name] or PRINTERS[command.name])
    end
  end
  return runs
end

-- Marks each such file of the line as `is_unshown`.
return function(commands)
  local only_uses
  for index, command in ipairs(commands) do
    for _, file in ipairs(command.files) do
      local is_read = file.access == "read"
      local loads = SOURCES[command.name] and file.access == "use" or is_read and is_loader(command)
      if (loads or is_read) and file.path:find(".env", 1, true) and path.glob(".env*", file.path) then
        if loads and only_uses == nil then only_uses = only_uses_variables(commands) end
        file.is_unshown = loads and only_uses or is_read and drops_values(commands, index)
      end
    end
  end
end
