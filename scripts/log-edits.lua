return {
  description = "Logs each file that the agent edits",
  hooks = {
    ["file:edited"] = function(event, ctx) ctx.logger.info("edited", event.tool.paths[1]) end,
  },
}
