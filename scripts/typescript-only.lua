local path = require "sandhost.path"

local function judge(event, ctx)
  local scripts, allowed = {}, {}
  for _, file in ipairs(event.tool.kind == "edit" and event.tool.paths or {}) do
    if file:lower():find("%.jsx?$") then scripts[#scripts + 1] = file end
  end
  if #scripts == 0 then return end
  local options = { root = ctx.project.root or "/", home = ctx.home, loosens = true }
  for _, file in ipairs(path.covered(ctx.config.allow, scripts, options)) do
    allowed[file] = true
  end
  for _, file in ipairs(scripts) do
    if not allowed[file] then
      local reason = "this is a TypeScript project. Write " .. file:gsub("js(x?)$", "ts%1") .. " instead."
      return { block = true, reason = reason, rule = "typescript.js" }
    end
  end
end

return {
  description = "Refuses to write .js files, for a TypeScript project",
  settings = {
    allow = { type = "paths", default = { "*.config.js", ".*rc.js" }, description = "JavaScript files that are fine" },
  },
  hooks = { ["tool:permission"] = judge },
}
