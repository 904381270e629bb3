-- Finds a file of secrets that a search through a folder, or a glob, would print lines of.

local keys = require "lib.guard.keys"
local path = require "sandhost.path"
local rules = require "lib.guard.rules"

local GREPS = rules.set("grep egrep fgrep rgrep diff")
local RECURSIVE = "-r -R --recursive --dereference-recursive -d --directories"
local LISTS = "-l -c -q --files-with-matches --files-without-match --count --quiet"
-- The options with which no line is printed. The same letters mean other things to `diff` and `rg`.
local ONLY_NAMES = { diff = "-q --brief", rg = LISTS .. " --files", grep = LISTS .. " -L --name-only" }
-- These file types of `rg` take in files of secrets.
local SECRET_TYPES = rules.set("all sh json toml tf config")
-- Each costs a call to the host.
local MOST_FOLDERS = 3

local searches = {}

-- `search` has `paths`, and says what is left out: `excluded` globs, and whether it `skips_ignored` and `skips_hidden`.
local function first_secret(search, ctx)
  local folders, globs = {}, {}
  for _, each in ipairs(search.paths) do
    local above = each:match("^([^*?[{]*)/[^/]*[*?[{]")
    if above then globs[#globs + 1] = each end
    local folder = above or search.is_recursive and each
    if folder and not folders[folder] then folders[folder], folders[#folders + 1] = true, folder end
  end
  local is_filtered = globs[1] and globs[1]:find("/%*%*/")
  for _, folder in ipairs(search.is_recursive and not is_filtered and search.paths or {}) do
    globs[#globs + 1] = folder .. "/**"
  end
  local root = ctx.project.root
  for _, folder in ipairs(folders[MOST_FOLDERS + 1] and { root } or folders) do
    -- With no disk to look at, a project is taken to have an ignored `.env` at its root.
    local guess = root and path.contains(folder, root) and { path = root .. "/.env", is_ignored = true } or nil
    for _, file in ipairs(keys.below(folder, ctx) or { guess }) do
      local is_skipped = search.skips_ignored and file.is_ignored
        or search.skips_hidden and file.path:find("/%.", #folder)
        or path.covered(search.excluded or {}, { file.path })[1]
      if not is_skipped and path.glob(globs, file.path) then return file.path end
    end
  end
end

local function exclusions(argv)
  local excluded = {}
  for index, word in ipairs(argv) do
    local glob = word:match("^%-%-exclude[-dir]*=(.+)") or word:match("^!(.+)") or word:match("^%-%-glob=!(.+)")
    excluded[#excluded + 1] = glob or word:find("^%-%-exclude[-dir]*$") and argv[index + 1] or nil
  end
  return excluded
end

local function takes_only_code(command)
  for _, word in ipairs(command.argv) do
    if SECRET_TYPES[word:match("^%-%-type=(.+)") or word:match("^%-%a-t(.+)") or word] then return false end
  end
  return rules.has(command, "-t --type")
end

function searches.of_command(command, ctx)
  local is_git = command.name == "git" and command.operands[1] == "grep"
  local is_rg, paths, has_glob = command.name == "rg", {}, false
  local is_search = is_rg or is_git or GREPS[command.name]
  if is_search and rules.has(command, ONLY_NAMES[command.name] or ONLY_NAMES.grep) then return nil end
  if is_rg and takes_only_code(command) then return nil end
  for _, file in ipairs(command.files) do
    if file.access == "read" then paths[#paths + 1], has_glob = file.path, has_glob or file.path:find("[*?]") end
  end
  local is_recursive = is_rg or is_git or command.name == "rgrep" or is_search and rules.has(command, RECURSIVE)
  if not (is_recursive or has_glob) then return nil end
  return first_secret({
    paths = paths,
    is_recursive = is_recursive,
    excluded = exclusions(command.argv),
    skips_ignored = is_git and not rules.has(command, "--no-index --no-exclude-standard")
      or is_rg and not rules.has(command, "-u --no-ignore --no-ignore-vcs"),
    -- So does a glob of the shell.
    skips_hidden = not is_recursive or is_rg and not rules.has(command, "-u --hidden -."),
  }, ctx)
end

-- The agents' own search tools leave out what git ignores.
function searches.of_tool(tool, paths, ctx)
  if tool.name:lower():find("glob") or tool.name:lower():find("list") then return nil end
  return first_secret({ paths = paths, is_recursive = tool.kind == "search", skips_ignored = true }, ctx)
end

return searches
