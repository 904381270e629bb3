-- The calls to the host. A reason that starts with "wrong" is a violation.

local function refuse(reason) return { block = true, reason = reason } end

-- The file holds `text`, and each call must agree.
local function check_file(ctx, name, text)
  local results = { ctx.inspect({ name }), ctx.read(name), ctx.run("echo", { stdin = text }), ctx.keep({ name }) }
  local inspected, read, ran = table.unpack(results)
  if read.ok and read.text ~= text then return refuse("wrong text") end
  if ran.ok and ran.output ~= text then return refuse("wrong output") end
  local facts = inspected.ok and inspected.paths[1]
  if facts and not facts.error and facts.size ~= #text then return refuse("wrong size") end
  local errors = {}
  for _, result in ipairs(results) do
    if not result.ok then errors[#errors + 1] = result.unavailable and "unavailable" or result.error end
  end
  return #errors > 0 and refuse(table.concat(errors, ", ")) or { approve = true }
end

return {
  permissions = { "approve", "inspect", "keep", "read:*.txt", "run:echo", "redact" },
  match = { ["tool:permission"] = { command = "^(file|count|deploy) " } },
  hooks = {
    ["tool:permission"] = function(event, ctx)
      local verb, name, text = event.tool.command:match("^(%a+) (%S+) ?(.*)")
      if verb == "file" then return check_file(ctx, name, text) end
      if verb == "count" then return refuse("sum " .. text .. " is " .. ctx.shared.add(name, 1)) end
      return refuse("no deploying")
    end,
    ["tool:post"] = function(event) return { redact = { event.tool.output:match("secret%-%d+") } } end,
  },
}
