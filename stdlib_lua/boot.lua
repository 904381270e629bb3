-- Links the prelude's compiled parts into one runtime.

local host, cbor, faults, sandbox, context, library, runtime = ...

local function link(bytecode, ...) return assert(load(bytecode, "", "b"))(...) end

cbor = link(cbor)
faults = link(faults)
local env = link(sandbox, cbor, faults)
context = link(context, cbor, faults, env, host)
link(library, cbor, faults, env, context, host)
return link(runtime, cbor, faults, env, context, host)
