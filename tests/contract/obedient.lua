-- Does what a command or a prompt says, from left to right, as in "add=one context=two answer=block".
-- The stateless form of this policy is the same file without each line that has the word "state".
local function obey(event, ctx)
  local result = {}
  for verb, word in (event.text or event.tool.command):gmatch("(%a+)=(%S+)") do
    if verb == "add" then ctx.state.words = (ctx.state.words or "") .. word .. "," end
    if verb == "show" then return { block = true, reason = "words(" .. (ctx.state.words or "") .. ")" } end
    if verb == "context" then result.context = word end
    if verb == "answer" and word ~= "continue" then result[word] = true end
    if verb == "fetch" and not ctx.fetch(word).ok then return { [ctx.signal.aborted and "block" or "ask"] = true } end
    if verb == "fault" and word == "error" then error("as asked") end
    while verb == "fault" and word == "cpu" do end
  end
  return next(result) and result
end

return {
  permissions = { "approve", "context", "explain", "fetch:*" },
  hooks = {
    ["HOOK"] = obey,
    ["session:close"] = function(_, ctx) ctx.state.is_closed = true end,
  },
}
