local function call(name, expect)
  local config = { allow = { "docs", "github/get_*" } }
  return { name = name, tool = { kind = "other", name = name, rawInput = { a = 1 } }, config = config, expect = expect }
end

return {
  call("mcp__docs__search", "continue"),
  call("mcp__github__get_issue", "continue"),
  call("mcp__github__delete_repo", "block"),
  call("mcp__docs2__search", "block"),
  call("mcp__other__docs", "block"),
  call("TodoWrite", "continue"),
  {
    name = "with no list",
    tool = { kind = "other", name = "mcp__docs__search" },
    rule = "mcp.unlisted",
    reason = "docs/search",
  },
  { command = "ls", expect = "continue" },
}
