-- The protected files that a glob may stand for.

local agents = require "sandhost.agents"
local keys = require "lib.guard.keys"
local path = require "sandhost.path"
local places = require "lib.guard.places"

local PROJECT_SETTINGS = ".sandhost/**"
local USER_SETTINGS = "~/{.config,.local/state}/sandhost/**"
local OWN_SETTINGS = { PROJECT_SETTINGS, USER_SETTINGS }

local function joined(...)
  local all = {}
  for _, list in ipairs({ ... }) do
    for _, item in ipairs(list) do
      all[#all + 1] = item
    end
  end
  return all
end

-- Fetched when a glob is first changed, as a list and as a set.
local settings
local listed = {}

-- Each file, and those that it is aimed at if it is a glob. `named` is what the call says.
local function with_candidates(files, ctx)
  local found = {}
  for _, file in ipairs(files) do
    local paths = { file.path }
    if file.path:find("[*?[{]") then
      local changes = file.access ~= "read"
      local guarded = joined(keys.patterns, ctx.config.protect or {}, changes and ctx.config.read_only or {})
      paths = path.candidates(file.path, guarded, { root = ctx.project.root, home = ctx.home })
      if changes then
        if not settings then
          settings = joined(agents.settings_files(), agents.settings_folders(), OWN_SETTINGS)
          for _, pattern in ipairs(settings) do
            listed[pattern] = true
          end
        end
        paths = joined(paths, path.candidates(file.path, settings, { home = ctx.home }))
      end
    end
    for _, candidate in ipairs(paths) do
      local named = file.named or file.path
      found[#found + 1] =
        { path = candidate, access = file.access, named = named, glob = file.path, is_unshown = file.is_unshown }
    end
  end
  return found
end

-- `rm dir/.*` aims at every agent's folder and `rm o*` at one's settings, and few of those are there.
local function without_absent(files, ctx)
  local selections, places_of = {}, {}
  for _, file in ipairs(files) do
    local folder = file.access ~= "read" and file.glob ~= file.path and file.glob:match("^([^*?[]*)/[^/]*$")
    local name = folder and places.inside(folder, file.path) and file.path:match("^/[%w.-]+%f[/\0]", #folder + 1)
    -- Any other candidate may be a mere example of a pattern.
    local is_exact = name and (file.access == "delete" and name:find("^/%.") or listed[name:sub(2)])
    if is_exact and not keys.is_secret(file.path, "read", ctx) then
      selections[#selections + 1], places_of[file] = { path = folder .. name, count = false }, #selections + 1
    end
  end
  local seen = selections[1] and ctx.granted("inspect") and ctx.inspect(selections).paths
  local present = {}
  for _, file in ipairs(files) do
    local facts = seen and seen[places_of[file]]
    present[#present + 1] = (not facts or facts.exists or facts.error) and file or nil
  end
  return present
end

return {
  PROJECT_SETTINGS = PROJECT_SETTINGS,
  USER_SETTINGS = USER_SETTINGS,
  BUILT_IN = joined(keys.patterns, OWN_SETTINGS),
  of = function(files, ctx) return without_absent(with_candidates(files, ctx), ctx) end,
}
