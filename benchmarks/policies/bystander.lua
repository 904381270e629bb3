return { hooks = { ["prompt:pre"] = function() end } }
