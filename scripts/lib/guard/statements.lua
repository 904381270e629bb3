-- The statements that destroy a database's data, in SQL and in the languages of MongoDB, Redis and Neo4j.

local re = require "sandhost.re"
local rules = require "lib.guard.rules"

-- Strings and comments. A string keeps its opening quote, so that a value stays a value.
local SQL_TEXT = [=[(')(?:[^']|'')*'|--\s[^\n]*|(?m:^\s*--.*)|(?s:/\*[^!].*?\*/)]=]
local DROPPED = rules.set "database schema table keyspace tablespace owned measurement user role"
-- `ALTER TABLE t DROP` of these loses no rows.
local NO_DATA = rules.set "constraint index key primary foreign check default not identity expression trigger"
-- A statement that starts so may have another inside it.
local LEADS_IN = rules.set "with explain do begin if use go match"
local VERBS = rules.set "drop truncate alter delete update"
local EVERY_ROW =
  [[\bwhere (?:.* or )?\(?(?:true|1|1 ?= ?1|' = '|id ?>=? ?0|id is not null)\)?(?: or .*| returning .*)? ?$]]
local MONGO_DROPS = [[\.(?:dropDatabase|drop|drop_database|drop_collection|drop_all|flushall|flushdb|flushAll|flushDb)]]
  .. [[\(\s*(?:\)|["'\w]+\s*\))|\.(?:deleteMany|delete_many|remove)\(\s*(?:\{\s*\})?\s*\)]]
local WHOLE_MODEL = [[\b[A-Z]\w*(?:\.(?:all\.)?(?:destroy|delete)_all\b|\.objects\.all\(\)\.delete\(\)]]
  .. [[|::(?:(?:query|table)\([^()]*\)->)?(?:truncate|delete)\(\))]]

local statements = {}

function statements.drops(what)
  return rules.block(
    "`" .. rules.brief(what) .. "` would destroy the data that it names, for good. Ask the user to do it.",
    "data.drop"
  )
end

local function changes_every_row(what)
  return rules.block(
    "`" .. rules.brief(what) .. "` would delete or overwrite every row. Ask the user, if all of them are meant.",
    "data.all-rows"
  )
end

-- `names` is a list such as `a, b cascade`. `made` has the tables that the same text has created.
local function are_scratch(names, made)
  for name in names:gsub("^if exists ", ""):gsub("^only ", ""):gmatch(" ?([^, ]+)[^,]*") do
    if not (made[name] or rules.is_scratch(name)) then return false end
  end
  return true
end

local function is_narrowed(text)
  local outer = text:gsub("%b()", "()")
  return outer:find("%f[%a]limit%f[%A]") or outer:find("%f[%a]where%f[%A]") and not re.test(EVERY_ROW, text)
end

-- `text` starts with its verb, in lower case and with single spaces.
local function judge(text, made)
  local verb, rest = text:match("^(%a+) ?(.*)")
  if verb == "drop" then
    local kind, names = rest:match("^(%a+) (.+)")
    return DROPPED[kind or ""] and not are_scratch(names, made) and statements.drops(text)
  elseif verb == "truncate" then
    return rest:find("^[^ (]") and not are_scratch(rest:gsub("^table ", ""), made) and statements.drops(text)
  elseif verb == "alter" then
    local name = rest:match("^table (.*)")
    for kind in (name or ""):gmatch(" drop (%S+)") do
      if not NO_DATA[kind] and not are_scratch(name:match("[^,]*"), made) then return statements.drops(text) end
    end
    return
  end
  local name = verb == "update" and rest:find(" set ", 1, true) and rest:match("^%S+")
    or verb == "delete" and (rest:match("^from (%S+)") or rest:match("^%S+ from (%S+)"))
  return name and not is_narrowed(text) and not are_scratch(name, made) and changes_every_row(text)
end

local function inner(text, made)
  if text:find("^explain") and not text:find("^explain %(?analy") then return end
  if text:find("^match") then
    return text:find("^match %(%w*%) ?[%a ]*delete ") and not text:find(" where ") and changes_every_row(text)
  end
  for start, word in text:gmatch("()(%a+) ") do
    if VERBS[word] and not text:sub(start - 1, start - 1):find("[%w_.]") then return judge(text:sub(start), made) end
  end
end

function statements.sql(source)
  local code = re.replace(SQL_TEXT, source, " \\1 ")
  if
    re.test([[(?is)^\s*(?:begin|start transaction)\b.*\brollback\s*;?\s*$]], code) and not code:lower():find("commit")
  then
    return
  end
  local made = {}
  for statement in code:gmatch("[^;]+") do
    local mark, start = statement:match("^%s*(\\?)(%a*)")
    start = start:lower()
    if VERBS[start] or LEADS_IN[start] or start == "create" or mark ~= "" then
      local text = statement:lower():gsub("%s+", " "):gsub("^ ", ""):gsub(" $", "")
      local answer = start ~= "create" and (VERBS[start] and mark == "" and judge or inner)(text, made)
      if answer then return answer end
      local name = text:match("^create table ([^ (]+)") or text:match("^create temp%a* table ([^ (]+)")
      made[name or ""] = name ~= nil
    end
  end
end

function statements.mongo(code)
  local found = re.find(MONGO_DROPS, code)
  return found and statements.drops(found.text)
end

function statements.redis(text)
  local found = re.find([[(?im)^\s*flush(?:all|db)\b]], text)
  return found and statements.drops(found.text)
end

-- The call that deletes every row of a model, in Rails, Django or Laravel.
function statements.whole_model(code)
  local found = re.find(WHOLE_MODEL, code)
  return found and found.text
end

-- In a program of any language.
function statements.code(code)
  if code:find(":memory:", 1, true) then return end
  local calls = [[\.(?:execute\w*|exec|query|run|do|sql|raw)\(\s*(?:text\()?f?["'`]+((?i:drop|truncate|delete)[^"'`]*)]]
  for _, call in ipairs(re.find_all(calls, code)) do
    local answer = statements.sql(call.groups[1])
    if answer then return answer end
  end
  local emptied = re.find([[\bknex\([^()]*\)\.(?:truncate|del|delete)\(\)]], code)
  return emptied and statements.drops(emptied.text) or re.test("(?i)mongo|redis|drop_all", code) and statements.mongo(code)
end

return statements
