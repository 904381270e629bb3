-- Keeps the agent away from keys and .env files, and from the settings that would switch its guards off.
--
-- config: protect    globs of more files that may be neither read nor changed
--         read_only  globs of more files that may be read but not changed
--         allow      globs that are exempt

local path = require "sandhost.path"
local shell = require "sandhost.shell"

local SECRET = {
  "{.env,.env.*,*.env,.envrc,.netrc,.pgpass,.git-credentials}",
  "{id_rsa,id_dsa,id_ecdsa,id_ed25519,id_ecdsa_sk,id_ed25519_sk,*.key,*key*.pem,*priv*.pem,*.p12,*.pfx,*.jks,*.ppk}",
  "{*.keystore,server.pem,credentials.json,service-account*.json}",
  "~/{.ssh,.gnupg,.aws,.azure,.kube,.config/gcloud,.password-store}/**",
  "~/{.npmrc,.pypirc,.vault-token,.docker/config.json,.config/gh/hosts.yml,.cargo/credentials*}",
  "~/{.claude/.credentials.json,.codex/auth.json,.gemini/oauth_creds.json,.hydra-acp/auth-token}",
  "{/etc/shadow,/etc/ssh/*_key,/proc/*/environ}",
}
local PUBLIC = {
  "*.{example,sample,template,dist,defaults,schema,pub,md}",
  "{example,sample,template}.env",
  ".env.d.ts",
  "*pub*.{pem,key}",
}
local READABLE = { "~/.ssh/{config,known_hosts*,authorized_keys}", "~/.aws/config" }
-- A glob in a command is tried against these, as sandhost cannot see which files exist.
local LIKELY = { ".env", ".env.local", ".env.production", "id_rsa", "id_ed25519", "settings.json", "hooks.json" }

local SETTINGS = {
  "{.claude,.gemini}/settings*.json",
  "{.codex,.cursor}/hooks.json",
  ".codex/config.toml",
  "~/.copilot/config.json",
  "{.copilot,.github,.clinerules,.cline,.sypharules}/hooks/**",
  "Documents/{Cline,Sypha,Sypha/Rules}/Hooks/**",
  ".hydra-acp/{config.json,transformer.config.*}",
  ".sandhost/**",
  "~/{.config,.local/state}/sandhost/**",
}
local HOLD_SETTINGS =
  { "{.claude,.gemini,.codex,.cursor,.copilot,.clinerules,.cline,.sypharules,.hydra-acp}", "Documents/{Cline,Sypha}" }

local HARMLESS_COMMANDS = {
  check = true,
  doctor = true,
  hooks = true,
  list = true,
  log = true,
  replay = true,
  run = true,
  status = true,
  test = true,
}
local REMOVERS =
  { pip = true, pipx = true, uv = true, pkill = true, killall = true, pgrep = true, hydra = true, ["hydra-acp"] = true }
local ACCESS_OF_KIND = { read = "read", search = "read", edit = "write", delete = "delete", move = "move" }
local TAKES_AWAY = { delete = true, move = true, attributes = true }

