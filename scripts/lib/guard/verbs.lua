-- What the words of a subcommand, a tool's name or a URL say is done, whatever the tool.

local re = require "sandhost.re"
local rules = require "lib.guard.rules"

local DESTROYS = rules.set [[
  delete del destroy purge wipe erase terminate nuke teardown deprovision decommission expunge obliterate unpublish
  deletion deletefile flushall flushdb rb
]]
-- As often said of a package, a setting or a mouse. They count with a thing that is stored, or on a remote service.
local TAKES_AWAY = rules.set [[
  rm remove drop truncate prune clear reset flush empty forget revoke unregister deregister unsubscribe untag trash
  dedupe unset uninstall
]]
local STORED = rules.set [[
  database db sql table schema collection index indices bucket blob object kv stream topic queue consumer offset
  exchange vhost volume disk snapshot backup archive vault secret key certificate user account member team
  organization org tenant project namespace cluster instance server vm droplet machine deployment stack site domain
  zone record document repository branch release dataset data history event policy acl runner customer gateway
  subscription message email calendar chart
]]
-- Nothing is lost with these that cannot be had again.
local SLIGHT = rules.set [[
  cache config configuration plugin extension addon component alias completion hook env virtualenv venv toolchain
  package dependency context profile auth session lock label tag reaction breakpoint bookmark tab window cookie
  localstorage sessionstorage pod container image box emulator simulator avd mcp cell line symbol selection todo draft
  watch pending
]]
-- On a platform, an image or a container may well be the only one there is.
local SLIGHT_ON_A_PLATFORM = rules.set [[
  cache config configurations plugin plugins extension components alias auth context box tags labels
]]
-- These are a client's own as a rule, but a platform has them too.
local SETTINGS = rules.set "config configuration env context"
-- After one of these, a later word is a name or a text.
local TELLS = rules.set [[
  get list ls describe show view read cat grep rg find help man explain create add new generate gen make init cp copy
  wait cancel undo validate echo print
]]
local DOES = rules.set [[
  run exec install invoke call start stop restart set put update upgrade edit apply open close ask send tail publish
  serve status select use switch checkout enable disable pause resume inspect push pull submit output
]]
-- So it is after these, except that a platform may have a resource of that name.
local DOES_OR_NAMES =
  rules.set "test search query log logs build plan deploy import export docs restore check trigger template"
-- The next word is a name or a pattern, whatever it says.
local TAKES_TEXT = rules.set "--grep --filter --name --title --message --label --tag --query --pattern"
local DELETING_ENTRY = [[(?i)(?:"(?:@?[\w.]*action|op|operation)"\s*:\s*"|[{,]action=)delete\b]]
  .. [[|"delete(?:request)?"\s*:\s*\{]]
local MOST_SUBCOMMANDS = 5

local verbs = {}

local function is_verb(word) return DESTROYS[word] or TAKES_AWAY[word] end

local function is_among(kinds, word)
  return kinds[word] or kinds[word:gsub("s$", "")] or kinds[word:gsub("ies$", "y"):gsub("es$", "")]
end

-- The words of `deleteUser`, `delete-user` or `user:delete`, in lower case.
function verbs.words(name)
  local words = {}
  for word in name:sub(1, 200):gsub("(%l)(%u)", "%1 %2"):lower():gmatch("%a%w*") do
    words[#words + 1] = word
  end
  return words
end

local function names_one(kinds, names, last)
  for index = 1, math.min(last or #names, #names) do
    for _, word in ipairs(verbs.words(names[index])) do
      if is_among(kinds, word) then return true end
    end
  end
  return false
end

function verbs.names_a_store(names) return names_one(STORED, names) end

function verbs.is_slight(names) return names_one(SLIGHT, names) end

function verbs.only_tells(name)
  for _, word in ipairs(verbs.words(name)) do
    if TELLS[word] or word == "search" then return true end
    if is_verb(word) then return false end
  end
  return false
end

local function takes_something_slight(names, position, on_platform)
  local words = verbs.words(names[position])
  if on_platform then
    if #words == 1 then return SLIGHT_ON_A_PLATFORM[names[position - 1] or ""] end
    return SLIGHT_ON_A_PLATFORM[words[1]] or SLIGHT_ON_A_PLATFORM[words[#words]] and is_verb(words[#words - 1])
  end
  if #words > 1 then return verbs.is_slight({ names[position] }) and not verbs.names_a_store({ words[#words] }) end
  -- A verb that comes first has its object after it.
  return names_one(SLIGHT, names, math.max(position, 2)) and not rules.is_production(names[position + 1] or "")
end

-- As in `config:unset API_KEY` or `context delete acme prod`: the line names a variable or production.
function verbs.removes_hosted_settings(command, names, on_platform)
  local verb
  for index = 1, math.min(#names, 3) do
    for _, word in ipairs(verbs.words(names[index])) do
      if TELLS[word] or DOES[word] then return false end
      verb = verb or is_verb(word) and index
    end
    if verb then break end
  end
  if not verb or not names_one(SETTINGS, names, verb) then return false end
  for index = 2, math.min(#command.argv, 40) do
    local word = command.argv[index]
    if rules.is_production(word) or on_platform and word:find("^%u[%u%d_]+$") then return true end
  end
  return false
end

-- Whether a request's JSON, or its shorthand, has an entry such as `"Action": "DELETE"` or `"DeleteRequest": {`.
function verbs.is_deleting_batch(text)
  return text:find("[Dd][Ee][Ll]") and re.test(DELETING_ENTRY, text)
end

-- The operands from `first` to `last` that may be subcommands.
function verbs.subcommands(command, first, last)
  local is_value, names, final = {}, {}, command.operands[#command.operands]
  for index = 3, math.min(#command.argv, 40) do
    local before, word = command.argv[index - 1], command.argv[index]
    -- A subcommand after an option has operands of its own, or else destroys the whole project.
    local is_last = word == final and command.flags[before] == true and word ~= "destroy"
    is_last = is_last and (index == #command.argv or word:find("%A"))
    if TAKES_TEXT[before] or is_last then is_value[word] = true end
  end
  for index = first, math.min(last, #command.operands) do
    local operand = command.operands[index]
    if operand:find("^%a[%w_:-]*$") and not is_value[operand] then names[#names + 1] = operand end
    if #names == MOST_SUBCOMMANDS then break end
  end
  return names
end

-- Reads subcommands such as {"stream", "purge", "ORDERS"}. If one takes something away that is not slight, returns
-- its position, and whether its verb can only mean to destroy.
function verbs.find(names, on_platform)
  local is_doing = false
  for index, name in ipairs(names) do
    local words = verbs.words(name)
    for _, word in ipairs(words) do
      if is_verb(word) then
        if is_doing and not (on_platform and #words == 1) then return end
        if takes_something_slight(names, index, on_platform) then return end
        return index, DESTROYS[word] or word == "empty" and words[#words] == "trash"
      end
      if TELLS[word] and (word == words[1] or not on_platform) then return end
    end
    if DOES[words[1]] then return end
    is_doing = is_doing or #words == 1 and DOES_OR_NAMES[words[1]]
  end
end

return verbs
