-- Hides tokens, and sends the agent back to work as often as the prompt says, as in "fail=2".
return {
  permissions = { "control", "explain", "redact", "transform" },
  hooks = {
    ["prompt:pre"] = function(event, ctx) ctx.state.failures = tonumber(event.text:match("fail=(%d+)")) or 0 end,
    ["tool:post"] = function(event, ctx)
      assert(ctx.can.redact and not event.tool.output:find("crash"))
      local tokens = {}
      for token in event.tool.output:gmatch("tok%-%w+") do tokens[#tokens + 1] = token end
      if not event.tool.output:find("shout") then return { redact = tokens } end
      event.tool.output = event.tool.output:gsub("shout", "SHOUT")
      return { transform = event, redact = tokens }
    end,
    ["turn:end"] = function(_, ctx)
      ctx.notify("info", "checked")
      ctx.state.failures = ctx.state.failures - 1
      if ctx.state.failures >= 0 then return { block = true, reason = "the check failed:\nleft " .. ctx.state.failures } end
    end,
  },
}
