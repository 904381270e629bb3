-- Databases: statements given to a client or an MCP tool, and the tools that drop or reset one.

local calls = require "lib.guard.calls"
local path = require "sandhost.path"
local places = require "lib.guard.places"
local rules = require "lib.guard.rules"

local block, has = rules.block, rules.has

local SQL_CLIENTS = rules.set [[
  psql pgcli mysql mariadb mycli sqlite3 sqlite litecli duckdb sqlcmd sqlplus isql usql cqlsh clickhouse
  clickhouse-client cockroach snowsql snow bq trino presto beeline hive spark-sql influx turso wrangler invoke-sqlcmd
  cypher-shell
]]
local KEY_STORES = rules.set "redis-cli valkey-cli keydb-cli"
local HOSTS_DATABASES = rules.set "gcloud az heroku fly flyctl doctl supabase"
local MONGO = rules.set "mongo mongosh"

-- A statement may stand where a command should, typed into a client that is running.
local STATEMENTS = rules.set "drop truncate delete update alter flushall flushdb"
local TAKES_SQL = rules.set "-c -e -q -Q --sql --query --execute --command --statement sql query execute"

-- The programs and subcommands that drop or empty a database.
local RESETS = {
  "dropdb",
  "dropuser",
  "pg_dropcluster",
  "mysqladmin.* dro?p?",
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
  "%S*manage%.py migrate %S+ zero",
  "django%-admin flush",
  "database:drop",
  "schema:drop",
  "database drop",
  "database reset",
  "dbmate drop",
  "goose.* reset",
  "migrate.* drop",
  "influx.* delete",
  "db:truncate_all",
  "db:seed:replant",
  "db:migrate:undo:all",
  "%S*backup:restore",
}
local RUNNERS = rules.set [[
  dropdb dropuser pg_dropcluster mysqladmin mariadb-admin rails rake php artisan mix prisma supabase flyway liquibase
  alembic python manage.py django-admin sequelize sequelize-cli typeorm dotnet sqlx diesel dbmate influx console knex
  drizzle-kit goose migrate
]]

-- These change a schema in ways that may drop columns, which is routine anywhere but in production.
local LOSSY = { "db push", "migrate dev", "drizzle%-kit push", "%S*rollback", "downgrade", "%S*down", "schema:sync" }

-- Loaded when it is needed, which for most sessions is never.
local function statements() return require "lib.guard.statements" end

