return {
  description = "Posts to a URL when the agent finishes a turn",
  permissions = { "fetch:*" },
  settings = {
    url = { type = "url", needed = true, example = "https://chat.example.com/hooks/1", description = "Where to post" },
  },
  hooks = {
    ["turn:end"] = function(_, ctx)
      if (ctx.config.url or "") == "" then return end
      local text = (ctx.agent or "The agent") .. " has finished in " .. (ctx.project.root or "an unknown folder")
      ctx.fetch(ctx.config.url, { method = "POST", body = { text = text, session = ctx.sessionId }, wait = false })
    end,
  },
}
