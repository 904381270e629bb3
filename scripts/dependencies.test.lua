local CONFIG = { allow = { "requests", "npm:@types/*", "Typing_Extensions", "github.com/acme/**" } }
local FILES = {
  ["fine.txt"] = "# tools\r\nrequests[socks]>=2 \\\r\n  --hash=sha256:0\r\n-e .\r\n-r fine.txt\r\n",
  ["deps/all.txt"] = "requests\n-r more.txt\n",
  ["deps/more.txt"] = "left_pad==1 ; python_version > '3'  # new\n",
  ["web/package.json"] = '{"scripts": {"a": "b"}, "devDependencies": {"@types/node": "1", "left-pad": "1"}}',
  ["api/pyproject.toml"] = '[project]\nname = "api"\ndependencies = [\n  "requests[socks]",\n  "left-pad>=1",\n]\n',
  ["pyproject.toml"] = '[project]\ndependencies = ["requests"]\nkeywords = ["a"]\n[tool.x]\nnames = ["b"]\n',
}
local cases = {
  {
    name = "a program that is there",
    command = "npx tsc",
    inspect = { ["node_modules/.bin/tsc"] = {} },
    expect = "continue",
  },
  { command = "npx tsc@latest", inspect = { ["node_modules/.bin/tsc"] = {} }, expect = "block" },
}

local function add(expect, reason, commands)
  for _, command in ipairs(commands) do
    cases[#cases + 1] = { command = command, config = CONFIG, read = FILES, expect = expect, reason = reason }
  end
end

add("block", "left-pad", {
  "npm i -D @types/node left-pad@1",
  "npm install @types/a@npm:left-pad",
  "pnpm --filter web add left-pad",
  "yarn global add left-pad",
  "bun add left-pad",
  "yarn workspace web add left-pad",
  "npm create left-pad@latest",
  "uv pip sync fine.txt deps/more.txt",
  "npx -y left-pad",
  "npx -p left-pad -p @types/a run",
  "python3 -m pip install requests Left.Pad==1",
  "sudo pip3 install -r deps/all.txt -r fine.txt",
  "pip install -e ./api",
  "uv add --dev left-pad",
  "uv run --with requests,left-pad pytest",
  "uvx --from left-pad requests",
  "cd api && uv sync",
  "cd web && npm install",
  "npm --prefix web ci",
  "cargo add left-pad@1",
  "go get github.com/other/left-pad@latest",
  "apt-get install -y left-pad",
})
add("block", "is not a listed", {
  "pip install 'requests @ https://example.com/a.zip'",
  "npm install requests@github:someone/else",
  "pip install @types/node",
})
add("ask", true, {
  "pip install -r missing.txt",
  "echo left-pad >> fine.txt && pip install -r fine.txt",
  'npm install "$NAME"',
  "pip install --extra-index-url https://example.com/simple requests",
})
add("continue", false, {
  "pip install -U 'requests[socks]>=2,<3' typing-extensions",
  "pip install -r fine.txt",
  "pip install -e '.[dev]'",
  "uv sync && uv run pytest left-pad",
  "npm init -y && npm install",
  "pip install --upgrade pip",
  "npm install --save-dev @types/node@20 ./vendor/a",
  "npm run add left-pad && npm uninstall left-pad && yarn test",
  "go get github.com/acme/a/b@v1 && go install ./...",
  "pip install --dry-run left-pad",
  "echo pip install left-pad",
})

return cases
