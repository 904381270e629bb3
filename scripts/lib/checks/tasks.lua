-- Runs a policy's tasks, and words their failures.

local tasks = {}

-- Both ends of a long text, in whole characters.
local function shortened(text, most)
  if #text <= most then return text end
  local head, tail = utf8.offset(text, 0, most // 2), utf8.offset(text, 0, #text - most // 2 + 8)
  return text:sub(1, head - 1) .. "\n…\n" .. text:sub(tail)
end

-- `changed` is a list of paths, or nil for the whole project. Returns a table with:
--   passed   true if all of them did
--   failures for the model, in at most about `room` bytes
--   problem  for the person, if a task could not run
function tasks.run(ctx, changed, room)
  local failed, outcome = {}, { passed = true }
  for _, name in ipairs(ctx.config.tasks) do
    local result = ctx.run(name, { changed = changed })
    outcome.passed = outcome.passed and result.ok
    if result.cancelled or result.unavailable then
      return {}
    elseif not result.ok and (result.code or result.timedOut) then
      local how = result.error or "it failed with status " .. result.code
      failed[#failed + 1] = ('The task "%s" does not pass: %s.\n%s'):format(name, how, result.output)
    elseif not result.ok then
      outcome.problem = ('the task "%s" did not run: %s'):format(name, result.error)
    end
  end
  for index, text in ipairs(failed) do
    failed[index] = shortened(text, math.max(room // #failed, 100))
  end
  outcome.failures = failed[1] and table.concat(failed, "\n\n")
  return outcome
end

return tasks
