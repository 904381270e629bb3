-- `ctx`. It checks arguments so that errors point at the script's line; the host enforces permissions and limits.

local cbor, faults, env, host = ...

local error, next, rawset, select, setmetatable, type = error, next, rawset, select, setmetatable, type
local concat, sub, yield, isyieldable = table.concat, string.sub, coroutine.yield, coroutine.isyieldable
local decode, encode, behind, tostring = cbor.decode, cbor.encode, cbor.behind, env.tostring

local LEVELS = { debug = "debug", info = "info", warn = "warn", warning = "warn", error = "error" }

local context = { commands = {} }
local members = { logger = {} }
-- The call that is running. Every `ctx`, even one kept from an earlier call, acts for it.
local call

function context.enter(running) call = running end

local function expect(value, kind, what)
  if type(value) ~= kind then error(what .. " must be a " .. kind .. ", not " .. type(value), 3) end
end

local function pack(value, name)
  return encode(value, name, call.answer_bytes, host.depth, faults.halt)
end
context.pack = pack

-- The host cuts text at the limit. Stopping here as well keeps a flood from using up the call's CPU.
local function say(operation, level, text)
  local room = host.log_bytes - call.said
  if room < 0 then return end
  text = sub(text, 1, room + 1)
  call.said = call.said + (#text > host.least_line_bytes and #text or host.least_line_bytes)
  host.tell(operation, pack({ level, text }, operation))
end

local function ask(operation, request)
  if not isyieldable() then
    error("ctx." .. operation .. " cannot wait inside a callback of sort, gsub or the like", 3)
  end
  local reply = yield(operation, pack(request, operation))
  call.signal.aborted = reply.aborted
  if reply.error then error(reply.error, 3) end
  return reply.value
end

for _, level in next, { "debug", "info", "warn", "error" } do
  members.logger[level] = function(...)
    if call.said > host.log_bytes then return end
    local words = { ... }
    for index = 1, select("#", ...) do words[index] = tostring(words[index]) end
    say("log", level, concat(words, " "))
  end
end
env.print = members.logger.info

function members.notify(level, text)
  if not LEVELS[level] then error('ctx.notify takes a level ("info", "warn" or "error"), then the text', 2) end
  expect(text, "string", "ctx.notify: the text")
  say("notify", LEVELS[level], text)
end

function members.emit(text)
  expect(text, "string", "ctx.emit: the text")
  say("emit", "info", text)
end

-- A member for each call to the host, made when it is first used. A parameter is { name, type, label, optional }.
local function host_call(name, parameters)
  return function(...)
    local arguments = {}
    for index, parameter in next, parameters do
      local value, kind = select(index, ...), parameter[2] == "list" and "table" or parameter[2]
      if kind ~= "any" and (value ~= nil or not parameter[4]) then
        expect(value, kind, "ctx." .. name .. ": " .. parameter[3])
      end
      arguments[parameter[1]] = value
    end
    return (ask(name, arguments))
  end
end

-- A group, such as `shared`, has its calls by name.
local function host_member(name, signature)
  if signature[1] then return host_call(name, signature) end
  for key, parameters in next, signature do
    signature[key] = host_call(name .. "." .. key, parameters)
  end
  return signature
end

function members.raw()
  if call.raw == nil then call.raw = ask("raw", {}) end
  return call.raw
end

function members.registerCommand(spec, handler)
  expect(spec, "table", "ctx.registerCommand: the first argument")
  local verb = spec.verb
  expect(verb, "string", "ctx.registerCommand: the verb")
  expect(handler, "function", "ctx.registerCommand: the handler")
  context.commands[verb] = handler
  host.tell("command", pack(spec, "the command"), verb)
end

function members.granted(permission) return host.holds(permission) and true or false end

function members.now() return host.now() end

local READ_ONLY = {
  __metatable = false,
  __index = function(proxy, key) return behind[proxy][key] end,
  __len = function(proxy) return #behind[proxy] end,
  __pairs = function(proxy) return env.next, proxy, nil end,
  __newindex = function() error("ctx.config is read-only", 2) end,
}

local function freeze(value)
  if type(value) ~= "table" then return value end
  for key, item in next, value do value[key] = freeze(item) end
  local proxy = setmetatable({}, READ_ONLY)
  behind[proxy] = value
  return proxy
end

-- State and config are unpacked on first use: most calls touch neither.
local CTX = {
  __metatable = false,
  __index = function(ctx, key)
    if key == "state" then
      -- The host has not read it, as the script's code does not name it.
      if not call.state then faults.halt("state", "") end
      rawset(ctx, key, decode(call.state))
      return ctx.state
    elseif (key == "config" or key == "hostFolders") and not members[key] then
      members[key] = freeze(decode(host[key]))
    elseif members[key] == nil then
      local signature = decode(host.calls)[key]
      if signature then members[key] = host_member(key, signature) end
    end
    return members[key]
  end,
}

function context.new(fields) return setmetatable(fields, CTX) end

return context
