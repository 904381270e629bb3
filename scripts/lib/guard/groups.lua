-- The rule groups of shell-guard, in order. `command` judges one command of a line, and `tool` a call that has none.

local cloud = require "lib.guard.cloud"
local data = require "lib.guard.data"
local git = require "lib.guard.git"

return {
  { name = "files", command = require "lib.guard.files" },
  { name = "git", command = git.command, tool = git.tool },
  { name = "system", command = require("lib.guard.system").command },
  { name = "data", command = data.command, tool = data.tool },
  { name = "cloud", command = cloud.command, tool = cloud.tool },
  { name = "code", command = require "lib.guard.code" },
}
