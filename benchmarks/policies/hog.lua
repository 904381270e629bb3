-- Spins and allocates. It runs past its limit only now and then, so that it is not rested.
return {
  hooks = {
    ["tool:permission"] = function(_, ctx)
      local started, kept = ctx.now(), {}
      local seconds = math.floor(started * 1000) % 5 == 0 and math.huge or 0.2
      for turn = 1, math.maxinteger do
        kept[turn % 64 + 1] = ("x"):rep(100000)
        if ctx.now() > started + seconds then return end
      end
    end,
  },
}
