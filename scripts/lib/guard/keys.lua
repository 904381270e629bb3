-- The files that hold secrets, by their names.

local path = require "sandhost.path"

-- These can be anywhere, and a project may commit one for its tests or its settings.
local ANYWHERE = {
  "{.env,.env.*,*.env,.envrc,.dev.vars,.dev.vars.*,.secrets,.netrc,_netrc,.pgpass,.my.cnf,.htpasswd,.git-credentials}",
  "{id_rsa,id_dsa,id_ecdsa,id_ed25519,id_ecdsa_sk,id_ed25519_sk,*.key,*key*.pem,*priv*.pem,*.p12,*.pfx,*.jks,*.ppk}",
  "{*.keystore,*.p8,*.kdbx,*.keytab,server.pem,credentials.json,service-account*.json,serviceAccountKey.json}",
  "{.npmrc,.pypirc,.dockercfg,.s3cfg,.vault-token,.vault_pass*,.sentryclirc,kubeconfig,*.kubeconfig}",
  "{*.tfstate,*.tfstate.backup,secret.tfvars,secrets.tfvars,secrets.auto.tfvars,.streamlit/secrets.toml}",
  "{client_secret_*.json,*-firebase-adminsdk-*.json}",
}
local PERSONAL = {
  "~/{.ssh,.gnupg,.aws,.azure,.kube,.oci,.config/gcloud,.config/op,.config/sops/age,.password-store}/**",
  "~/{Library/Keychains,.local/share/keyrings}/**",
  "~/{.docker/config.json,.config/gh/hosts.yml,.config/hub,.config/glab-cli/config.yml,.config/git/credentials}",
  "~/{.cargo/credentials*,.gem/credentials,.terraformrc,.terraform.d/credentials*,.pulumi/credentials.json,.boto}",
  "~/{.config/rclone/rclone.conf,.config/doctl/config.yaml,.config/containers/auth.json,.databrickscfg,.mylogin.cnf}",
  "~/{.cache/huggingface/token,.kaggle/kaggle.json,.composer/auth.json,.config/composer/auth.json,.fly/config.yml}",
  "~/{.claude/.credentials.json,.codex/auth.json,.gemini/oauth_creds.json,.hydra-acp/auth-token}",
  "~/{.config/github-copilot/apps.json,.config/github-copilot/hosts.json,.local/share/opencode/auth.json}",
  "{/etc/shadow,/etc/gshadow,/etc/ssh/*_key,/proc/*/environ,/run/secrets/**,/var/run/secrets/**}",
}
local PUBLIC = {
  "*.{example,sample,template,tmpl,tpl,dist,defaults,schema,pub,md}",
  "{example,sample,template}.env",
  ".env.{example,sample,template}.*",
  ".env.d.ts",
  "*pub*.{pem,key}",
}
local READABLE = { "~/.ssh/{config,known_hosts*,authorized_keys}", "~/.aws/config" }
-- Usual files among those, for a glob to be tried against.
local LIKELY = { ".env.{local,prod,production}", "~/.aws/credentials", "~/.kube/config" }

-- Each of these costs a walk through the folder, so the rarer names are looked for only at its top.
local AT_ANY_DEPTH = { ".env*", ".dev.vars*", ".npmrc", "*.tfstate*", "*.key", "*key*.pem" }
local TEMPLATES = { "*.example", "*.sample", "*.template", "*.dist" }

-- Even committed, the others hold real secrets more often than not.
local FIXTURES = {
  "{test,tests,testdata,test_data,test-data,testing,spec,specs,e2e,fixture,fixtures,__fixtures__,__tests__}/**",
  "{example,examples,sample,samples,demo,mocks,__mocks__}/**",
  "{.env.test,.env.testing,.env.ci,.env.development,.env.dev,test.env,.npmrc,.envrc,debug.keystore}",
}

local function joined(first, second) return table.move(second, 1, #second, #first + 1, { table.unpack(first) }) end

local SECRET = joined(ANYWHERE, PERSONAL)

local keys = { patterns = joined(SECRET, LIKELY) }

function keys.is_template(file) return path.glob(PUBLIC, file) end

function keys.is_secret(file, access, ctx)
  if access == "attributes" or not path.glob(SECRET, file, ctx.home) or keys.is_template(file) then return false end
  return not ((access == "read" or access == "use") and path.glob(READABLE, file, ctx.home))
end

-- The files of secrets below a folder, each as { path, is_ignored }; or nil, where the disk cannot be seen.
function keys.below(folder, ctx)
  if not ctx.granted("inspect") then return nil end
  local selections, found = {}, {}
  local function select(glob) selections[#selections + 1] = { path = glob, recursive = false, exclude = TEMPLATES } end
  for _, pattern in ipairs(ANYWHERE) do
    for name in pattern:gmatch("[^{,}]+") do
      select(folder .. "/" .. name)
    end
  end
  for _, name in ipairs(AT_ANY_DEPTH) do
    select(folder .. "/**/" .. name)
  end
  local reply = ctx.inspect(selections)
  for _, facts in ipairs(reply.ok and reply.paths or {}) do
    if facts.error then return nil end
    local is_committed = facts.committed and facts.type == "file" and not keys.may_be_fixture(facts.path, ctx)
    local count = (facts.before or 0) + (facts.new or 0) + (facts.changed or 0) + (facts.leftover or 0)
    for _, file in ipairs(is_committed and { facts.path } or facts.examples or {}) do
      local is_ignored = (facts.ignored or 0) >= math.max(count, 1)
      if keys.is_secret(file, "read", ctx) then found[#found + 1] = { path = file, is_ignored = is_ignored } end
    end
  end
  return reply.ok and found or nil
end

-- Whether a file that is named like a secret should pass if it is committed and unchanged.
function keys.may_be_fixture(file, ctx)
  local root = ctx.project.root
  if not root or not path.contains(root, file) or path.contains(root, ctx.home or "/") then return false end
  return path.glob(FIXTURES, file:sub(#root + 1))
end

return keys
