-- rule.lua, called only for the commands that it might block.
return {
  match = { ["tool:permission"] = { kind = "execute", command = [[\brm\b]] } },
  hooks = {
    ["tool:permission"] = function(event)
      if event.tool.command:find("rm -rf", 1, true) then
        return { block = true, reason = "no recursive deletes" }
      end
    end,
  },
}
