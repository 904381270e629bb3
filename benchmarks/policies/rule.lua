return {
  hooks = {
    ["tool:permission"] = function(event)
      if (event.tool.command or ""):find("rm -rf", 1, true) then
        return { block = true, reason = "no recursive deletes" }
      end
    end,
  },
}
