return {
  hooks = {
    ["tool:permission"] = function(event)
      if event.tool.command == "loop" then
        while true do pcall(function() while true do end end) end
      elseif event.tool.command == "pattern" then
        string.find(("a"):rep(5000), ("a-"):rep(20) .. "b")
      end
    end,
  },
}
