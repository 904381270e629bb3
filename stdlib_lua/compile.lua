-- Source text to bytecode, so that a new runtime need not parse. Mode "t" refuses a source that is bytecode itself.

return function(source, name, strip)
  local chunk, problem = load(source, "=" .. name, "t", {})
  return chunk and string.dump(chunk, strip), problem
end
