-- The one setting of shell-guard that would let a stopped call pass, for `sandhost why` to show.

local places = require "lib.guard.places"
local rules = require "lib.guard.rules"

local LONGEST_ENTRY = 200
local BY_PATH = rules.set "files.delete files.empty"

local function quoted(word) return word:find("^[%w%-_./:=@%%+,]+$") and word or "'" .. word:gsub("'", "'\\''") .. "'" end

local function command_entry(command)
  -- A program's bare name would allow all that it can do.
  if not command.known or command.origin or not command.argv[2] then return nil end
  local words = {}
  for index, word in ipairs(command.argv) do
    words[index] = quoted(word)
  end
  local entry = table.concat(words, " ")
  return #entry <= LONGEST_ENTRY and entry or nil
end

-- Adds it to `stop`, which may be nil. `file` is the one path that the stop is about, if there is one.
return function(stop, command, file, ctx)
  if not stop or stop.unless then return stop end
  if BY_PATH[stop.rule] then
    local is_narrow = file and not file:find("…", 1, true) and not places.is_indispensable(file, ctx)
    stop.unless = is_narrow and { disposable = rules.pattern_for(file, ctx) } or nil
  elseif command and not (stop.rule or ""):find("^code%.") then
    local entry = command_entry(command)
    stop.unless = entry and { allow = entry }
  end
  return stop
end
