-- What the worker calls. `begin` and `feed` unpack data and run no script code; `advance` runs the script, and only
-- it runs under the memory cap.

local cbor, faults, env, context, host = ...

local create, resume, yield = coroutine.create, coroutine.resume, coroutine.yield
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
-- A call that has finished, whose table and thread serve the next. Making them is much of a short call's cost.
local spare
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
  local settings, match = policy.settings, policy.match
  return {
    keys = types_of(policy),
    hooks = type(hooks) == "table" and types_of(hooks) or nil,
    description = type(description) == "string" and description or nil,
    permissions = type(permissions) == "table" and permissions or nil,
    settings = type(settings) == "table" and settings or nil,
    match = type(match) == "table" and match or nil,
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

-- A thread yields `false` and the results when its call is done, or else what it asks of the host.
local function serve(call)
  while true do yield(false, run(call)) end
end

local function new_call()
  -- Each field exists from the start, as the table must not grow when memory has run out.
  return {
    thread = create(serve),
    entry = false,
    name = false,
    event = false,
    state = false,
    ctx = false,
    signal = false,
    answer_bytes = 0,
    said = 0,
    input = false,
    problem = false,
  }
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
  local call = spare or new_call()
  call.entry, call.name, call.event, call.state = entry, name, decode_event(event), state
  call.ctx, call.signal, call.answer_bytes, call.said = context.new(fields), signal, answer_bytes, 0
  call.input, calls[id], spare = call, call, nil
end

function runtime.feed(id, reply) calls[id].input = decode(reply) end

function runtime.advance(id)
  local call = calls[id]
  context.enter(call)
  faults.reset()
  local ok, operation, first, second = resume(call.thread, call.input)
  context.enter(nil)
  if not ok then
    call.problem = operation
    return "failed", nil, nil
  elseif operation then
    return "ask", operation, first
  end
  call.event, call.state, call.ctx, call.input, call.raw = false, false, false, false, nil
  calls[id], spare = nil, call
  return "done", first, second
end

function runtime.explain(id)
  local call = calls[id]
  return faults.explain(call.thread, call.problem)
end

function runtime.drop(id) calls[id] = nil end

function runtime.collect() collectgarbage() end

return runtime
