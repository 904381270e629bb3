-- config: text  what to add
--         when  a regular expression; the text is added only to prompts that match it

local re = require "sandhost.re"

return {
  description = "Adds your standing instructions to prompts",
  permissions = { "context" },
  hooks = {
    ["prompt:pre"] = function(event, ctx)
      if ctx.config.text and re.test(ctx.config.when or "", event.text) then return { context = ctx.config.text } end
    end,
  },
}
