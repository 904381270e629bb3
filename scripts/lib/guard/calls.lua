-- A tool call's own arguments, which ACP lets an agent leave out.

local calls = {}

function calls.input(event)
  local call = type(event.toolCall) == "table" and event.toolCall or event
  return call.rawInput
end

return calls
