-- The names of packages, in what a command is given and in the files that list them.

local json = require "sandhost.json"

local manifests = {}

-- Nil for a folder of this machine. A URL or an archive is its own name.
function manifests.name_of(registry, spec)
  spec = spec:match("^%s*(.-)%s*$")
  local scheme = spec:gsub("^@?[^@:]*@%s*", ""):match("^(%a+):")
  if spec:find("^[.~/]") or scheme == "file" or scheme == "link" or scheme == "workspace" then return end
  if spec:find("://") or spec:find("^git@") or spec:find("…", 1, true) then return spec end
  if registry == "pypi" and spec:find("^[%w_.-]+/") then return end
  if registry == "npm" then
    local name, version = spec:gsub("^.+@npm:", ""):gsub("^npm:", ""):match("^(@?[^@]*)@?(.*)")
    return version:find("[:/]") and spec or name
  elseif registry == "pypi" then
    return ((spec:match("^[%w._-]+") or spec):lower():gsub("[._-]+", "-"))
  end
  return spec:match("^[^@=<>:~^%s]+") or spec
end

local function package_json(text, add)
  local is_json, package = pcall(json.decode, text)
  for _, key in ipairs({ "dependencies", "devDependencies", "optionalDependencies", "peerDependencies" }) do
    local listed = is_json and type(package) == "table" and package[key]
    for name, version in pairs(type(listed) == "table" and listed or {}) do
      add(tostring(name) .. "@" .. (tostring(version):find("^catalog:") and "*" or tostring(version)))
    end
  end
end

-- The lists of dependencies, and Poetry's tables of them.
local function pyproject(text, add)
  local section, in_list = "", false
  for line in text:gmatch("[^\r\n]+") do
    section = line:match("^%s*%[([%w._-]+)%]") or line:match("^%[%[") and "" or section
    local key, value = line:match("^%s*[\"']?([%w._-]+)[\"']?%s*=%s*(.*)")
    if key and section:find("^tool%.poetry.*dependencies$") then
      if key ~= "python" then add(key) end
    elseif key then
      local lists = key:find("dependencies$") or key == "requires" or section:find("dependenc")
      in_list, line = lists and value:find("^%["), value
    end
    if in_list then
      local rest = line:gsub("%b{}", ""):gsub("^%s*#.*", ""):gsub("([\"'])(.-)%1", function(_, spec)
        add(spec)
        return ""
      end)
      in_list = not rest:gsub("#.*", ""):find("]", 1, true)
    end
  end
end

local function requirements(text, add, found)
  for line in text:gsub("\\\r?\n", " "):gmatch("[^\r\n]+") do
    line = (" " .. line):gsub("%s#.*", ""):match("^%s*(.*)")
    local flag, value = line:match("^(%-%-[%w-]+)[=%s]*(%S*)")
    if not flag then flag, value = line:match("^(%-%a)%s*(%S*)") end
    if flag == "-r" or flag == "--requirement" then
      found.files[#found.files + 1] = value
    elseif flag == "-e" or flag == "--editable" or flag == "-i" or flag == "-f" or flag and value:find("://") then
      add(value)
    elseif not flag and line ~= "" then
      add(line)
    end
  end
end

-- `{names, files}`: a set of the packages that a file lists, and the files that it includes.
function manifests.read(registry, file, text)
  local found = { names = {}, files = {} }
  local read = registry == "npm" and package_json or file:find("%.toml$") and pyproject or requirements
  read(text, function(spec)
    local name = manifests.name_of(registry, spec)
    if name then found.names[name] = true end
  end, found)
  return found
end

return manifests
