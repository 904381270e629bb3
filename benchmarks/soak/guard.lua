return {
  permissions = { "approve" },
  hooks = {
    ["tool:permission"] = function(event, ctx)
      local command = event.tool.command or ""
      local step, acknowledged = command:match("^step (%d+) after (%d+)")
      if step then
        local last = ctx.state.last or 0
        if last < tonumber(acknowledged) then return { block = true, reason = "lost state: back at " .. last } end
        ctx.state.last = math.max(last, tonumber(step))
        return { approve = true }
      end
      if command:find("^spin") then
        while true do end
      elseif command:find("^hoard") then
        local text = "x"
        while true do text = text .. text end
      elseif command:find("^raise") then
        error("as asked")
      end
      if command:find("rm -rf", 1, true) then return { block = true, reason = "no recursive deletes" } end
    end,
  },
}