local function matches(globs, file, ctx)
  if not globs then return false end
  if path.glob(globs, file, ctx.home) then return true end
  local root = ctx.project.root
  local below = root and file:sub(1, #root + 1) == root .. "/" and file:sub(#root + 1)
  return below and path.glob(globs, below, ctx.home) or false
end

-- The path itself, and the likely files that it stands for if it is a glob.
local function candidates(file)
  local found = { file }
  local folder, name = file:match("^(.*)/(.*)$")
  if name:find("[*?[]") then
    for _, likely in ipairs(LIKELY) do
      -- A leading star matches no dot file, and on its own is too wide to suggest a key.
      local is_aimed = name:sub(1, 1) ~= "*" or likely:find("json$")
      if is_aimed and path.glob("/" .. name, "/" .. likely) then found[#found + 1] = folder .. "/" .. likely end
    end
  end
  return found
end

local function is_secret(file, access, ctx)
  if matches(ctx.config.protect, file, ctx) then return true end
  if access == "attributes" or not path.glob(SECRET, file, ctx.home) or path.glob(PUBLIC, file) then return false end
  return not ((access == "read" or access == "use") and path.glob(READABLE, file, ctx.home))
end

local function is_setting(file, access, ctx)
  if path.glob(SETTINGS, file, ctx.home) or TAKES_AWAY[access] and path.glob(HOLD_SETTINGS, file) then return true end
  for _, folder in ipairs(ctx.hostFolders) do
    local inside, above = file:sub(1, #folder + 1) == folder .. "/", folder:sub(1, #file + 1) == file .. "/"
    if inside or file == folder and access ~= "use" or above and TAKES_AWAY[access] then return true end
    if TAKES_AWAY[access] and file:find("*", 1, true) and path.glob(file .. "/**", folder) then return true end
  end
  return false
end

local function judge_file(file, access, ctx)
  for _, candidate in ipairs(candidates(file)) do
    -- What an unknown program does with a file is a question for the person.
    local verdict = access == "use" and "ask" or "block"
    if matches(ctx.config.allow, candidate, ctx) then
      return nil
    elseif is_secret(candidate, access, ctx) then
      return {
        [verdict] = true,
        reason = file .. " is protected, as it may hold secrets. Use an example file, or ask the user.",
      }
    elseif access ~= "read" and is_setting(candidate, access, ctx) then
      return { [verdict] = true, reason = file .. " controls this agent's guards, so only the user may change it." }
    elseif access ~= "read" and access ~= "use" and matches(ctx.config.read_only, candidate, ctx) then
      return { block = true, reason = file .. " is read-only here. Ask the user to change it." }
    end
  end
end

local function switches_off(command, line)
  if command.name == "sandhost" then
    return command.operands[1]
      and not HARMLESS_COMMANDS[command.operands[1]]
      and not command.flags["--help"]
      and not command.flags["--validate"]
  end
  local words = " " .. table.concat(command.argv, " ") .. " "
  if not REMOVERS[command.name] or not words:find("sandhost", 1, true) then return false end
  if command.name == "pgrep" then return #line.commands > 1 and line.commands[#line.commands].name:find("kill") end
  return command.name:find("kill")
    or words:find(" uninstall ")
    or words:find(" remove ")
    or words:find(" stop ")
    or words:find(" disable ")
end

local function judge(event, ctx)
  local tool, files = event.tool, {}
  for _, file in ipairs(tool.paths) do
    files[#files + 1] = { path = file, access = ACCESS_OF_KIND[tool.kind] or tool.content and "write" or "use" }
  end
  if tool.kind == "search" and #files == 0 and ctx.cwd then
    files[1] = { path = path.normalise(ctx.cwd), access = "read" }
  end
  for _, url in ipairs(tool.urls) do
    if url:find("^file://") then files[#files + 1] = { path = path.normalise(url), access = "read" } end
  end
  local line = tool.command and shell.of(event, ctx) or { commands = {}, unresolved = {} }
  for _, command in ipairs(line.commands) do
    if switches_off(command, line) then
      return { block = true, reason = "only the user may change or stop sandhost. Tell them what you need and why." }
    end
    -- Copying a template into place is how projects are set up. It matters only if it could overwrite the real file.
    local from_template = command.name == "cp" and #command.operands == 2 and path.glob(PUBLIC, command.operands[1])
    for _, file in ipairs(command.files) do
      local sets_up = from_template and path.glob(".env*", file.path)
      if sets_up and file.access == "write" then file.access = "use" end
      if not (sets_up and file.access == "edit") then files[#files + 1] = file end
    end
  end
  local question
  for _, file in ipairs(files) do
    local answer = judge_file(file.path, file.access, ctx)
    if answer and answer.block then return answer end
    question = question or answer
  end
  local gap = line.unresolved[1]
  return question or gap and gap.kind == "syntax" and { ask = true, reason = gap.message } or nil
end

return {
  description = "Protects keys, .env files, and the settings of sandhost and of the agents' hooks",
  hooks = { ["tool:permission"] = judge },
}
