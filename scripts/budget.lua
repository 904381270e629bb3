-- Caps tool calls in a session and in a day, and stops the agent from repeating a call that keeps failing.

local calls = require "lib.guard.calls"

local MOST_REMEMBERED = 100
local DAY = 24 * 3600

local function key_of(event)
  local tool = event.tool
  local input = tool.command or require("sandhost.json").encode(calls.input(event) or { tool.paths, tool.urls })
  local hash = 0xcbf29ce484222325
  for index = 1, math.min(#input, 4096) do hash = (hash ~ input:byte(index)) * 0x100000001b3 end
  return ("%s %d %x"):format(tool.kind, #input, hash)
end

-- A day starts with the first one that is counted, and holds those of all sessions.
local function past_daily_cap(ctx, what, most)
  if most and ctx.shared.add(what, 1, DAY) > most and not ctx.allowed("budget.daily") then
    local reason = ("the %d %s for a day are used up. Stop until it is over."):format(most, what)
    return { block = true, reason = reason, rule = "budget.daily" }
  end
end

return {
  description = "Caps tool calls per session and per day, and repeats of a failing call",
  settings = {
    max_calls = { type = "integer", default = 1000, description = "Tool calls in a session" },
    max_failures = { type = "integer", default = 3, description = "Failures of one call, with no edit between" },
    max_daily_calls = { type = "integer", description = "Tool calls in 24 hours, in all sessions" },
    max_daily_prompts = { type = "integer", description = "Prompts in 24 hours, in all sessions" },
  },
  hooks = {
    ["tool:permission"] = function(event, ctx)
      local state, max_calls, max_failures = ctx.state, ctx.config.max_calls, ctx.config.max_failures
      state.calls = (state.calls or 0) + 1
      if state.calls > max_calls and not ctx.allowed("budget.session") then
        local reason = "this session has used its " .. max_calls .. " tool calls. Sum up, and stop."
        return { block = true, reason = reason, rule = "budget.session" }
      end
      local failures = state.failures and state.failures[key_of(event)]
      if state.failures and (failures or 0) >= max_failures and not ctx.allowed("budget.repeats") then
        local reason = "this call has failed " .. max_failures .. " times. Change something first, or ask the user."
        return { block = true, reason = reason, rule = "budget.repeats" }
      end
      return past_daily_cap(ctx, "tool calls", ctx.config.max_daily_calls)
    end,

    ["prompt:pre"] = function(_, ctx) return past_daily_cap(ctx, "prompts", ctx.config.max_daily_prompts) end,

    ["tool:post"] = function(event, ctx)
      local state, key = ctx.state, key_of(event)
      if event.status == "failed" then
        state.remembered = (state.remembered or 0) + 1
        if not state.failures or state.remembered > MOST_REMEMBERED then state.failures, state.remembered = {}, 1 end
        state.failures[key] = (state.failures[key] or 0) + 1
      elseif event.tool.kind == "edit" then
        state.failures = nil
      elseif state.failures then
        state.failures[key] = nil
      end
    end,
  },
}
