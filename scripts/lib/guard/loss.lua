-- One question for each delete, overwrite, move and discard: what would be lost? docs/undo.md has the answers.

local places = require "lib.guard.places"
local risks_of = require "lib.guard.risks"
local rules = require "lib.guard.rules"
local suggest = require "lib.guard.unless"

-- A copy that is not needed is made only if it is this small.
local CHEAP_BYTES, CHEAP_FILES = 32 * 1024 * 1024, 2000
local SHARED_TEMPORARY = rules.set "/tmp /var/tmp /private/tmp"
local NAMED = 3
local UNCOMMITTED = "before changed new leftover"

local function count(facts, kinds)
  local total = 0
  for kind in kinds:gmatch("%S+") do
    total = total + (facts[kind] or 0)
  end
  return total
end

local function files_text(number, kind) return number .. " " .. kind .. (number == 1 and "file" or "files") end

-- Sums the files of some `kinds`, and names the first few.
local function summary(risks, kinds, ctx)
  local total, names, seen = 0, {}, {}
  for _, risk in ipairs(risks) do
    local examples = risk.facts.examples or {}
    if not (examples[1] and seen[examples[1]]) then total = total + count(risk.facts, kinds) end
    for _, file in ipairs(examples) do
      if not seen[file] and #names < NAMED then names[#names + 1] = places.shown(file, ctx) end
      seen[file] = true
    end
  end
  return total, table.concat(names, ", ") .. (total > #names and names[1] and " and more" or "")
end

local function is_temporary(risk, ctx)
  for _, file in ipairs({ risk.facts.real, table.unpack(risk.facts.linked or {}) }) do
    if not places.is_temporary(file, ctx) then return false end
  end
  return true
end

-- The system's own files and a person's keys are judged by their names too, unless the session made them.
local function needs_names(risk, file, ctx)
  local facts = risk.facts
  if places.is_ordinary(file.path, ctx) then return false end
  if facts.output and not places.is_personal(file.path, ctx) then return true end
  local is_own = count(facts, "before leftover") == 0 and not facts.error and (facts.exists or risk.effect ~= "delete")
  local is_vital = file.access == "delete" and places.is_landmark(file.path, ctx)
  return not is_own and (is_vital or places.is_precious(file.path, ctx))
end

local function is_worth_a_look(risk, ctx)
  local file = risk.path
  if risk.is_git then
    return not (risk.selection.path ~= risk.command.cwd and places.is_declared_disposable(file, ctx))
  end
  -- Every program leaves things there, so a guess at all of it could only be slow.
  if risk.effect == "touch" and SHARED_TEMPORARY[file] and file ~= ctx.project.root then return false end
  -- No look is needed to know what deleting the whole project or home would cost.
  return not (
    places.is_declared_disposable(file, ctx)
    or risk.effect == "delete" and risk.selection.recursive and places.holds_project_or_home(file, ctx)
  )
end

-- What a reason starts with, where the line itself does not show the risk.
local function origin(risk)
  local script, folder = risk.command.origin, risk.command.failed_cd
  return (script and "in " .. script .. ", " or "") .. (folder and "as there is no folder " .. folder .. ", " or "")
end

local function refusal(lost, ctx)
  local total, names = summary(lost, "before", ctx)
  local is_cut, meanwhile, only_path = false, 0, lost[1].path
  for _, risk in ipairs(lost) do
    only_path = risk.path == only_path and only_path or nil
    is_cut, meanwhile = is_cut or risk.facts.error, meanwhile + count(risk.facts, "meanwhile")
  end
  local reason = ("%sthis %s %s %s%s, %s: %s. Nothing could bring %s back, so ask the user."):format(
    origin(lost[1]),
    lost[1].is_guess and "could" or "would",
    lost[1].verb,
    is_cut and "at least " or "",
    files_text(total, "uncommitted "),
    meanwhile > 0 and "which someone else changed during this session" or "from before this session",
    names,
    total == 1 and "it" or "them"
  )
  return suggest(rules.block(reason, lost[1].rule), lost[1].command, only_path, ctx)
end

-- Marks what the facts have settled, so that it is not judged by its name as well.
local function settle(risk, ctx)
  local facts = risk.facts
  if risk.drops_stash then
    -- With nothing to stash, it is an older stash that goes.
    risk.command.settled = count(facts, UNCOMMITTED) > 0
  elseif risk.is_git then
    -- Outside a repository git will fail, or is not looking where sandhost does.
    risk.command.settled = facts.repository or facts.error or risk.may_be_new or not risk.selection.git
  end
  for _, file in ipairs(risk.files or {}) do
    file.settled = not needs_names(risk, file, ctx)
  end
end

local function is_cheap(facts)
  return not facts.error and count(facts, UNCOMMITTED) <= CHEAP_FILES and count(facts, "uncommittedSize") <= CHEAP_BYTES
end

-- The person has said yes to losing these, so a copy is only a kindness.
local function waive(risk)
  risk.effect, risk.is_waived = "touch", true
  for _, file in ipairs(risk.files or {}) do
    file.settled = true
  end
end

-- "lost", "unseen" or "kept"; or nothing, if nothing needs doing.
local function outcome(risk)
  local facts = risk.facts
  if risk.may_be_commit and facts.isCommit or risk.may_be_new and not facts.exists then return nil end
  local at_risk = count(facts, risk.only_if_persons and "before" or UNCOMMITTED)
  if risk.effect == "touch" then return at_risk > 0 and is_cheap(facts) and "kept" or nil end
  if risk.effect == "delete" and facts.before then return "lost" end
  return facts.error and "unseen" or at_risk > 0 and "kept" or nil
end

local loss = {}

-- Looks at the disk, and marks the files and commands that it has settled. Gives a stop, and what to keep.
function loss.survey(commands, skipped, ctx)
  local risks, optional, selections = {}, {}, {}
  for _, risk in ipairs(risks_of(commands, skipped, ctx)) do
    if is_worth_a_look(risk, ctx) then table.insert(risk.effect == "touch" and optional or risks, risk) end
  end
  -- All looks share one time limit, so those that only decide on a cheap copy come last, and give up early.
  for _, risk in ipairs(optional) do
    risks[#risks + 1], risk.selection.limit = risk, CHEAP_FILES
  end
  for index, risk in ipairs(risks) do
    selections[index] = risk.selection
  end
  local seen = risks[1] and ctx.inspect(selections)
  if not seen or seen.unavailable then return nil, {} end

  local found = { lost = {}, unseen = {}, kept = {} }
  for index, risk in ipairs(risks) do
    risk.facts = seen.ok and seen.paths[index] or { error = seen.error, real = risk.selection.path }
    settle(risk, ctx)
    if is_temporary(risk, ctx) then
      risk.effect, risk.verb = "touch", nil
    end
    if outcome(risk) == "lost" and rules.is_lifted(risk.rule) then waive(risk) end
    local list = found[outcome(risk)]
    if list then list[#list + 1] = risk end
  end
  local unseen = found.unseen[1]
  local question = unseen and rules.cannot_see(unseen.facts.error, origin(unseen))
  return found.lost[1] and refusal(found.lost, ctx) or question, found.kept
end

-- Deleting scratch files, or writing over the session's own work, is not worth a word.
local function is_news(risk, ctx)
  local facts = risk.facts
  if not risk.verb or risk.effect == "touch" and not risk.is_waived then return false end
  if risk.effect ~= "delete" then return facts.before ~= nil end
  if facts.changed or risk.is_git and facts.new then return true end
  for _, file in ipairs(facts.examples or {}) do
    if not places.is_scratch(file, ctx) then return true end
  end
  return false
end

local function tell(kept, id, ctx)
  local news = {}
  for _, risk in ipairs(kept) do
    news[#news + 1] = is_news(risk, ctx) and risk or nil
  end
  if not news[1] then return end
  local total, names = summary(news, "before changed new", ctx)
  local way_back = id and "A copy is kept; to put it back, run: sandhost undo " .. id or "A copy would be kept."
  local verb = news[1].verb:gsub("y$", "ie") .. "s"
  ctx.notify("info", ("This %s %s (%s). %s"):format(verb, files_text(total, "uncommitted "), names, way_back))
end

local function no_copy(needed, why, ctx)
  local total, names = summary(needed, UNCOMMITTED, ctx)
  local what = files_text(total, "uncommitted ") .. (names == "" and "" or " (" .. names .. ")")
  return rules.ask(
    ("this would lose %s, and no copy can be kept: %s. Ask the user."):format(what, why),
    "files.no-copy"
  )
end

local function keep_all(risks, ctx)
  local selections = {}
  for index, risk in ipairs(risks) do
    selections[index] = risk.selection
  end
  return risks[1] and ctx.keep(selections) or { ok = true }
end

-- Has the copies made. Gives a stop if one that is needed cannot be.
function loss.keep(kept, ctx)
  local needed, wanted = {}, {}
  for _, risk in ipairs(kept) do
    table.insert(risk.effect == "touch" and wanted or needed, risk)
  end
  local first = keep_all(needed, ctx)
  local stop = not first.ok and no_copy(needed, first.error, ctx)
  if stop then return stop end
  -- If the person will do without a whole copy, what is cheap is still kept.
  for _, risk in ipairs(first.ok and {} or needed) do
    wanted[#wanted + 1] = is_cheap(risk.facts) and risk or nil
  end
  local second = keep_all(wanted, ctx)
  local made = first.ok and needed or {}
  if second.ok then table.move(wanted, 1, #wanted, #made + 1, made) end
  tell(made, first.id or second.id, ctx)
end

return loss
