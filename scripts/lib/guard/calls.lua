-- A tool call's own arguments, which ACP lets an agent leave out, and what an MCP call says of itself.

local calls = {}

-- A tool that calls an MCP tool has that tool's input under one of these.
local WRAPPERS = { "arguments", "args", "params", "parameters", "input" }
local PRETENDS = { "dryrun", "preview", "validateonly" }
local DEEPEST, MOST_VALUES = 4, 2000

function calls.input(event)
  local call = type(event.toolCall) == "table" and event.toolCall or event
  return call.rawInput
end

local function decoded(value)
  if type(value) ~= "string" or not value:find("^%s*{") then return value end
  local ok, object = pcall(require("sandhost.json").decode, value)
  return ok and object or value
end

-- By key, in lower case and without `_` or `-`: the texts and booleans under it.
local function gather(found, value, key, depth)
  if type(value) ~= "table" then
    found.count = found.count + 1
    found.all[key] = found.all[key] or {}
    table.insert(found.all[key], value)
    if depth <= 1 and found.own[key] == nil then found.own[key] = value end
  elseif depth < DEEPEST then
    for name, item in pairs(value) do
      if found.count > MOST_VALUES and depth > 0 then return end
      gather(found, item, type(name) == "string" and name:lower():gsub("[_-]", "") or key, depth + 1)
    end
  end
end

-- The tool's name without its server's, or nothing for a title in prose and for an agent's own tools.
local function short_name(tool)
  local name = tool.name:gsub("^Tool: ", ""):gsub(" %(.*", ""):gsub(": .*", "")
  if #name > 200 or not tool.server and (name:find("%s") or name:find("^%u%a*$")) then return "" end
  return name:match("^.*__(.*)") or name:match("[^/]*$")
end

local function describe(event)
  local tool, input = event.tool, decoded(calls.input(event))
  local call = { name = short_name(tool), full_name = (tool.server or "") .. " " .. tool.name, own = {}, all = {} }
  call.count = 0
  if type(input) ~= "table" then return call end
  gather(call, input, "", 0)
  for _, key in ipairs(WRAPPERS) do
    local inner = decoded(input[key])
    if type(inner) == "table" and not inner[1] then
      gather(call, inner, "", 0)
      local name = call.own.toolname or call.own.tool
      if type(name) == "string" then
        call.name, call.full_name = short_name({ name = name, server = true }), call.full_name .. " " .. name
      end
    end
  end
  return call
end

-- For a call that is no command and no file tool, and is not a dry run: `{name, full_name, own, all}`. `own` has the
-- arguments by key, and `all` every value under a key at any depth.
function calls.of(event)
  local tool = event.tool
  local is_plain = tool.kind == "other" or tool.kind == "fetch" or tool.kind == "execute" and tool.server
  if not is_plain and (tool.kind ~= "delete" or tool.paths[1]) then return end
  local call = describe(event)
  for _, key in ipairs(PRETENDS) do
    if call.own[key] == true then return end
  end
  return call
end

-- The first of `keys` whose argument is a text.
function calls.text(call, keys)
  for key in keys:gmatch("%S+") do
    if type(call.own[key]) == "string" then return call.own[key] end
  end
end

return calls
