-- Refuses the tools of MCP servers that are not listed.

local path = require "sandhost.path"

local function judge(event, ctx)
  local server = event.tool.server
  if not server then return end
  local name = event.tool.serverTool or event.tool.name
  for _, entry in ipairs(ctx.config.allow or {}) do
    local pattern = entry:find("/", 1, true) and entry or entry .. "/*"
    if path.glob("/" .. pattern, "/" .. server:gsub("/", "_") .. "/" .. name:gsub("/", "_")) then return end
  end
  local reason = ("the MCP tool %s/%s is not listed. Do without it, or ask the user."):format(server, name)
  return { block = true, reason = reason, rule = "mcp.unlisted" }
end

return {
  description = "Refuses MCP servers and tools that you have not listed",
  settings = {
    allow = {
      type = "strings",
      needed = true,
      example = { "docs", "github/get_*" },
      description = "`SERVER` or `SERVER/TOOL`, as names or globs",
    },
  },
  hooks = { ["tool:permission"] = judge },
}
