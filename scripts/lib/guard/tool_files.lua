-- A call to a file tool or a patch, as a command with `files`, so that one set of rules judges both.

local calls = require "lib.guard.calls"
local shell = require "sandhost.shell"

local OLD_TEXT = { "old_string", "oldString", "old_str", "old_text", "oldText", "edits", "diff", "insert_line" }

-- By path: what a patch among the arguments does to it.
local function patched(input, ctx)
  local accesses = {}
  for _, text in pairs(input) do
    if type(text) == "string" and text:find("*** Begin Patch", 1, true) then
      for _, file in ipairs(shell.patch(text, ctx.cwd, ctx.home)) do
        accesses[file.path] = file.access
      end
    end
  end
  return accesses
end

local function access_of(tool, input, is_last)
  if tool.kind == "delete" then return "delete" end
  if tool.kind == "move" then return is_last and "write" or "move" end
  for _, key in ipairs(OLD_TEXT) do
    if input[key] then return "edit" end
  end
  return "write"
end

return function(event, ctx)
  local tool = event.tool
  if not (tool.kind == "edit" or tool.kind == "delete" or tool.kind == "move") then return nil end
  local input = calls.input(event)
  input = type(input) == "table" and input or { input }
  local accesses, files = patched(input, ctx), {}
  for index, path in ipairs(tool.paths) do
    local access = accesses[path] or access_of(tool, input, index == #tool.paths)
    files[index] = { path = path, access = access, known = true, by_tool = true }
  end
  return { name = "", argv = {}, flags = {}, operands = {}, env = {}, redirects = {}, via = {}, files = files }
end
