return {
  description = "No recursive deletes; listings need no prompt",
  permissions = { "approve" },
  hooks = {
    ["tool:permission"] = function(event, ctx)
      ctx.state.calls = (ctx.state.calls or 0) + 1
      local command = event.tool.command or ""
      if command:find("rm -rf", 1, true) then
        return { block = true, reason = "rm -rf is not allowed here (call " .. ctx.state.calls .. " of this session)" }
      elseif command == "ls" then
        return { approve = true }
      end
    end,
  },
}
