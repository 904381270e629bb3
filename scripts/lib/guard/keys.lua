-- The files that hold secrets, by their names.

local path = require "sandhost.path"

local SECRET = {
  "{.env,.env.*,*.env,.envrc,.netrc,.pgpass,.git-credentials}",
  "{id_rsa,id_dsa,id_ecdsa,id_ed25519,id_ecdsa_sk,id_ed25519_sk,*.key,*key*.pem,*priv*.pem,*.p12,*.pfx,*.jks,*.ppk}",
  "{*.keystore,server.pem,credentials.json,service-account*.json}",
  "~/{.ssh,.gnupg,.aws,.azure,.kube,.config/gcloud,.password-store}/**",
  "~/{.npmrc,.pypirc,.vault-token,.docker/config.json,.config/gh/hosts.yml,.cargo/credentials*}",
  "~/{.claude/.credentials.json,.codex/auth.json,.gemini/oauth_creds.json,.hydra-acp/auth-token}",
  "{/etc/shadow,/etc/ssh/*_key,/proc/*/environ}",
}
local PUBLIC = {
  "*.{example,sample,template,dist,defaults,schema,pub,md}",
  "{example,sample,template}.env",
  ".env.d.ts",
  "*pub*.{pem,key}",
}
local READABLE = { "~/.ssh/{config,known_hosts*,authorized_keys}", "~/.aws/config" }
-- Usual files among those, for a glob to be tried against.
local LIKELY = { ".env.{local,prod,production}", "~/.aws/credentials", "~/.kube/config" }

local keys = { patterns = table.move(LIKELY, 1, #LIKELY, #SECRET + 1, { table.unpack(SECRET) }) }

function keys.is_template(file) return path.glob(PUBLIC, file) end

function keys.is_secret(file, access, ctx)
  if access == "attributes" or not path.glob(SECRET, file, ctx.home) or keys.is_template(file) then return false end
  return not ((access == "read" or access == "use") and path.glob(READABLE, file, ctx.home))
end

return keys
