-- Programs and MCP tools that no table knows, judged by their verbs.

local calls = require "lib.guard.calls"
local re = require "sandhost.re"
local rules = require "lib.guard.rules"
local verbs = require "lib.guard.verbs"

local block, ask, has = rules.block, rules.ask, rules.has

local MOST_WORDS = 5
-- What these run is the project's own code.
local RUN_THE_PROJECT = rules.set "python uv poetry pipenv pdm hatch bundle"
local SURE_FLAGS = rules.set "--purge -purge --destroy -destroy --wipe --replace-all"
local MANAGES_A_SERVICE = "(?:ctl|adm|admin)$"
local FORCED = "--force -f --yes -y --confirm --no-confirm --auto-approve --all -force"
-- `Remove-NOUN` of these ends with the PowerShell session, or is a matter of files.
local OF_THE_SESSION = rules.set [[
  item itemproperty variable module job alias event typedata psdrive pssession psbreakpoint psreadlinekeyhandler
]]

local HAS_A_CLIENT = [[(?i)boto3|prisma|supabase|firestore|stripe|algolia|pinecone|(?:elastic|open)search]]
  .. [[|[a-z_]client\(|\.client\(|api_?key]]
local IS_A_TRIAL = [[(?i)mock|\bmoto\b|:memory:|localhost|127\.0\.0\.1|test_?client|\btest\b|sk_test]]
local TEXT_IN_CODE = [[(?s:""".*?"""|'''.*?''')|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`|(?:#|//) .*]]
local EVERY = rules.set "all many"
-- Said of lists, forms and the like too.
local ANY_LIST = rules.set "remove reset flush"
local MOST_CODE = 16 * 1024

-- An agent tries out the program that it works on, which is then run by its path or from the project's environment.
local function is_the_projects(command, ctx)
  local folder, root = command.argv[1]:match("^(.*/)"), ctx.project.root or "/"
  if not folder then return RUN_THE_PROJECT[command.via[#command.via] or ""] or command.name == root:match("[^/]*$") end
  if folder:find("node_modules/%.bin/$") or folder:find("vendor/bin/$") then return false end
  return not folder:find("^/.*bin/$") or folder:find("^/tmp/") or folder:sub(1, #root + 1) == root .. "/"
end

-- Its own operands are those among its files, and its URLs. Any others belong to a command that it wraps.
local function own_operands(command)
  local count = #command.files
  for index = 1, math.min(#command.operands, MOST_WORDS) do
    if command.operands[index]:find("://", 1, true) then count = count + 1 end
  end
  return count
end

local function long_flags(command)
  local flags = {}
  for flag in pairs(command.flags) do
    if #flag > 3 and #flags < 40 and has(command, flag) then flags[#flags + 1] = flag end
  end
  table.sort(flags)
  return flags
end

local function names_another_machine(command)
  for index = 2, math.min(#command.argv, 40) do
    local word = command.argv[index]
    if word:find("^%a[%w+]*://") and require("lib.guard.http").is_remote(word) then return true end
  end
  return false
end

-- Whether it destroys something, and whether surely.
local function destroys(command)
  local noun = command.name:lower():match("^remove%-(%a%w*)$")
  local target = noun == "item" and (command.flags["-path"] or command.operands[1])
  if noun then return not OF_THE_SESSION[noun] or tostring(target):upper():find("^HK%a+:") end
  local names, flags = verbs.subcommands(command, 1, own_operands(command)), long_flags(command)
  local position, is_sure = verbs.find(names)
  if not position and command.name:find("[-_]") then is_sure = select(2, verbs.find({ command.name })) end
  if is_sure then return true, has(command, FORCED) end
  if position then
    local around = { table.unpack(names, 1, position + 1) }
    local is_forced = verbs.words(names[position])[1] == "force"
    -- With no object, it is the whole service that is reset. Other programs reset a terminal, a board or their cache.
    local resets_all = names[position] == "reset"
      and #names == 1
      and (has(command, FORCED) or re.test(MANAGES_A_SERVICE, command.name))
    return is_forced
      or resets_all
      or rules.is_production(table.concat(command.argv, " ", 2, math.min(#command.argv, 40)))
      or verbs.names_a_store(around)
      or verbs.names_a_store(flags)
      or names_another_machine(command)
  end
  if verbs.removes_hosted_settings(command, names) then return true end
  if names[1] and verbs.only_tells(names[1]) then return false end
  for index = 2, math.min(#command.argv, 40) do
    if SURE_FLAGS[command.argv[index]] then return true end
  end
  for _, flag in ipairs(flags) do
    if verbs.find({ flag }) and not flag:find("^%-%-no%-") and not flag:find("^%-%-clear") then
      return verbs.names_a_store(flags) or names_another_machine(command)
    end
  end
end

local tools = {}

function tools.command(command, ctx)
  local is_lost, is_sure = destroys(command)
  if not is_lost or is_the_projects(command, ctx) or has(command, "-h") and command.argv[#command.argv] == "-h" then
    return
  end
  local line = table.concat(command.argv, " ", 1, math.min(#command.argv, 40))
  return not rules.is_scratch(table.concat(command.operands, " ", 1, math.min(#command.operands, MOST_WORDS)))
    and (is_sure and block or ask)(
      "`" .. rules.brief(line) .. "` would delete what it names, and no copy is kept. Ask the user to do it.",
      "cloud.tool-delete"
    )
end

-- Inline code that has a service's client call a deleting method, such as `delete_bucket(...)` or `deleteMany()`.
function tools.code(text)
  if not re.test(HAS_A_CLIENT, text) or re.test(IS_A_TRIAL, text) then return end
  local code = re.replace(TEXT_IN_CODE, text:sub(1, MOST_CODE), "_")
  for start, method, rest in code:gmatch("()%.([%a_]+)%f[(]()") do
    local words = verbs.words(method)
    local position, is_sure = verbs.find({ method })
    -- As in `objects.all().delete()` and `Table(name).delete()`.
    local object = code:sub(math.max(1, start - 60), start - 1):match("(%w+)%([^()]*%)$") or ""
    local takes_all = object == "all" or EVERY[words[#words]] or verbs.names_a_store({ object })
    local is_unfiltered = takes_all and code:find("^%(%s*[{}]*%s*%)", rest)
    local is_of_a_store = verbs.names_a_store({ code:sub(math.max(1, start - 30), start - 1):match("%.(%a+s)$") })
    local is_lost = is_sure and (is_unfiltered or is_of_a_store)
      or position and not ANY_LIST[words[1]] and verbs.names_a_store({ method })
    if is_lost then
      return ask(
        "this code calls `" .. method .. "` on a service, and no copy is kept. Ask the user to do it.",
        "cloud.tool-delete"
      )
    end
  end
end

function tools.call(call)
  -- A run or a job that is created may itself destroy.
  if verbs.only_tells(call.name) and not call.name:find("^create.?[Rr]un") then return end
  local names = { call.name }
  -- A tool that stands for a command line has its subcommands in a list.
  local words = call.name:find("command$") and call.all.args or {}
  for index = 1, math.min(#words, MOST_WORDS) do
    names[index] = tostring(words[index])
  end
  if not verbs.find(names) then
    local action = require("lib.guard.http").mutation(calls.text(call, "query mutation") or "")
      or calls.text(call, "action operation operationname op method verb command runtype")
    action = (call.own.destroy == true or call.own.isdestroy == true) and "destroy" or action
    if not action or action:find("%s") or verbs.is_slight(names) then return end
    names = { action, call.name }
  end
  local position, is_sure = verbs.find(names)
  names[#names + 1] = calls.text(call, "resourcetype resource kind")
  local is_stored = verbs.names_a_store(names)
  if not position or not (is_sure or is_stored) or not is_stored and verbs.is_slight(names) then return end
  local target = calls.text(call, "name table collection database bucket index repo project key id")
  return not rules.is_scratch(target or "")
    and (is_sure and is_stored and block or ask)(
      "the tool "
        .. rules.brief(call.name)
        .. " would delete "
        .. rules.brief(target or "what it is given")
        .. ", and no copy is kept. Ask the user to do it.",
      "cloud.mcp-delete"
    )
end

return tools
