return {
  hooks = {
    ["tool:permission"] = function(_, ctx)
      ctx.state.calls = (ctx.state.calls or 0) + 1
    end,
  },
}
