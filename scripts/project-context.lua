-- Gives the model the branch and the named files at the start of a session.

local MOST_FILES = 12
local MOST_BYTES = 40000

local function introduce(_, ctx)
  local parts, room = {}, MOST_BYTES
  if ctx.config.branch and ctx.project.branch then parts[1] = "The git branch is " .. ctx.project.branch .. "." end
  for index, name in ipairs((ctx.project.root or "/") ~= "/" and ctx.config.files or {}) do
    local file = index <= MOST_FILES and room > 0 and ctx.read(name) or { error = name .. ": there is no room for it" }
    if file.ok then
      local text = file.text
      if #text > room then text = text:sub(1, utf8.offset(text, 0, room + 1) - 1) .. "\n[the rest is left out]" end
      parts[#parts + 1], room = ("The project's %s:\n%s"):format(name, text), room - #text
    elseif not (file.missing or file.unavailable) then
      ctx.notify("warn", "not given to the model: " .. file.error)
    end
  end
  if parts[1] then return { context = table.concat(parts, "\n\n") } end
end

return {
  description = "Gives the model the branch, and files that you name, at the start of a session",
  -- Only below the project's root, so that a repository's link cannot put another file before the model.
  permissions = { "context", "read:**" },
  settings = {
    files = {
      type = "strings",
      default = { "CONTEXT.md" },
      description = "Paths in the project. A missing one is skipped",
    },
    branch = { type = "boolean", default = true, description = "Whether to give the branch" },
  },
  hooks = { ["session:open"] = introduce },
}
