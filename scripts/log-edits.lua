return {
  description = "Logs each file that the agent edits",
  settings = {},
  hooks = {
    ["file:edited"] = function(event, ctx) ctx.logger.info("edited", event.tool.paths[1]) end,
  },
}
