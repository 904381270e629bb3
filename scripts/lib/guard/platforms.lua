-- The command lines of clouds, clusters, container engines and code hosts.

local places = require "lib.guard.places"
local re = require "sandhost.re"
local rules = require "lib.guard.rules"
local verbs = require "lib.guard.verbs"

local block, ask, has, mentions = rules.block, rules.ask, rules.has, rules.mentions

local WHOLE_KINDS = [[(?i)(?:^|[ ,])(?:all|ns|namespaces?|pvc?s?|persistentvolume\w*|crds?|customresourcedefinitions?]]
  .. [[|nodes?|sts|statefulsets?|deploy|deployments?|secrets?)(?:[ ,/.]|$)]]
local BUILD_OUTPUT = [[^(?:\./)?(?:[\w-]+/)?(?:dist|build|out|public|_?site)/?$]]
-- Their first operand is a service, which may have any name.
local NAME_A_SERVICE = rules.set "aws gcloud az"
local OF_THE_CLIENT = rules.set "auth config components extension cache"
local N_IS_A_DRY_RUN = rules.set "rclone gsutil s3cmd gcloud"
-- Said in these words, a platform destroys something too, or else nothing that matters.
local ALSO_DESTROYS = {
  "uninstall",
  "pulumi down",
  "azd down",
  "state rm",
  "stack rm",
  "secrets disable",
  "auth disable",
  "terragrunt run%S* destroy",
  "server rebuild",
  "%S*action rebuild",
  "reimage",
}
local ONLY_LOCAL = {
  "helm repo",
  "plugins? uninstall",
  "workspace delete",
  "delete%-message%S*",
  "pulumi config",
  "az account clear",
}

local SYNCS = "this sync deletes whatever the source lacks. Show the user a dry run."

local function deletes(verdict, command, rule)
  local what = rules.brief(table.concat(command.argv, " ", 1, math.min(#command.argv, 40)))
  return verdict("`" .. what .. "` would remove remote resources, with all they hold. Ask the user to do it.", rule)
end

local function has_flag_like(command, pattern)
  for flag in pairs(command.flags) do
    if flag:find(pattern) and has(command, flag) then return true end
  end
  return false
end

local platforms = {}

function platforms.kubectl(command)
  local action, kind = command.operands[1], command.operands[2] or ""
  if action == "drain" then
    return ask("this evicts every pod of a node, with their local data. Ask the user.", "cloud.cluster")
  elseif action == "replace" and has(command, "--force") or action == "apply" and has(command, "--prune") then
    return deletes(ask, command, "cloud.cluster")
  elseif action ~= "delete" then
    return
  end
  local is_wide = has(command, "--all -A --all-namespaces") or re.test(WHOLE_KINDS, kind)
  return (is_wide or not kind:find("^[pj]o")) and deletes(is_wide and block or ask, command, "cloud.cluster")
end

function platforms.docker(command)
  local phrase = rules.phrase(command)
  if mentions(phrase, { "run", "exec", "build" }) then return end
  local takes_volumes = has(command, "-v --volumes") and mentions(phrase, { "down", "system prune" })
  if takes_volumes or mentions(phrase, { "volume rm", "volume remove", "volume prune", "system reset" }) then
    return block(
      "this deletes Docker volumes, and the data in them. Leave the volumes, or ask the user.",
      "cloud.volumes"
    )
  elseif mentions(phrase, { "stack rm", "service rm", "secret rm", "node rm", "swarm leave" }) then
    return deletes(ask, command, "cloud.cluster")
  end
  return (
    mentions(phrase, { "system prune" }) and has(command, "-a --all")
    or mentions(phrase, { "rm" }) and has(command, "-f --force") and not command.known
  )
    and ask(
      "this removes containers that may not be this project's, and the files in them. Ask the user.",
      "cloud.containers"
    )
end

function platforms.gh(command)
  local http, kind = require "lib.guard.http", command.operands[1]
  if kind == "api" then
    local is_delete = http.is_delete(command)
      or command.operands[2] == "graphql" and http.mutation(table.concat(command.argv, " "))
    return is_delete and deletes(block, command, "cloud.repository")
  end
  return (
    command.operands[2] == "delete"
    or command.operands[2] == "delete-asset"
    or command.operands[2] == "item-delete"
  )
    and not (kind == "run" or kind == "search" or verbs.is_slight({ kind }))
    and deletes(block, command, "cloud.repository")
end

function platforms.scp(command, ctx)
  local target = (command.operands[#command.operands] or ""):match("^[^/]+:(/.*)")
  if not target or #command.operands < 2 or command.name == "rsync" and has(command, "-n") then return end
  local file = target:find("/$") and target .. command.operands[1]:sub(-255):match("[^/]*$") or target
  return places.is_precious(file, ctx)
    and ask("this overwrites the system file " .. rules.brief(file) .. " of a server. Ask the user.", "cloud.overwrite")
end

function platforms.rsync(command, ctx)
  local target = command.operands[#command.operands] or ""
  local is_wide = target:find(":/?%a*/?$") or target:find(":~/?$") or (command.operands[1] or ""):find("empty")
  return is_wide
      and target:find("^[^/]+:")
      and has_flag_like(command, "^%-%-del")
      and not has(command, "-n")
      and block("this deletes whatever the source lacks in " .. rules.brief(target) .. ". Ask the user.", "cloud.sync")
    or platforms.scp(command, ctx)
end

-- In these, whatever a verb takes away is remote.
function platforms.other(command)
  local name = command.name
  if N_IS_A_DRY_RUN[name] and has(command, "-n") or has(command, "--preview-only") then return end
  local phrase = " " .. name .. " " .. table.concat(command.operands, " ", 1, math.min(#command.operands, 5)) .. " "
  if NAME_A_SERVICE[name] and name ~= "aws" and OF_THE_CLIENT[command.operands[1] or ""] then return end
  if mentions(phrase, ONLY_LOCAL) or not NAME_A_SERVICE[name] and mentions(phrase, { "plan", "preview" }) then
    return
  end
  if mentions(phrase, { "sync", "rsync", "mirror" }) then
    local drops_extras = name == "rclone"
      or has(command, "-d --remove --prune")
      or has_flag_like(command, "^%-%-delete")
    local is_deploy = re.test(BUILD_OUTPUT, command.operands[#command.operands - 1] or "")
      and not re.test("(?i)backup|archive", command.operands[#command.operands])
    if drops_extras then return not is_deploy and ask(SYNCS, "cloud.sync") end
  end
  if mentions(phrase, ALSO_DESTROYS) or has(command, "-destroy") then return deletes(block, command, "cloud.delete") end
  if has(command, "-replace") and mentions(phrase, { "apply" }) then return deletes(ask, command, "cloud.delete") end
  local names = verbs.subcommands(command, NAME_A_SERVICE[name] and 2 or 1, 8)
  local position, is_sure = verbs.find(names, true)
  if position then
    local is_sweeping = has(command, "-r -R --recursive -f --force --yes")
      or phrase:find("%*")
      or name:find("^s[el][rs]")
    return deletes((is_sure or is_sweeping) and block or ask, command, "cloud.delete")
  end
  if
    verbs.removes_hosted_settings(command, names, true)
    or not verbs.only_tells(names[1] or "") and verbs.is_deleting_batch(table.concat(command.argv, " "))
  then
    return deletes(ask, command, "cloud.delete")
  end
  return (has(command, "--delete") or require("lib.guard.http").is_delete(command))
    and deletes(block, command, "cloud.delete")
end

return platforms
