-- Cloud resources, clusters, containers' volumes and hosted repositories.

local re = require "sandhost.re"
local rules = require "lib.guard.rules"

local block, ask, has, mentions = rules.block, rules.ask, rules.has, rules.mentions

local DESTROYS =
  "this would destroy remote resources or their data. Show the plan or list them first, and let the user do it."

-- In these, one of the verbs among the subcommands is enough.
local PLATFORMS = rules.set [[
  aws gcloud az doctl hcloud linode-cli oci ibmcloud scw openstack eksctl heroku fly flyctl vercel netlify railway
  firebase wrangler supabase pscale neonctl turso terraform tofu terragrunt pulumi cdk cdktf sam amplify azd
  serverless sls vagrant kops vault gsutil s3cmd mc rclone bq helm helmfile argocd velero kafka-topics
  kafka-topics.sh
]]
local VERBS = {
  "delete",
  "destroy",
  "terminate",
  "purge",
  "uninstall",
  "rb",
  "nuke",
  "delete%-%S+",
  "terminate%-%S+",
  "%S+%-delete%S*",
  "%S+:delete",
  "%S+:destroy",
  "pg:reset",
  "purge%-queue",
  "schedule%-key%-deletion",
  "state rm",
  "stack rm",
  "secrets disable",
}
-- Deleting these loses nothing that cannot be had again.
local SLIGHT = {
  "config",
  "configurations",
  "plugin",
  "plugins",
  "extension",
  "components",
  "workspace",
  "repo",
  "env",
  "alias",
  "cache",
  "delete%-message%S*",
  "delete%-tags",
  "describe%S*",
  "list%S*",
  "get%S*",
  "show",
  "search",
  "logs",
  "ls",
  "cp",
}
local WHOLE_KINDS = [[(?:^|[ ,])(?:all|ns|namespaces?|pvc?s?|persistentvolume\w*|crds?|customresourcedefinitions?]]
  .. [[|nodes?|sts|statefulsets?|deploy|deployments?|secrets?)(?:[ ,/.]|$)]]
local INFRASTRUCTURE = [[:9200\b|:5984\b|elastic|opensearch|\bprod|googleapis|amazonaws|digitalocean|cloudflare]]
  .. [[|api\.github\.com/repos/[^/]+/[^/ ]+/?(?: |$)]]

local checks = {}

function checks.kubectl(command)
  if command.operands[1] ~= "delete" then
    return command.operands[1] == "drain" and ask("this evicts every pod of a node. Ask the user.")
  end
  if has(command, "--all -A --all-namespaces") or re.test(WHOLE_KINDS, command.operands[2] or "") then
    return block(DESTROYS)
  end
  return not (command.operands[2] or ""):find("^[pj]o") and ask(DESTROYS)
end
checks.oc = checks.kubectl

function checks.docker(command)
  local phrase = rules.phrase(command)
  if mentions(phrase, { "run", "exec", "build" }) then return end
  local takes_volumes = has(command, "-v --volumes") and mentions(phrase, { "down", "system prune" })
  if takes_volumes or mentions(phrase, { "volume rm", "volume remove", "volume prune", "system reset" }) then
    return block("this deletes Docker volumes, and the data in them. Leave the volumes, or ask the user.")
  end
  return (
    mentions(phrase, { "system prune" }) and has(command, "-a --all")
    or mentions(phrase, { "rm" }) and has(command, "-f") and not command.known
  ) and ask("this removes containers that may not be this project's. Name the ones you mean.")
end
checks.podman, checks.nerdctl, checks["docker-compose"] = checks.docker, checks.docker, checks.docker

function checks.gh(command)
  local method = command.flags["-X"] or command.flags["--method"]
  local deletes = command.operands[2] == "delete"
    and not mentions(rules.phrase(command), { "cache", "alias", "label", "run" })
  return (deletes or command.operands[1] == "api" and tostring(method):upper() == "DELETE") and block(DESTROYS)
end
checks.glab = checks.gh

function checks.curl(command)
  local method, urls = command.flags["-X"] or command.flags["--request"], table.concat(command.operands, " ")
  return tostring(method):upper() == "DELETE" and re.test(INFRASTRUCTURE, urls) and ask(DESTROYS)
end

function checks.npm(command) return command.operands[1] == "unpublish" and block(DESTROYS) end

function checks.rsync(command)
  local target, deletes = command.operands[#command.operands] or "", false
  for flag in pairs(command.flags) do
    deletes = deletes or flag:find("^%-%-del")
  end
  local is_wide = target:find(":/?%a*/?$") or target:find(":~/?$") or (command.operands[1] or ""):find("empty")
  return deletes and is_wide and target:find("^[^/]+:") and not has(command, "-n") and block(DESTROYS)
end

local function platform(command)
  local words = { table.unpack(command.operands, 1, math.min(#command.operands, 5)) }
  local phrase = " " .. table.concat(words, " ") .. " "
  if has(command, "-n") and (command.name == "rclone" or command.name == "gsutil" or command.name == "s3cmd") then
    return
  end
  if mentions(phrase, { "plan", "preview" }) and command.name ~= "az" or has(command, "--preview-only") then return end
  local is_sync = mentions(phrase, { "sync", "rsync", "mirror" })
  if is_sync and (has(command, "--delete -d --remove --delete-removed") or command.name == "rclone") then
    local source = command.operands[#command.operands - 1] or ""
    local is_deploy = re.test([[^(?:\./)?(?:[\w-]+/)?(?:dist|build|out|public|_?site)/?$]], source)
    return not is_deploy and ask("this sync deletes whatever the source lacks. Try it as a dry run first.")
  end
  local removes_many = mentions(phrase, { "rm", "del", "remove" })
    and (has(command, "-r -R --recursive -f --force --yes") or phrase:find("%*") or command.name:find("^s[el][rs]"))
  if removes_many or has(command, "-destroy --delete") or command.name == "pulumi" and words[1] == "down" then
    return not mentions(phrase, SLIGHT) and block(DESTROYS)
  end
  if command.name == "aws" then phrase = " " .. (words[2] or "") .. " " end -- the first word is only the service
  local verb = mentions(phrase, VERBS)
  return verb and not mentions(" " .. phrase:sub(1, phrase:find(verb, 1, true) + #verb), SLIGHT) and block(DESTROYS)
end

return function(command)
  local check = checks[command.name] or PLATFORMS[command.name] and platform
  return check and not rules.only_pretends(command) and check(command)
end
