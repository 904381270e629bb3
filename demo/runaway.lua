return {
  description = "Has a bug: it never finishes with a make command",
  hooks = {
    ["tool:permission"] = function(event)
      while (event.tool.command or ""):find("^make") do end
    end,
  },
}
