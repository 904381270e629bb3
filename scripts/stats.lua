local function report(_, ctx)
  local lines = {}
  for kind, count in pairs(ctx.state) do
    lines[#lines + 1] = kind .. ": " .. count
  end
  table.sort(lines)
  return { ok = true, message = #lines > 0 and table.concat(lines, ", ") or "no tool calls yet" }
end

return {
  description = "Adds the slash command `stats`, which counts the session's tool calls",
  settings = {},
  setup = function(ctx) ctx.registerCommand({ verb = "stats", description = "Tool calls so far, by kind" }, report) end,
  hooks = {
    ["tool:post"] = function(event, ctx) ctx.state[event.tool.kind] = (ctx.state[event.tool.kind] or 0) + 1 end,
  },
}
