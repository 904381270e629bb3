-- The disk is seen before a line runs, so a risk to what the line has moved or linked is a risk to where that is now.

local path = require "sandhost.path"
local places = require "lib.guard.places"

local moves = {}

function moves.of(command)
  local copy, name = command.copy, command.name
  if not copy or command.remote or not (name == "mv" or name == "git" or name == "ln") then return nil end
  local move = { target = path.normalise(copy.target), is_link = name == "ln", sources = {}, by_name = {} }
  for index, source in ipairs(copy.sources) do
    source = source:gsub("…", "*"):gsub("/+%.?$", "")
    move.sources[index], move.by_name[source:match("[^/]*$")] = source, source
  end
  return move
end

-- The paths, as they are now, that `risk` will find where the move has put them.
local function reached(move, risk)
  local at, selection, only = risk.path, risk.selection, not move.sources[2] and move.sources[1]
  local follows = selection.follow or selection.path:find("/%.?$")
  if places.inside(move.target, at) then
    local rest = at:sub(#move.target + 2)
    local name, below = rest:match("^([^/]*)(.*)")
    if name:find("[*?[]") and not move.is_link then return move.sources end
    local found = { only and only .. "/" .. rest or nil }
    found[#found + 1] = move.by_name[name]
        and (follows or below ~= "" or not move.is_link)
        and move.by_name[name] .. below
      or nil
    return found
  end
  if move.is_link then return at == move.target and follows and move.sources or {} end
  local holds = at == move.target or selection.recursive and places.inside(at, move.target)
  return (holds or at:find("[*?[]") and path.glob(at .. "/**", move.target)) and move.sources or {}
end

function moves.carry(move, risk, add)
  for _, now in ipairs(not (risk.is_git or risk.selection.source) and reached(move, risk) or {}) do
    local selection = { path = now, recursive = risk.selection.recursive, follow = move.is_link }
    add({ effect = risk.effect, rule = risk.rule, verb = risk.verb, path = now, selection = selection })
  end
  -- For the ways that are not followed here, such as `git clean`.
  for _, source in ipairs(not (move.is_link or move.is_kept or risk.only_if_persons) and move.sources or {}) do
    move.is_kept = true
    add({ effect = "touch", path = source, selection = { path = source } })
  end
end

return moves
