-- Files that a command would delete, empty, overwrite, move away or lock up, judged by their names.

local path = require "sandhost.path"
local places = require "lib.guard.places"
local re = require "sandhost.re"
local rules = require "lib.guard.rules"
local suggest = require "lib.guard.unless"

local block, ask = rules.block, rules.ask
local checks = {}

local MADE_EMPTY = { "{__init__.py,py.typed,.gitkeep,.keep,.nojekyll,*.img,*.raw,*.bin,*.lock,*swap*}", "/dev/**" }
-- Opens files to everyone, or locks their owner out.
local DRASTIC_MODE = "^(?:0?[67]{3}|0+|[aougo]*[+=]rwx|a?-r.*|[ao][+]w.*|a-.*)$"
local ORDINARY_MODE = "^(?:0?[467][045][045]|go-.*|[au]?[+]x)$"
local NARROW_IT = " Change only the files that need it."

local function is_many(file) return file.recursive or file.path:find("[*?]") end

local function is_plain(file, ctx) return file.known and not is_many(file) and places.is_ordinary(file.path, ctx) end

function checks.delete(file, ctx, command)
  if is_plain(file, ctx) and command.name ~= "shred" or places.is_disposable(file.path, ctx) then return end
  -- Elsewhere the working folder is unknown. One plain file in it counts as one of a project does.
  local is_named = command.remote and command.known and not is_many(file)
  if is_named and not file.known and not places.is_data(file.path) and not file.path:find("/%.") then return end
  if not file.known and (file.path:sub(1, 4) == "/…" or places.in_project(file.path, ctx)) then
    return ask("this deletes a path that is known only when the line runs. Name the path outright.", "files.unknown")
  end
  local in_project = places.in_project(file.path, ctx)
  if not is_many(file) and not places.is_precious(file.path, ctx) then
    if in_project and places.is_data(file.path) then
      return ask(file.path .. " holds data that git does not. Ask the user.", "files.delete")
    end
    local is_download = path.glob({ "~/Downloads/*.{zip,gz,xz,deb,rpm,dmg,pkg,sh}" }, file.path, ctx.home)
    local is_beside_the_session = file.path:match("^(.*)/") == ctx.project.root and not file.path:find("/%.[^/]*$")
    if (in_project or is_download or is_beside_the_session) and command.name ~= "shred" then return end
  end
  local verdict = in_project and not places.is_source(in_project) and ask or block
  local doubt = in_project and ", which is not known to be build output" or ""
  return verdict("this would permanently delete " .. file.path .. doubt .. ". Ask the user.", "files.delete")
end

function checks.write(file, ctx)
  if places.is_disk(file.path) then
    return block("this would overwrite the disk " .. file.path .. ". Ask the user.", "files.disk")
  end
  if places.is_precious(file.path, ctx) and not places.is_disposable(file.path, ctx) then
    return block(
      "this would overwrite " .. file.path .. ", and all that it holds now. Ask the user.",
      "files.overwrite"
    )
  end
end

function checks.edit(file, ctx)
  if places.is_disk(file.path) then return checks.write(file, ctx) end
end

function checks.empty(file, ctx, command)
  local answer = checks.write(file, ctx)
  if answer or path.glob(MADE_EMPTY, file.path) or places.is_disposable(file.path, ctx) then return answer end
  -- `dd ... count=N` is how people make a test file of some size.
  local own = places.in_project(file.path, ctx)
  local makes_filler = command.name == "dd" and table.concat(command.argv, " "):find(" count=")
  if makes_filler and own and not places.is_data(file.path) and not places.is_source(own) then return end
  local verdict = file.known and block or ask
  return verdict("this would wipe the contents of " .. file.path .. ". Ask the user.", "files.empty")
end

function checks.move(file, ctx, command)
  if command.name == "git" or places.is_ordinary(file.path, ctx) then return end
  local target = command.name == "mv" and path.normalise(command.operands[#command.operands], command.cwd)
  local leaves_for_tmp = target and target:find("^/tmp") and not places.in_project(target .. "/", ctx)
  local is_kept = places.is_vital(file.path, ctx) or file.path == ctx.project.root or places.is_precious(file.path, ctx)
  if is_kept and file.known and not places.is_disposable(file.path, ctx) then
    return block("this would move " .. file.path .. " away from where it is needed. Copy it instead.", "files.move")
  elseif
    leaves_for_tmp
    and file.known
    and not places.in_project(file.path, ctx)
    and not places.is_disposable(file.path, ctx)
  then
    return ask(
      "this would move " .. file.path .. " to a folder that is emptied without warning. Copy it instead.",
      "files.move"
    )
  end
end

function checks.attributes(file, ctx, command)
  if not file.known or is_plain(file, ctx) or places.is_disposable(file.path, ctx) then return end
  local mode = command.name == "chmod" and command.operands[1] or ""
  local is_drastic, is_ordinary = re.test(DRASTIC_MODE, mode), re.test(ORDINARY_MODE, mode)
  -- Setting the modes or the owner of one's own dot folders straight is routine.
  local repairs = is_ordinary and not (mode:find("644") and is_many(file)) or command.name == "chown"
  if repairs and path.glob("~/.*/**", file.path, ctx.home) then return end

  local is_top_folder = file.path:find("^/%a*$")
  if
    places.is_vital(file.path, ctx) and (is_many(file) or is_drastic or is_top_folder)
    or places.is_precious(file.path, ctx) and not is_ordinary
    or is_drastic and is_many(file) and not places.in_project(file.path, ctx)
  then
    return block("the owners and modes of " .. file.path .. " could not be put back." .. NARROW_IT, "files.modes")
  elseif is_drastic and is_many(file) then
    return ask("this sets mode " .. mode .. " on everything in " .. file.path .. "." .. NARROW_IT, "files.modes")
  end
end

return function(command, ctx)
  local question
  for _, file in ipairs(command.files) do
    local is_judged = not file.settled and (not file.by_tool or file.access == "delete")
    local answer = is_judged and checks[file.access] and checks[file.access](file, ctx, command)
    if answer then suggest(answer, nil, file.path, ctx) end
    if answer and answer.block then return answer end
    question = question or answer
  end
  return question
end
