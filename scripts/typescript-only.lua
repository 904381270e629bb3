-- config: allow  globs of JavaScript files that are fine (default: tools' config files)

local path = require "sandhost.path"

return {
  description = "Refuses to write .js files, for a TypeScript project",
  hooks = {
    ["tool:permission"] = function(event, ctx)
      for _, file in ipairs(event.tool.kind == "edit" and event.tool.paths or {}) do
        if path.glob("*.{js,jsx}", file) and not path.glob(ctx.config.allow or { "*.config.js", ".*rc.js" }, file) then
          return {
            block = true,
            reason = "this is a TypeScript project. Write " .. file:gsub("js(x?)$", "ts%1") .. " instead.",
          }
        end
      end
    end,
  },
}
