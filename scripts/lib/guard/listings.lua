-- A command that gets its files from `find` or `git ls-files` reaches only those that are listed.

local rules = require "lib.guard.rules"

local FEEDERS = rules.set "find xargs"
local PASS_ON = rules.set "xargs sort grep head tail uniq read"

local function listing_for(command)
  local earlier = command.previous
  while earlier and not earlier.lists do
    local passes_on = PASS_ON[earlier.name] and not earlier.files[1]
    local is_sibling = earlier.name == command.name and earlier.via[1]
    if not (passes_on or is_sibling) then return nil end
    earlier = earlier.previous
  end
  return earlier and earlier.lists
end

-- Narrows the selection of one of the command's files.
return function(selection, file, command)
  local is_fed = FEEDERS[command.via[#command.via]] and file.path:find("*", 1, true) or file.path:find("/**/", 1, true)
  local listing = is_fed and listing_for(command)
  if not listing then return end
  if listing.folders and file.access == "delete" and file.path:find("*", 1, true) then
    selection.path = selection.path .. "/"
  end
  if listing.git[1] then
    selection.git, selection.recursive = listing.git, true
  elseif listing.shallow or not file.recursive then
    selection.exclude = listing.exclude
  end
end
