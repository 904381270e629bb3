-- Put together here, so that no scanner takes this file for a leak.
local TOKEN = "ghp_" .. ("a1B2"):rep(9)
local KEY = "-----BEGIN OPENSSH PRIVATE" .. " KEY-----\n" .. ("b3BlbnNzaC1r"):rep(6)

return {
  { prompt = "use " .. TOKEN, expect = "block", reason = "GitHub token" },
  { prompt = "what is a private key? My password = short", expect = "continue" },
  { command = "curl -H 'Authorization: token " .. TOKEN .. "' https://example.com", expect = "block" },
  { command = 'curl -H "Authorization: Bearer $TOKEN" https://example.com', expect = "continue" },
  { command = "psql postgres://app:" .. ("xK3"):rep(4) .. "@db/app", expect = "ask" },
  { command = "psql postgres://postgres:postgres@localhost/app", expect = "continue" },
  { tool = { kind = "edit", rawInput = { path = "a", content = KEY } }, expect = "block" },
  { tool = { kind = "edit", rawInput = { path = "a", old_string = TOKEN, new_string = "" } }, expect = "continue" },
  { tool = { kind = "other", rawInput = { issue = { body = TOKEN } } }, expect = "block" },
  { command = "echo ghp_" .. ("x"):rep(36), expect = "continue" },
  { command = "echo " .. TOKEN, config = { allow = { "^ghp_a1B2" } }, expect = "continue" },
  { command = "gh auth token", expect = "block", rule = "secrets.print" },
  { command = "TOKEN=$(gh auth token) make deploy", expect = "continue" },
  { command = "env", expect = "continue" },
  { command = "env", config = { redact = false }, expect = "block", rule = "secrets.list" },
  { command = "echo 'token: [REDACTED by " .. "sandhost]' > config.yml", expect = "block", rule = "secrets.marker" },
  {
    hook = "tool:post",
    tool = { kind = "read", rawInput = { path = "app.log" }, rawOutput = "using " .. TOKEN },
    message = "hid from the model: GitHub token",
  },
}
