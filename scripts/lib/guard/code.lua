-- Code that comes from the network and runs unread.

local rules = require "lib.guard.rules"

local DOWNLOADERS = rules.set [[
  curl wget fetch http https xh aria2c nc ncat netcat socat lynx urlopen invoke-webrequest invoke-restmethod
]]

return function(command, _, line)
  if #line.unresolved == 0 or not command.code then return end
  for _, origin in ipairs(command.code.from) do
    if DOWNLOADERS[origin] then
      return rules.block(
        "this runs a download unread, which could take or destroy any of the user's files. Ask the user to run it.",
        "code.download"
      )
    end
  end
end