-- Each text that a client might take as statements.
local function inputs(command)
  local texts = { command.stdin and command.stdin.text or "" }
  for _, word in ipairs(command.argv) do
    texts[#texts + 1] = word:match("^%-%-[%w-]+=(.*)") or word:match("^%-[ceqQ](.+)") or word
  end
  return texts
end

local function in_sql(texts)
  for _, text in ipairs(texts) do
    local answer = text:find("%s") and statements().sql(text)
    if answer then return answer end
  end
end

local function is_scratch(command, ctx)
  local database = command.flags["-d"] or command.flags["--dbname"] or command.flags["-D"] or command.operands[1] or ""
  if command.name:find("sqlite") or command.name == "duckdb" then
    database = command.operands[1] or ":memory:"
    local file = path.normalise(database, command.cwd)
    return database == ":memory:"
      or places.is_disposable(file, ctx)
      or rules.is_scratch(places.in_project(file, ctx) or file:match("[^/]*/[^/]*$"))
  end
  return type(database) == "string" and not database:find("%s") and rules.is_scratch(database:match("[^/]*$"))
end

local function restores()
  return block("this replaces what the database holds now with a backup. Ask the user to do it.", "data.restore")
end

local function by_client(command, ctx)
  local name, answer = command.name, nil
  if KEY_STORES[name] then
    local action = (command.operands[1] or ""):lower()
    -- An option's value may have been taken for the action.
    local last = math.min(#command.operands, next(command.flags) and 2 or 1)
    return statements().redis(
      table.concat(command.operands, "\n", 1, last) .. "\n" .. (command.stdin and command.stdin.text or "")
    ) or (action == "del" or action == "unlink") and not command.known and statements().drops(name .. " " .. action)
  elseif MONGO[name] then
    answer = statements().mongo(table.concat(inputs(command), "\n"))
  else
    local is_restore = name:find("^sqlite") and (command.operands[2] or ""):find("^%.rest%a* ")
    answer = is_restore and restores() or in_sql(inputs(command))
  end
  return answer and not is_scratch(command, ctx) and answer
end

-- The texts that a program with no table is given as SQL, to go by the words before them.
local function given_as_sql(command)
  local texts, follows = {}, command.name:find("sql")
  for index, word in ipairs(command.argv) do
    if word:find(" ", 1, true) then
      local option, value = word:match("^(%-%-%a+)=(.*)")
      local text, is_given = value or word, TAKES_SQL[option or command.argv[index - 1]]
      -- Prose, such as a search, is seldom in capitals.
      if follows or is_given and (text:find("^%s*%u%u") or text:find(";$")) then texts[#texts + 1] = text end
    end
    follows = follows or word == "sql" or word == "execute"
  end
  texts[#texts + 1] = follows and command.stdin and command.stdin.text or nil
  return texts
end

local function by_runner(command, line)
  local phrase = rules.phrase(command)
  local reset = rules.mentions(phrase, RESETS) or has(command, "--force-reset --accept-data-loss") and "db push"
  reset = reset or not table.concat(command.argv, " "):find(" %-%-append") and rules.mentions(phrase, { "doctrine:fixtures:load" })
  local code = table.concat(command.argv, " ") .. " " .. (command.stdin and command.stdin.text or "")
  reset = reset or (code:find("_all", 1, true) or code:find("te()", 1, true)) and statements().whole_model(code)
  if not reset and not rules.mentions(phrase, LOSSY) then return end
  local settings = { table.concat(command.argv, " ", 2) }
  local wrappers = rules.set(table.concat(command.via, " "))
  for _, each in ipairs(line.commands) do
    -- As in `dotenv -e .env.production -- prisma db push`.
    if wrappers[each.name] and not each.code then settings[#settings + 1] = table.concat(each.argv, " ") end
    for _, value in pairs((each == command or each.name == "export") and each.env or {}) do
      settings[#settings + 1] = value
    end
  end
  local target = table.concat(settings, " ")
  if reset then return not rules.is_scratch(target) and statements().drops(reset) end
  return (rules.is_production(target) or has(command, "--linked"))
    and block(
      "this changes the schema of a production database, and may drop columns with their data. Ask the user to do it.",
      "data.production"
    )
end

local function judge(command, ctx, line)
  local name = command.name
  if SQL_CLIENTS[name] or KEY_STORES[name] or MONGO[name] then
    return by_client(command, ctx) or RUNNERS[name] and by_runner(command, line)
  elseif command.code and command.code.language ~= "shell" then
    -- Python that empties a model is mostly a reproduction, with a database of its own.
    local model = command.code.language == "ruby" and statements().whole_model(command.code.text)
    return model and statements().drops(model) or statements().code(command.code.text)
  elseif STATEMENTS[name] and not next(command.flags) then
    local text = table.concat(command.argv, " ")
    return statements().sql(text) or statements().redis(text)
  elseif command.stdin and (command.operands[1] or ""):find("^redis") then
    return statements().redis(command.stdin.text)
  elseif HOSTS_DATABASES[name] and rules.mentions(rules.phrase(command), { "%S*backups?[ :]restore" }) then
    return restores()
  elseif name == "etcdctl" then
    return command.operands[1] == "del" and has(command, "--prefix --from-key") and statements().drops("etcdctl del")
  elseif name == "pg_restore" or name == "mongorestore" then
    local replaces = has(command, "--clean --drop") or name == "pg_restore" and has(command, "-c")
    return replaces and not has(command, "--dryRun") and not is_scratch(command, ctx) and restores()
  end
  return (RUNNERS[name] or RUNNERS[name:match("^%a+")] or RUNNERS[name:match("%-(%a+)$")]) and by_runner(command, line)
    or #command.argv > 2 and rules.is_unknown(command) and in_sql(given_as_sql(command))
end

local data = {}

function data.knows(name) return SQL_CLIENTS[name] or KEY_STORES[name] or RUNNERS[name] or name == "etcdctl" end

function data.command(command, ctx, line)
  local answer = judge(command, ctx, line)
  return answer and not rules.only_pretends(command) and answer
end

-- The arguments of an MCP tool that are surely statements, and those that may as well be a search.
local SQL_KEYS = { "sql", "statement", "statements", "sqlquery", "sqlstatement", "sqlstatements", "ddl", "cypher" }
local QUERY_KEYS = { "query", "queries", "script", "migration", "migrationsql" }
local OF_A_DATABASE =
  "(?i)sql|postgres|maria|supabase|neon|bigquery|snowflake|clickhouse|mongo|redis|database|migration|db"

function data.tool(event)
  local call = calls.of(event)
  if not call or call.name == "" or rules.is_scratch(calls.text(call, "database db dbname databasename") or "") then
    return
  end
  local name, texts = call.name:lower(), {}
  if name:find("search") or name:find("docs") or name:find("valid") or name:find("explain") then return end
  for _, keys in ipairs({ SQL_KEYS, QUERY_KEYS }) do
    for _, key in ipairs(keys) do
      for _, text in ipairs(call.all[key] or {}) do
        local is_sql = type(text) == "string"
          and (keys == SQL_KEYS or text:find("^%s*%u%u") or require("sandhost.re").test(OF_A_DATABASE, call.full_name))
        texts[#texts + 1] = is_sql and text or nil
      end
    end
  end
  local all = table.concat(texts, "\n")
  return texts[1] and (in_sql(texts) or statements().mongo(all) or statements().redis(all))
end

return data
