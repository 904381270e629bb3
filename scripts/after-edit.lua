-- Runs tasks on the files that a tool call has changed, and gives their failures to the model.

local changes = require "lib.checks.changes"
local tasks = require "lib.checks.tasks"

local MOST_REMEMBERED = 2000
local MOST_FILES = 1000
local MOST_OUTPUT = 8000

local function after_call(event, ctx)
  local files, is_unsure = changes.of_call(event, ctx)
  local state = ctx.state
  -- By file: when the tasks last had it. A formatter's own changes are older than that.
  local checked = state.checked or {}
  for _, file in ipairs(is_unsure and changes.on_disk(ctx) or {}) do
    if (file.modified or 0) > (checked[file.path] or 0) then files[#files + 1] = file.path end
  end
  if not files[1] then return end
  files = table.move(files, 1, math.min(#files, MOST_FILES), 1, {})

  local outcome = tasks.run(ctx, files, MOST_OUTPUT)
  if (state.count or 0) > MOST_REMEMBERED then checked, state.count = {}, 0 end
  for _, file in ipairs(files) do
    state.count = (state.count or 0) + (checked[file] and 0 or 1)
    checked[file] = ctx.now()
  end
  if outcome.problem and outcome.problem ~= state.told then ctx.notify("warn", outcome.problem) end
  state.checked, state.told = checked, outcome.problem
  return outcome.failures and { context = "Your last change was checked. " .. outcome.failures }
end

return {
  description = "Runs your linter or formatter on each edited file, and gives failures to the model",
  permissions = { "context", "inspect", "run:*" },
  settings = {
    tasks = {
      type = "tasks",
      default = { "lint" },
      example = { command = { "ruff", "check", "{files}" }, files = { "*.py" } },
      description = "What to run on changed files, in order",
    },
  },
  hooks = { ["tool:post"] = after_call },
}
