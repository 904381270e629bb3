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
  "~/{.qwen/oauth_creds.json,.qwen/mcp-oauth-tokens.json,.pi/agent/auth.json,.local/share/opencode/mcp-auth.json}",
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
  local names, found = {}, {}
  for glob in table.concat(ANYWHERE):gmatch("[^{,}]+") do
    names[#names + 1] = glob:match("[^/]+$")
  end
  local reply = ctx.inspect({ { path = folder, follow = true, names = names } })
  if not reply.ok then return nil end
  local facts = reply.paths[1]
  for _, file in ipairs(facts.named or {}) do
    -- Below a link, the search would spell it from the link.
    local spelt = folder .. file.path:sub(#facts.real + 1)
    if keys.is_secret(spelt, "read", ctx) and not (file.committed and keys.may_be_fixture(file.path, ctx)) then
      found[#found + 1] = { path = spelt, is_ignored = file.ignored }
    end
  end
  -- What was not looked at is taken to have the commonest one.
  if facts.error then found[#found + 1] = { path = folder .. "/.env", is_ignored = true } end
  return found
end

-- Whether a file that is named like a secret should pass if it is committed and unchanged.
function keys.may_be_fixture(file, ctx)
  local root = ctx.project.root
  if not root or not path.contains(root, file) or path.contains(root, ctx.home or "/") then return false end
  return path.glob(FIXTURES, file:sub(#root + 1))
end

return keys
