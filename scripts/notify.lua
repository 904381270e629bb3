-- Tells you that the agent waits or has finished: by a task, which gets the text on stdin, or by a webhook.

local function tell(ctx, moment, what)
  local config, is_wanted = ctx.config, false
  for _, each in ipairs(config.on) do
    is_wanted = is_wanted or each == moment
  end
  if not is_wanted then return end
  local text = ("%s in %s %s"):format(ctx.agent or "The agent", ctx.project.root or "an unknown folder", what)
  if (config.url or "") ~= "" then
    local body = { text = text, event = moment, session = ctx.sessionId }
    ctx.fetch(config.url, { method = "POST", body = body, wait = false })
  end
  local result = (config.task or "") ~= "" and ctx.run(config.task, { stdin = text .. "\n" }) or { ok = true }
  if not (result.ok or result.unavailable or result.cancelled) and not ctx.state.told then
    ctx.state.told = true
    ctx.notify("warn", ('the task "%s" failed: %s'):format(config.task, result.error or result.output:sub(1, 200)))
  end
end

return {
  description = "Runs a task or posts to a URL when the agent waits for you or finishes",
  permissions = { "fetch:*", "run:*" },
  settings = {
    task = {
      type = "task",
      default = "notify",
      unless = "url",
      example = {
        command = { "notify-send", "Your agent needs you" },
        env = { "DISPLAY", "DBUS_SESSION_BUS_ADDRESS" },
        seconds = 10,
      },
      description = "What to run. With a `url` there is no default",
    },
    url = { type = "url", description = "Where to post `{text, event, session}`" },
    on = {
      type = "strings",
      choices = { "waiting", "finished" },
      default = { "waiting", "finished" },
      description = "When to tell you",
    },
  },
  hooks = {
    ["agent:waiting"] = function(event, ctx)
      tell(ctx, "waiting", event.reason == "permission" and "waits for your permission" or "waits for you")
    end,
    ["turn:end"] = function(event, ctx)
      if event.stopReason ~= "cancelled" then tell(ctx, "finished", "has finished") end
    end,
  },
}
