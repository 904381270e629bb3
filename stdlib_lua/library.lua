-- `require`: the library, whose work is done once in Python for every language, and the policy's own modules.

local cbor, faults, env, context, host = ...

local error, load, next, select, tostring, type = error, load, next, select, tostring, type
local match, sub = string.match, string.sub

local loaded = {}

local function bind(module, name)
  return function(...)
    -- Keyed by position, because a list cannot hold the nil of an argument that was left out.
    local arguments = {}
    for index = 1, select("#", ...) do arguments[tostring(index)] = (select(index, ...)) end
    local packed = host.library(module, name, context.pack(arguments, module .. "." .. name))
    host.restore_cap()
    local reply = cbor.decode(packed)
    if reply[2] then error(reply[2], 2) end
    if cbor.is_null(reply, 1) then return nil end
    return reply[1]
  end
end

local function library_module(name)
  local functions = cbor.decode(host.exports)[name]
  if not functions then return nil end
  local module = {}
  for _, member in next, functions do module[member] = bind(name, member) end
  if name == "shell" then
    local parse = module.parse
    function module.of(event, ctx)
      local tool, project = event.tool or {}, ctx.project or {}
      return parse(tool.command or "", tool.cwd or ctx.cwd, ctx.home, project.root, tool.language)
    end
  end
  return module
end

local function own_module(name)
  local bytecode = host.modules[match(name, "^lib[./](.*)") or name]
  if not bytecode then return nil end
  loaded[name] = false
  local chunk, problem = load(bytecode, "", "b", env)
  if not chunk then faults.halt("memory", problem) end
  local module = chunk()
  return module == nil or module
end

function env.require(name)
  if type(name) ~= "string" then error("require takes a module's name", 2) end
  if loaded[name] == false then error('the module "' .. name .. '" requires itself, or has failed', 2) end
  if loaded[name] == nil then
    if sub(name, 1, 9) == "sandhost." then
      loaded[name] = library_module(sub(name, 10))
    else
      loaded[name] = own_module(name)
    end
  end
  if loaded[name] == nil then
    error('there is no module "' .. name .. '": a policy may require sandhost.NAME, or a file of lib/ by name', 2)
  end
  return loaded[name]
end
