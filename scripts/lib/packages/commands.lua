-- What a command would install.

local path = require "sandhost.path"
local rules = require "lib.guard.rules"

local commands = {}

-- By registry: the commands whose operands are packages, and those that fetch a package to run it.
local INSTALLS = {
  npm = "npm+install npm+i npm+in npm+add npm+ci npm+it npm+install-test pnpm+add pnpm+install pnpm+i yarn+add"
    .. " yarn+install yarn+global+add bun+add bun+a bun+install bun+i npm+ins npm+inst npm+isntall deno+add",
  pypi = "pip+install uv+pip+install uv+add uv+sync uv+tool+install poetry+add poetry+install pdm+add pdm+install"
    .. " pipenv+install pipx+install",
  conda = "conda+install conda+create mamba+install mamba+create micromamba+install micromamba+create",
  cargo = "cargo+add cargo+install cargo+binstall",
  go = "go+get go+install",
  gem = "gem+install bundle+add",
  composer = "composer+require composer+global+require",
  system = "apt+install apt-get+install dnf+install yum+install apk+add brew+install",
}
local RUNS = {
  npm = "npx bunx npm+exec npm+x pnpm+dlx yarn+dlx bun+x npm+create npm+init pnpm+create yarn+create bun+create",
  pypi = "uvx uv+tool+run pipx+run",
}
local INDEXES = "-i --index-url --extra-index-url --index --default-index --find-links --registry --git"

local KNOWN = { ["uv+run"] = { registry = "pypi", operands = 0 }, yarn = { registry = "npm", is_bare = true } }
for operands, by_registry in pairs({ [math.maxinteger] = INSTALLS, [1] = RUNS }) do
  for registry, phrases in pairs(by_registry) do
    for phrase in pairs(rules.set(phrases)) do
      KNOWN[phrase] = { registry = registry, operands = operands }
    end
  end
end

-- Every value of these flags: `flags` has only the last.
local function values(command, flags)
  local found, wanted = {}, rules.set(flags)
  for index, word in ipairs(command.argv) do
    local flag = word:match("^%-%-[^=]+") or word:match("^%-%a")
    if wanted[flag] and type(command.flags[flag]) == "string" then
      found[#found + 1] = #word > #flag and word:sub(#flag + 1):gsub("^=", "") or command.argv[index + 1]
    end
  end
  for flag in pairs(wanted) do
    if type(command.flags[flag]) == "string" then found[#found + 1] = command.flags[flag] end
  end
  return found
end

-- Also returns how many of the operands are subcommands.
local function recognise(command)
  local first, second, third = table.unpack(command.operands, 1, 3)
  if command.name == "yarn" and first == "workspace" and third == "add" then return KNOWN["yarn+add"], 3 end
  if command.name == "uv" and first == "pip" and second == "sync" then return { registry = "pypi", syncs = true }, 2 end
  for count = 2, 0, -1 do
    local words = count <= #command.operands and { command.name, table.unpack(command.operands, 1, count) }
    local kind = words and KNOWN[table.concat(words, "+")]
    if kind and not (kind.is_bare and command.operands[1]) then return kind, count end
  end
end

local function python_sources(command, install)
  for _, spec in ipairs(values(command, "--with -e --editable")) do
    for each in spec:gsub("%b[]", ""):gmatch("[^,]+") do
      if not each:find("^%s*[<>=!~]") then install.specs[#install.specs + 1] = each end
    end
  end
  local function add(file, is_named)
    table.insert(install.files, { path = path.normalise(file, install.folder), is_named = is_named })
  end
  for _, file in ipairs(values(command, "-r --requirement --requirements --with-requirements")) do
    add(file, true)
  end
  for _, spec in ipairs(install.specs) do
    if spec:find("^[./]") then add(spec:gsub("%b[]", "") .. "/pyproject.toml") end
  end
  if not (install.specs[1] or install.files[1] or install.runs or command.name == "pip") then add("pyproject.toml") end
end

-- Nil, or a table with:
--   specs  the packages, as they are written
--   files  `{path, is_named}` for each file that lists more
--   index  another place to take them from, if it names one
--   runs   true if it fetches a package only to run it
function commands.read(command)
  local kind, subcommands = recognise(command)
  if not kind or rules.only_pretends(command) or rules.has(command, "-h --no-install") then return end
  local registry, most = kind.registry, kind.operands or 0
  local folder = values(command, registry == "npm" and "--prefix --dir --cwd -C" or "--directory --project")[1]
  local install = { registry = registry, folder = path.normalise(folder or ".", command.cwd), specs = {}, files = {} }
  install.runs, install.index = most == 1, registry ~= "gem" and values(command, INDEXES)[1]
  if install.runs then install.specs = values(command, registry == "npm" and "-p --package" or "--from --spec") end
  if not install.specs[1] then
    table.move(command.operands, subcommands + 1, subcommands + math.min(most, #command.operands), 1, install.specs)
  end
  if install.runs and install.specs[1] and (command.operands[1] == "create" or command.operands[1] == "init") then
    -- `npm create vite` runs the package create-vite.
    install.specs[1] = install.specs[1]:gsub("^@[^/]*/", "%0create-"):gsub("^[^@]", "create-%0")
  elseif kind.syncs then
    for index = 3, #command.operands do
      install.files[index - 2] = { path = path.normalise(command.operands[index], install.folder), is_named = true }
    end
  elseif registry == "pypi" then
    python_sources(command, install)
  elseif registry == "npm" and not (install.runs or rules.has(command, "-g --global")) then
    -- Its packages are installed along with any that are named.
    install.files[1] = { path = path.normalise("package.json", install.folder) }
  end
  return install
end

return commands
