-- The rule groups of shell-guard, in order. `command` judges one command of a line, and `tool` a call that has none.

return {
  { name = "files", command = require "lib.guard.files" },
  { name = "git", command = require "lib.guard.git" },
  { name = "system", command = require "lib.guard.system" },
  { name = "data", command = require "lib.guard.data" },
  { name = "cloud", command = require "lib.guard.cloud" },
  { name = "code", command = require "lib.guard.code" },
}
