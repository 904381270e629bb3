-- Which packages are listed: those in the setting `allow`, and those in a manifest as it was last committed.

local manifests = require "lib.packages.manifests"
local path = require "sandhost.path"

local MOST_HOST_CALLS = 16
local USUAL_FILES = { npm = { "package.json" }, pypi = { "requirements.txt", "pyproject.toml" } }

local Listed = {}
Listed.__index = Listed

function Listed.new(ctx) return setmetatable({ ctx = ctx, files = {}, calls = 0 }, Listed) end

function Listed:may_look_at(file, permission)
  self.calls = self.calls + 1
  local is_plain = #file < 4096 and not (file:find("[\0*]") or file:find("…", 1, true))
  return is_plain and self.calls <= MOST_HOST_CALLS and self.ctx.granted(permission)
end

-- As `manifests.read`, or nil if the file cannot be read.
function Listed:read(registry, file, committed)
  local key = (committed and "committed " or "") .. file
  if self.files[key] == nil then
    local found = self:may_look_at(file, "read:/**") and self.ctx.read(file, { committed = committed })
    self.files[key] = found and found.ok and manifests.read(registry, file, found.text) or false
  end
  return self.files[key] or nil
end

function Listed:is_allowed(registry, name)
  local globs = {}
  for _, entry in ipairs(self.ctx.config.allow or {}) do
    entry = entry:gsub("^" .. registry .. ":", "")
    if entry == name then return true end
    globs[#globs + 1] = "/" .. (registry == "pypi" and entry:gsub("[._]", "-") or entry)
  end
  return globs[1] and not name:find(":") and path.glob(globs, "/" .. name)
end

-- `file` is the one that names it, if any.
function Listed:has(registry, name, folder, file)
  local files = { file }
  for _, usual in ipairs(USUAL_FILES[registry] or {}) do
    files[#files + 1] = folder .. "/" .. usual
    files[#files + 1] = (self.ctx.project.root or folder) .. "/" .. usual
  end
  for _, each in ipairs(files) do
    local committed = self:read(registry, each, true)
    if committed and committed.names[name] then return true end
  end
  return registry == "pypi" and name == "pip" or self:is_allowed(registry, name)
end

-- Whether `npx` would find this program without fetching it.
function Listed:is_installed(program, folder)
  local selections = {}
  for index, top in ipairs({ folder, self.ctx.project.root }) do
    selections[index] = { path = top .. "/node_modules/.bin/" .. program, count = false }
  end
  local may_look = program:find("^%w[%w._-]*$") and self:may_look_at(selections[1].path, "inspect")
  for _, facts in ipairs(may_look and self.ctx.inspect(selections).paths or {}) do
    if facts.exists then return true end
  end
end

return Listed
