-- The files that are only named like a secret, as the disk shows.

local keys = require "lib.guard.keys"
local places = require "lib.guard.places"

-- Each look is a call to the host, of which a policy has few.
local MOST_LOOKS = 12

-- Gives the test for the files of one call.
return function(ctx)
  local known, looks = {}, 0

  -- Nothing if it holds anything of the person's, or cannot be seen.
  local function look(path)
    if known[path] == nil and looks < MOST_LOOKS and ctx.granted("inspect") then
      looks = looks + 1
      local facts = (ctx.inspect({ { path = path, follow = true } }).paths or {})[1]
      known[path] = facts and not (facts.error or facts.before or facts.changed or facts.leftover) and facts or false
    end
    return known[path]
  end

  return function(file)
    if file.access == "read" or file.access == "use" then
      -- A key that the project has committed for its tests.
      local facts = keys.may_be_fixture(file.path, ctx) and look(file.path)
      return facts and facts.committed and not facts.new
    end
    if file.access == "move" or not places.in_project(file.path, ctx) then return false end
    -- A glob's `path` is only an example of what it might match.
    local facts = look(file.glob)
    if file.access == "delete" then return facts and (not facts.committed or file.glob ~= file.path) end
    return facts and facts.new and not facts.committed
  end
end
