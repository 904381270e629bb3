-- In `cd build; rm -rf *` with no `build`, the `cd` fails and the `rm` runs where the line began.

local path = require "sandhost.path"
local places = require "lib.guard.places"
local rules = require "lib.guard.rules"

-- Any other command may make the folder, or test for it.
local LEAVES_FOLDERS = rules.set "cd echo printf ls pwd export set cat rm"
-- Each costs a look at the disk.
local MOST_CDS = 50

local function leaves_folders(command, following)
  local only_starts_a_shell = following and (#following.via > #command.via or following.origin and not command.origin)
  return LEAVES_FOLDERS[command.name] or only_starts_a_shell
end

-- Each `cd` that the line would survive. `is_sure` if the folder will then be as it is now.
local function unchecked_cds(commands)
  local cds, is_sure, made = {}, true, {}
  for index, command in ipairs(commands) do
    if command.name == "set" and (command.flags["-e"] or command.operands[1] == "errexit") then break end
    local target = command.unchecked and not command.remote and command.operands[1]
    local folder = target and target ~= "-" and path.normalise(target, command.cwd)
    if folder and not folder:find("…", 1, true) and not made[folder] and #cds < MOST_CDS then
      cds[#cds + 1] = { index = index, from = command.cwd, folder = folder, is_sure = is_sure }
    end
    for _, file in ipairs(command.name == "mkdir" and command.files or {}) do
      made[file.path] = true
    end
    is_sure = is_sure and leaves_folders(command, commands[index + 1])
  end
  return cds
end

local function moved(file, cd)
  return (file == cd.folder or places.inside(cd.folder, file)) and cd.from .. file:sub(#cd.folder + 1) or file
end

local function move_back(command, cd, ctx)
  command.cwd, command.failed_cd = cd.from, places.shown(cd.folder, ctx)
  for _, file in ipairs(command.files) do
    file.path, file.exact = moved(file.path, cd), file.exact and moved(file.exact, cd)
  end
  for _, redirect in ipairs(command.redirects) do
    redirect.target = moved(redirect.target, cd)
  end
  for index, source in ipairs(command.copy and command.copy.sources or {}) do
    command.copy.sources[index] = moved(source, cd)
  end
  if command.copy then command.copy.target = moved(command.copy.target, cd) end
end

-- The selections that it would reach if the `cd` failed.
local function note_fallback(command, cd)
  command.fallback = {}
  for _, file in ipairs(command.files) do
    if file.known and file.access ~= "read" and file.access ~= "use" then
      table.insert(command.fallback, { path = moved(file.path, cd), recursive = file.recursive })
    end
  end
end

-- Moves the commands after such a `cd` to where they will really run.
return function(commands, ctx)
  local cds, selections = unchecked_cds(commands), {}
  for index, cd in ipairs(cds) do
    selections[index] = { path = cd.folder, follow = true, count = false }
  end
  for index, facts in ipairs(cds[1] and ctx.inspect(selections).paths or {}) do
    local cd, is_absent = cds[index], facts.type ~= "folder" and not facts.error
    for later = cd.index + 1, is_absent and #commands or 0 do
      local command = commands[later]
      if command.cwd == cd.folder and not table.concat(command.argv, " "):find(cd.folder, 1, true) then
        local adjust = cd.is_sure and move_back or note_fallback
        adjust(command, cd, ctx)
      end
    end
  end
end
