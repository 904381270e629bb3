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
  {
    name = "through a tool that calls others",
    tool = { kind = "other", name = "use_mcp_tool", rawInput = { server_name = "github", tool_name = "get_issue" } },
    config = { allow = { "github/get_*" } },
    expect = "continue",
  },
  { command = "ls", expect = "continue" },
}
