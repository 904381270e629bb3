-- config: url  where to post. Grant it too: sandhost grant webhook fetch:URL

return {
  description = "Posts to a URL when the agent finishes a turn",
  permissions = { "fetch:*" },
  hooks = {
    ["turn:end"] = function(_, ctx)
      if not ctx.config.url then return end
      local text = ctx.agent .. " has finished in " .. (ctx.project.root or "an unknown folder")
      ctx.fetch(ctx.config.url, { method = "POST", body = { text = text, session = ctx.sessionId }, wait = false })
    end,
  },
}
