-- Sends the agent back to work while a task fails, if files have changed since it last passed.

local pending = require "lib.checks.pending"

local MOST_OUTPUT = 8000

return {
  description = "Keeps the agent working until your tests pass",
  permissions = { "control", "inspect", "run:*" },
  settings = {
    tasks = {
      type = "tasks",
      default = { "test" },
      example = { command = { "pytest", "-q" }, files = { "*.py" }, seconds = 300 },
      description = "What must pass before a turn ends",
    },
  },
  hooks = {
    ["tool:post"] = pending.note,
    ["turn:end"] = function(event, ctx)
      if event.stopReason == "cancelled" then return end
      local outcome = pending.check(ctx, MOST_OUTPUT)
      if outcome.problem then ctx.notify("warn", "the changes are not checked, as " .. outcome.problem) end
      if outcome.failures then
        local reason = outcome.failures .. "\nFix this before you finish, or tell the user why you cannot."
        return { block = true, rule = "finish.failing", reason = reason }
      end
    end,
  },
}
