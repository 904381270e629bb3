return {
  description = "Posts to a URL when the agent finishes a turn",
  permissions = { "fetch:*" },
  settings = { url = { type = "string", description = "Where to post. Grant it too, as `fetch:URL`" } },
  hooks = {
    ["turn:end"] = function(_, ctx)
      if not ctx.config.url then return end
      local text = (ctx.agent or "The agent") .. " has finished in " .. (ctx.project.root or "an unknown folder")
      ctx.fetch(ctx.config.url, { method = "POST", body = { text = text, session = ctx.sessionId }, wait = false })
    end,
  },
}
