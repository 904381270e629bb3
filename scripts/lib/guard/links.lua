-- Where the files of a call really are.

local RENAMES = { delete = true, move = true }
-- The host takes this many paths in a call.
local MOST_FILES = 5000

-- Adds to `files` each place that one of them leads to. Gives an error if the disk is there and cannot be read.
return function(files, ctx)
  local selections, asked = {}, {}
  for _, file in ipairs(files) do
    if
      file.access ~= "use"
      and not file.path:find("…", 1, true)
      and not file.path:find("**", 1, true)
      and #asked < MOST_FILES
    then
      asked[#asked + 1] = file
      selections[#asked] =
        { path = file.exact or file.path, follow = not RENAMES[file.access], count = false, commit = file.commit }
    end
  end
  local seen = asked[1] and ctx.granted("inspect") and ctx.inspect(selections)
  if not seen or seen.unavailable then return nil end
  for index, facts in ipairs(seen.paths or {}) do
    local file = asked[index]
    file.is_absent = not facts.exists and not facts.error and facts.real == file.path
    for _, real in ipairs({ facts.real or file.path, table.unpack(facts.linked or {}) }) do
      if real ~= file.path then
        files[#files + 1] =
          { path = real, access = file.access, named = file.path .. " leads to " .. real .. ", which" }
      end
    end
  end
  return seen.error
end
