-- Requests that delete something on another machine.

local calls = require "lib.guard.calls"
local re = require "sandhost.re"
local rules = require "lib.guard.rules"
local url = require "sandhost.url"
local verbs = require "lib.guard.verbs"

local block, ask, has = rules.block, rules.ask, rules.has

-- This machine, the usual names of a project's own containers, and the public services that only echo a request.
local HARMLESS_HOSTS = [[^(?:(?:.*\.)?localhost|127\.[\d.]+|0\.0\.0\.0|::1?|.*\.test]]
  .. [[|host\.(?:docker|containers)\.internal|app|web|api|backend|server|testserver]]
  .. [[|httpbin\.org|postman-echo\.com|jsonplaceholder\.typicode\.com|reqres\.in)$]]
-- Search engines and databases whose own protocol is HTTP.
local DATABASE_PORTS = { [9200] = true, [5984] = true, [7700] = true, [6333] = true, [8108] = true }
local GRAPHQL_DELETE = [[\bmutation\b[^{]{0,300}\{(?:\\n|\s)*(?:\w+\s*:\s*)?(\w*(?:[dD]elete|[dD]estroy|[pP]urge)\w*)]]
local METHOD_OPTIONS = rules.set "-X -m --request --method"
local TAKE_THE_METHOD_FIRST = rules.set "http https xh xhs curlie"
local LEAVE_THIS_MACHINE = rules.set "ssh kubectl oc gcloud heroku fly flyctl ansible"

local http = {}

local function parsed(text)
  local whole = text:gsub("^:", "localhost:"):gsub(":…", ""):gsub("…", "unknown"):gsub("^localhost:/", "localhost/")
  return url.parse(whole:find("^%a[%w+]*://") and whole or "http://" .. whole)
end

function http.is_remote(text)
  local address = parsed(text)
  return address ~= nil and not re.test(HARMLESS_HOSTS, address.host)
end

-- The field that a GraphQL text would delete with.
function http.mutation(text)
  local found = text:find("mutation", 1, true) and re.find(GRAPHQL_DELETE, text)
  return found and not verbs.is_slight(found.groups) and found.groups[1]
end

-- `request` has `method`, `body`, `is_signed` if it has credentials, and `is_elsewhere` if another machine sends it.
local function judge(target, request)
  local address = parsed(target)
  if not address then return end
  local last, is_delete = address.path:sub(-100):match("([^/]*)/*$"), request.method == "DELETE"
  local action = http.mutation(request.body) or request.method == "POST" and last or ""
  local is_batch = request.method ~= "GET" and not verbs.only_tells(last) and verbs.is_deleting_batch(request.body)
  if not (is_delete or is_batch or select(2, verbs.find({ action }))) then return end
  if is_delete and (last == "scroll" or verbs.is_slight({ last }) and not last:find("[^%a]")) then return end

  local shown = rules.brief(address.host .. address.path)
  if request.is_elsewhere or http.is_remote(target) then
    local is_known = not target:gsub("^%a+://", ""):find("^[^/]*…")
    return (is_delete and is_known and request.is_signed and block or ask)(
      "this deletes " .. (is_known and shown or "something") .. " on a server, for good. Ask the user to do it.",
      "cloud.http-delete"
    )
  end
  local names_one = (address.path:find("^/[^/]+/[^/]+/.") or address.path:find("/_doc")) and last ~= "documents"
  local is_whole = not (is_batch or is_delete and names_one)
  return DATABASE_PORTS[address.port]
    and is_whole
    and not rules.is_scratch(address.path)
    and block("this deletes the data of " .. shown .. ". Ask the user to do it.", "cloud.http-delete")
end

local function method_of(command)
  local first = (command.operands[1] or ""):upper()
  local method = command.flags["-X"] or command.flags["--request"] or command.flags["-method"]
  if TAKE_THE_METHOD_FIRST[command.name] and (first == "DELETE" or first == "POST") then method = first end
  for index, word in ipairs(command.argv) do
    local text = #word < 100 and word:upper() or ""
    if
      text == "DELETE" and METHOD_OPTIONS[command.argv[index - 1]]
      or text:find("METHOD=DELETE$")
      or text:find("^X%-HTTP%-METHOD[%a-]*: *DELETE")
      or text == "-XDELETE"
    then
      return "DELETE"
    end
  end
  if type(method) == "string" then return method:upper() end
  return has(command, "-d --data --data-raw --data-binary --json -F --form --post-data") and "POST" or "GET"
end

function http.is_delete(command) return method_of(command) == "DELETE" end

local function targets_of(command)
  local given = { table.unpack(command.operands, 1, math.min(#command.operands, 200)) }
  given[#given + 1] = command.flags["--url"] or command.flags["-uri"]
  local whole, bare = {}, {}
  for _, text in ipairs(given) do
    if type(text) == "string" and text:find("^https?://") then
      whole[#whole + 1] = text
    elseif
      type(text) == "string" and (text:find("^…") or text:find("^[%w.-]*[.:/][%w…]") and not text:find("^[./]"))
    then
      bare[#bare + 1] = text
    end
  end
  return whole[1] and whole or { bare[1] }
end

function http.command(command)
  local method = method_of(command)
  local body = table.concat(command.argv, " ") .. (command.stdin and command.stdin.text or "")
  if method == "GET" and not body:find("mutation", 1, true) or has(command, "--unix-socket --offline") then return end
  local request = { method = method, body = body, is_signed = body:find("[Aa]uthorization") or has(command, "-u") }
  for _, name in ipairs(command.via) do
    request.is_elsewhere = request.is_elsewhere or command.remote and LEAVE_THIS_MACHINE[name]
  end
  for _, target in ipairs(targets_of(command)) do
    local answer = judge(target, request)
    if answer then return answer end
  end
end

-- Also returns whether the call is a request at all.
function http.call(call)
  local target = calls.text(call, "url uri endpoint")
  if not target or not target:find("^https?://") then return nil, false end
  local named = call.name:lower():match("delete$") or call.name:lower():match("post$")
  local method = calls.text(call, "method httpmethod verb") or named
  local body = calls.text(call, "body data query") or ""
  return judge(target, { method = (method or "GET"):upper(), body = body }), method ~= nil
end

return http
