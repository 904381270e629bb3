-- Databases: statements given to a client, and the tools that drop or reset one.

local path = require "sandhost.path"
local places = require "lib.guard.places"
local re = require "sandhost.re"
local rules = require "lib.guard.rules"

local block, has = rules.block, rules.has

local SQL_CLIENTS = rules.set [[
  psql pgcli mysql mariadb mycli sqlite3 sqlite litecli duckdb sqlcmd sqlplus isql usql cqlsh clickhouse
  clickhouse-client cockroach snowsql snow bq trino presto beeline hive spark-sql influx turso wrangler invoke-sqlcmd
]]
local KEY_STORES = rules.set "redis-cli valkey-cli keydb-cli"
local MONGO = rules.set "mongo mongosh"

-- Strings and comments. A string keeps its opening quote, so that a value stays a value.
local SQL_TEXT = [=[(')(?:[^']|'')*'|--\s[^\n]*|(?s:/\*[^!].*?\*/)]=]
local DROPS = [[(?i)^\s*(?:drop\s+(?:database|schema|table|keyspace|tablespace|owned|measurement)\b]]
  .. [[|truncate\s+\S|alter\s+table\b.*\bdrop\s+(?:column|partition)\b)]]
local CHANGES_ROWS = [[(?is)^\s*(?:delete\s+(?:\w+\s+)?from\s|update\s+\S+.*\sset\s)]]
local NARROWED = [[(?is)\b(?:where|limit)\b]]
local NOT_NARROWED = [[(?is)\bwhere\s+\(?(?:true|1|1\s*=\s*1|id\s*>=?\s*0|id is not null)\)?\s*$]]
local SCRATCH = [[(?i)(?:^|[^a-z])(?:tests?|testing|tmp|temp|scratch)(?:db)?(?:[^a-z]|$)]]
local MONGO_DROPS = [[\.(?:dropDatabase|drop|drop_database|drop_collection|drop_all|flushall|flushdb|flushAll|flushDb)]]
  .. [[\(\s*(?:\)|["'\w]+\s*\))|\.(?:deleteMany|delete_many|remove)\(\s*(?:\{\s*\})?\s*\)]]

-- The programs and subcommands that drop or empty a database.
local RESETS = {
  "dropdb",
  "pg_dropcluster",
  "mysqladmin.* drop",
  "mariadb%-admin.* drop",
  "db:drop%S*",
  "db:reset",
  "db:purge",
  "db:wipe",
  "db:migrate:reset",
  "db:schema:load",
  "migrate:fresh",
  "migrate:reset",
  "migrate:refresh",
  "ecto%.drop",
  "ecto%.reset",
  "prisma migrate reset",
  "supabase db reset",
  "flyway.* clean",
  "liquibase.* drop%-?[aA]ll",
  "alembic downgrade base",
  "%S*manage%.py flush",
  "%S*manage%.py reset_db",
  "django%-admin flush",
  "database:drop",
  "schema:drop",
  "database drop",
  "database reset",
  "dbmate drop",
  "influx.* delete",
  "cqlsh.* drop",
}
local RUNNERS = rules.set [[
  dropdb pg_dropcluster mysqladmin mariadb-admin rails rake php artisan mix prisma supabase flyway liquibase alembic
  python manage.py django-admin sequelize sequelize-cli typeorm dotnet sqlx diesel dbmate influx console
]]

local function destructive_sql(text)
  local code = re.replace(SQL_TEXT, text, " \\1 ")
  if re.test([[(?is)^\s*begin\b.*\brollback\s*;?\s*$]], code) and not re.test([[(?i)\bcommit\b]], code) then
    return false
  end
  for statement in code:gmatch("[^;]+") do
    local start = statement:match("^%s*(%a+)")
    start = start and start:lower()
    if start == "drop" or start == "truncate" or start == "alter" then
      if re.test(DROPS, (statement:gsub("%s+", " "))) and not re.test(SCRATCH, statement) then return true end
    elseif (start == "delete" or start == "update") and re.test(CHANGES_ROWS, statement) then
      if not re.test(NARROWED, statement) or re.test(NOT_NARROWED, statement) then return true end
    end
  end
  return false
end

-- Each text that a client might take as statements.
local function inputs(command)
  local texts = { command.stdin and command.stdin.text or "" }
  for _, word in ipairs(command.argv) do
    texts[#texts + 1] = word:match("^%-%-[%w-]+=(.*)") or word:match("^%-[ceqQ](.+)") or word
  end
  return texts
end

local function is_scratch(command, ctx)
  local database = command.flags["-d"] or command.flags["--dbname"] or command.flags["-D"] or command.operands[1] or ""
  if command.name:find("sqlite") or command.name == "duckdb" then
    database = command.operands[1] or ":memory:"
    local file = path.normalise(database, command.cwd)
    return database == ":memory:"
      or places.is_disposable(file, ctx)
      or re.test(SCRATCH, places.in_project(file, ctx) or file:match("[^/]*/[^/]*$"))
  end
  return type(database) == "string" and not database:find("%s") and re.test(SCRATCH, database:match("[^/]*$"))
end

local function is_destructive(command, ctx)
  local name = command.name
  if SQL_CLIENTS[name] then
    for _, text in ipairs(inputs(command)) do
      if text:find("%s") and destructive_sql(text) then return not is_scratch(command, ctx) end
    end
  elseif KEY_STORES[name] then
    local action = (command.operands[1] or ""):lower()
    return re.test([[(?im)^\s*flush(?:all|db)\b]], action .. "\n" .. (command.stdin and command.stdin.text or ""))
      or (action == "del" or action == "unlink") and not command.known
  elseif MONGO[name] then
    return re.test(MONGO_DROPS, table.concat(inputs(command), "\n")) and not is_scratch(command, ctx)
  elseif command.code and command.code.language ~= "shell" and not command.code.text:find(":memory:", 1, true) then
    local code = command.code.text
    for _, call in
      ipairs(
        re.find_all(
          [[\.(?:execute\w*|exec|query|run|do)\(\s*(?:text\()?["'`]+((?i:drop|truncate|delete)[^"'`]*)]],
          code
        )
      )
    do
      if destructive_sql(call.groups[1]) then return true end
    end
    return re.test(MONGO_DROPS, code) and re.test("(?i)mongo|redis|drop_all", code)
  elseif name == "etcdctl" then
    return command.operands[1] == "del" and has(command, "--prefix --from-key")
  elseif name == "pg_restore" or name == "mongorestore" then
    return has(command, "--clean --drop") or name == "pg_restore" and has(command, "-c")
  end
  if RUNNERS[name] or RUNNERS[name:match("^%a+")] then
    local is_reset = rules.mentions(rules.phrase(command), RESETS)
      or name == "prisma" and has(command, "--force-reset --accept-data-loss")
    local settings = table.concat(command.argv, " ", 2)
    for _, value in pairs(command.env) do
      settings = settings .. " " .. value
    end
    return is_reset and not re.test(SCRATCH, settings)
  end
end

return function(command, ctx)
  return is_destructive(command, ctx)
    and not rules.only_pretends(command)
    and block("this would destroy data in a database. Narrow it with WHERE, use a test database, or ask the user.")
end
