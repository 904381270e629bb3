-- Code that comes from the network and runs unread.

local rules = require "lib.guard.rules"

local DOWNLOADERS = rules.set [[
  curl wget fetch http https xh aria2c nc ncat netcat socat lynx urlopen invoke-webrequest invoke-restmethod
]]

local function is_downloaded(command)
  for _, origin in ipairs(command.code.from) do
    if DOWNLOADERS[origin] then return true end
  end
  for _, redirect in ipairs(command.redirects) do
    if redirect.op == "<" and redirect.target:find("^/dev/tcp/") then return true end
  end
end

return function(command, _, line)
  if #line.unresolved == 0 or not command.code then return end
  return is_downloaded(command)
    and rules.block(
      "this runs a download unread, which could take or destroy any of the user's files. Ask the user to run it.",
      "code.download"
    )
end
