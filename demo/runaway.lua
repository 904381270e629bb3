return {
  description = "Has a bug: it never finishes with a touch command",
  hooks = {
    ["tool:permission"] = function(event)
      while (event.tool.command or ""):find("^touch") do end
    end,
  },
}
