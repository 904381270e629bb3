local re = require "sandhost.re"

return {
  description = "Adds your standing instructions to prompts",
  permissions = { "context" },
  settings = {
    text = { type = "string", needed = true, example = "Ask before you add a file.", description = "What to add" },
    when = { type = "regex", description = "Add it only to prompts that match" },
  },
  hooks = {
    ["prompt:pre"] = function(event, ctx)
      if ctx.config.text and re.test(ctx.config.when or "", event.text) then return { context = ctx.config.text } end
    end,
  },
}
