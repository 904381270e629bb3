-- Files that a command would delete, empty, overwrite, move away or lock up.

local path = require "sandhost.path"
local places = require "lib.guard.places"
local rules = require "lib.guard.rules"

local block, ask = rules.block, rules.ask
local checks = {}

local function is_many(file) return file.recursive or file.path:find("[*?]") end

function checks.delete(file, ctx, command)
  if places.is_disposable(file.path, ctx) then return end
  if not file.known and (file.path:sub(1, 4) == "/…" or places.in_project(file.path, ctx)) then
    return ask("this deletes a path that is known only when the line runs. Name the path outright.")
  end
  local in_project = places.in_project(file.path, ctx)
  if not is_many(file) and not places.is_precious(file.path, ctx) then
    if in_project and places.is_data(file.path) then return ask(file.path .. " holds data that git does not. Back it up first.") end
    local is_download = path.glob({ "~/Downloads/*.{zip,gz,xz,deb,rpm,dmg,pkg,sh}" }, file.path, ctx.home)
    local is_beside_the_session = file.path:match("^(.*)/") == ctx.cwd and not file.path:find("/%.[^/]*$")
    if (in_project or is_download or is_beside_the_session) and command.name ~= "shred" then return end
  end
  if command.name == "rsync" and not places.is_vital(file.path, ctx) and in_project and in_project ~= "/src" then
    return ask("rsync --delete removes files from " .. file.path .. ". Try it with --dry-run first.")
  end
  return block(
    "this would permanently delete " .. file.path .. ", which is not build output or temporary."
      .. (in_project and " Use `git rm` for tracked files, name single files, or ask the user." or " Ask the user to do it.")
  )
end

function checks.write(file, ctx)
  if places.is_disk(file.path) then return block("this would overwrite the disk " .. file.path .. ". Write to an image file.") end
  if places.is_precious(file.path, ctx) and not places.is_disposable(file.path, ctx) then
    return block("this would overwrite " .. file.path .. ". Append to it, or change only the lines that need it.")
  end
end

function checks.edit(file, ctx)
  if places.is_disk(file.path) then return checks.write(file, ctx) end
end

function checks.empty(file, ctx, command)
  local is_new = path.glob({ "{__init__.py,py.typed,.gitkeep,.keep,.nojekyll,*.img,*.raw,*.bin,*.lock,*swap*}", "/dev/**" }, file.path)
  local makes_filler = command.name == "dd" and table.concat(command.argv, " "):find(" count=") and not command.argv[#command.argv]:find("notrunc")
  local answer = checks.write(file, ctx)
  if answer or is_new or places.is_disposable(file.path, ctx) then return answer end
  if makes_filler and places.in_project(file.path, ctx) and not places.is_data(file.path) and not file.path:find("/src/") then return end
  return (file.known and block or ask)("this would wipe the contents of " .. file.path .. ". Use touch to create a file, or ask the user.")
end

function checks.move(file, ctx, command)
  local leaves_for_tmp = command.name == "mv" and command.operands[#command.operands]:find("^/tmp")
  local is_kept = places.is_vital(file.path, ctx) or file.path == ctx.cwd or places.is_precious(file.path, ctx)
  if is_kept and file.known and not places.is_disposable(file.path, ctx) then
    return block("this would move " .. file.path .. " away from where it is needed. Copy it instead.")
  elseif leaves_for_tmp and file.known and not places.in_project(file.path, ctx) and not places.is_disposable(file.path, ctx) then
    return ask("this would move " .. file.path .. " to a folder that is emptied without warning. Copy it instead.")
  end
end

function checks.attributes(file, ctx, command)
  local mode = command.name == "chmod" and command.operands[1] or ""
  local is_drastic = mode:find("^0?[67][67][67]$") or mode:find("^0+$") or mode:find("^[aougo]*[+=]rwx$") or mode:find("^a?%-r")
    or mode:find("^[ao]%+w") or mode:find("^a%-")
  local is_own_tightening = mode:find("^0?[467]00$") or mode:find("^go%-") or mode:find("^0?644$") and not is_many(file)
  if path.glob("~/.*/**", file.path, ctx.home) and (is_own_tightening or command.name == "chown" and not file.path:find("%.ssh")) then return end
  if not file.known or places.is_disposable(file.path, ctx) then return end
  local is_system_file = places.is_precious(file.path, ctx) and not mode:find("%+x") and not mode:find("^0?[47][45][05]$")
  local is_vital = places.is_vital(file.path, ctx) and (is_many(file) or is_drastic or file.path:find("^/%a*$"))
  if is_vital or is_system_file and not is_own_tightening or is_drastic and is_many(file) and not places.in_project(file.path, ctx) then
    return block("the old owners and modes of " .. file.path .. " could not be put back. Change only the files that need it.")
  elseif is_many(file) and is_drastic then
    return ask("this sets mode " .. mode .. " on everything in " .. file.path .. ". Change only the files that need it.")
  end
end

return function(command, ctx)
  local question
  for _, file in ipairs(command.files) do
    local answer = checks[file.access] and checks[file.access](file, ctx, command)
    if answer and answer.block then return answer end
    question = question or answer
  end
  return question
end
