-- The disk is seen before a line runs, so a link that git brings back earlier in the line is still only in a commit.

local rules = require "lib.guard.rules"

local CHECKS_OUT = rules.set "checkout switch merge cherry-pick"

-- The commit or stash whose files the command puts in the working tree.
return function(command)
  if command.name ~= "git" then return nil end
  local action, operand, stash = table.unpack(command.operands, 1, 3)
  if action == "stash" and (operand == "pop" or operand == "apply") then
    return stash and stash:gsub("^%d+$", "stash@{%0}") or "stash@{0}"
  end
  return CHECKS_OUT[action] and operand or nil
end
