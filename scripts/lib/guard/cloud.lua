-- What is kept elsewhere: cloud resources, clusters, containers' volumes, hosted repositories and other services.
-- Most commands concern none of that, so the modules that judge it are loaded only when one does.

local calls = require "lib.guard.calls"
local data = require "lib.guard.data"
local re = require "sandhost.re"
local rules = require "lib.guard.rules"
local system = require "lib.guard.system"

-- By program: how it is judged. All but `http` and `local` are functions of platforms.lua.
local KINDS = {}
for kind, names in pairs({
  http = "curl wget http https xh xhs curlie invoke-webrequest invoke-restmethod",
  kubectl = "kubectl oc",
  docker = "docker podman nerdctl docker-compose podman-compose",
  gh = "gh glab",
  rsync = "rsync",
  scp = "scp",
  other = [[
    aws gcloud az doctl hcloud linode-cli oci ibmcloud scw openstack eksctl heroku fly flyctl vercel netlify railway
    firebase wrangler supabase pscale neonctl turso terraform tofu terragrunt pulumi cdk cdktf sam amplify azd
    serverless sls vagrant kops vault gsutil s3cmd mc rclone bq helm helmfile argocd velero azcopy kafka-topics
    kafka-topics.sh flux
  ]],
  -- What these delete is a package, a process, a setting or a file that is committed, or their operands are names.
  ["local"] = [[
    git svn fossil jj p4 gt npm pnpm yarn bun deno node python ruby perl php pip pipx uv poetry pdm conda mamba
    micromamba cargo rustup go gem bundle composer nuget brew port apt apt-get aptitude dpkg dnf yum zypper pacman apk
    snap flatpak nix nix-env nix-store nix-collect-garbage make just task rake mvn mvnw gradle gradlew bazel cmake
    ninja turbo nx pytest jest vitest mocha tox nox playwright playwright-cli cypress ctest pm2 systemctl service
    launchctl ip route nft ufw iptables tc nmcli module defaults xattr xcrun adb kind k3d molecule tr tldr sandhost
    bash sh zsh coverage
  ]],
}) do
  for name in names:gmatch("%S+") do
    KINDS[name] = kind
  end
end

local MAY_DELETE = [[\.\w*(?i:delete|destroy|purge|terminate|drop|clear)\w*\(]]

local cloud = {}

local function judge(command, ctx)
  local kind, code = KINDS[command.name], command.code
  if code and code.language ~= "shell" and re.test(MAY_DELETE, code.text) then
    return require("lib.guard.tools").code(code.text)
  elseif kind == "local" then
    local action = command.name ~= "git" and command.operands[1]
    return (action == "unpublish" or action == "yank" and not command.flags["--undo"])
      and rules.block("this withdraws a release that others may depend on. Ask the user to do it.", "cloud.unpublish")
  elseif kind == "http" then
    return require("lib.guard.http").command(command)
  elseif kind then
    return require("lib.guard.platforms")[kind](command, ctx)
  end
  local has_no_table = rules.is_unknown(command) or not command.files[1] and command.name:find("[-_]")
  if not has_no_table or data.knows(command.name) or system.knows(command.name) then return end
  return require("lib.guard.tools").command(command, ctx)
end

function cloud.command(command, ctx)
  local answer = judge(command, ctx)
  return answer and not rules.only_pretends(command) and answer
end

function cloud.tool(event)
  local call = calls.of(event)
  if not call then return end
  local answer, is_request = require("lib.guard.http").call(call)
  return answer or not is_request and require("lib.guard.tools").call(call)
end

return cloud
