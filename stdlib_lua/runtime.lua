-- What the worker calls. `begin` and `feed` unpack data and run no script code; `advance` runs the script, and only
-- it runs under the memory cap.

local cbor, faults, env, context, host = ...

local create, resume, status = coroutine.create, coroutine.resume, coroutine.status
local next, rawget, type, collectgarbage = next, rawget, type, collectgarbage
local decode, decode_event, encode, halt, NULL = cbor.decode, cbor.decode_event, cbor.encode, faults.halt, cbor.NULL

-- The worker compiled this bytecode itself, from source text.
local script = assert(load(host.script, "", "b", env))
faults.set_script(script)
math.randomseed(host.seed)
-- Buffers are allocated without a last collection, so garbage must stay well under the cap.
collectgarbage("incremental", 150)

local policy
local calls = {}
-- Who calls and from where, which seldom changes within a session.
local packed_place, place

local function types_of(subject)
  local types = {}
  for key, value in next, subject do types[env.tostring(key)] = type(value) end
  return types
end

local entries = {}

function entries.describe()
  local hooks, description, permissions = policy.hooks, policy.description, policy.permissions
  local settings = policy.settings
  return {
    keys = types_of(policy),
    hooks = type(hooks) == "table" and types_of(hooks) or nil,
    description = type(description) == "string" and description or nil,
    permissions = type(permissions) == "table" and permissions or nil,
    settings = type(settings) == "table" and settings or nil,
  }
end

-- For a file that is data, such as a policy's tests.
function entries.data() return policy end

function entries.setup(call)
  if policy.setup then policy.setup(call.ctx) end
end

function entries.hook(call)
  local hook = policy.hooks[call.name]
  if not hook then halt("error", "the hook " .. call.name .. " is gone; a policy must always have the same hooks") end
  return (hook(call.event, call.ctx))
end

-- For hooks that take no answer: whatever came back, only the fact travels.
function entries.observe(call)
  return entries.hook(call) ~= nil or nil
end

function entries.command(call)
  local handler = context.commands[call.name]
  if not handler then halt("error", "the command is gone with its session; register it in setup") end
  return (handler(call.event, call.ctx))
end

local function run(call)
  if not policy then
    local returned = script()
    if type(returned) ~= "table" then halt("error", "the file must end with `return { ... }`") end
    policy = returned
  end
  local answer = entries[call.entry](call)
  answer = answer == nil and NULL or encode(answer, "the result", call.answer_bytes, host.depth + 2, halt)
  local state = rawget(call.ctx, "state")
  return answer, state ~= nil and encode(state, "ctx.state", host.state_bytes, host.depth, halt) or nil
end

local runtime = {}

function runtime.begin(id, entry, name, who, event, state, aborted, answer_bytes)
  if who ~= packed_place then
    packed_place, place = who, decode(who)
  end
  local signal = { aborted = aborted }
  local fields = {
    sessionId = place.sessionId,
    agent = place.agent,
    cwd = place.cwd,
    home = place.home,
    project = place.project,
    can = place.can,
    signal = signal,
  }
  local call = {
    thread = create(run),
    entry = entry,
    name = name,
    event = decode_event(event),
    state = state,
    ctx = context.new(fields),
    signal = signal,
    answer_bytes = answer_bytes,
    said = 0,
    input = false,
    problem = false,
  }
  call.input = call
  calls[id] = call
end

function runtime.feed(id, reply) calls[id].input = decode(reply) end

function runtime.advance(id)
  local call = calls[id]
  context.enter(call)
  faults.reset()
  local ok, first, second = resume(call.thread, call.input)
  context.enter(nil)
  if not ok then
    call.problem = first
    return "failed", nil, nil
  elseif status(call.thread) == "dead" then
    calls[id] = nil
    return "done", first, second
  end
  return "ask", first, second
end

function runtime.explain(id)
  local call = calls[id]
  return faults.explain(call.thread, call.problem)
end

function runtime.drop(id) calls[id] = nil end

function runtime.collect() collectgarbage() end

return runtime
