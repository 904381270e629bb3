local shell = require "sandhost.shell"

---@type sandhost.Policy
return {
  description = "Refuses to publish packages",
  hooks = {
    ["tool:permission"] = function(event, ctx)
      for _, command in ipairs(shell.of(event, ctx).commands) do
        if command.name == "npm" and command.operands[1] == "publish" then
          return { block = true, reason = "releases go through CI. Push a tag instead." }
        end
      end
    end,
  },
}
