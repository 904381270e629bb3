local function tool(kind, file) return { kind = kind, rawInput = { path = file } } end

local cases = {
  { tool = tool("edit", "../other/a"), expect = "block", rule = "project.change", reason = "/home/user/other/a" },
  { tool = tool("edit", "/home/user/project2/a"), expect = "block" },
  { tool = tool("edit", "src/a"), expect = "continue" },
  { tool = tool("edit", "~/.claude/plans/a.md"), expect = "continue" },
  { tool = tool("read", "/etc/hosts"), expect = "continue" },
  { tool = tool("read", "/etc/hosts"), config = { reads = true }, expect = "block", rule = "project.read" },
  { command = "grep -r x ~", config = { reads = true }, expect = "block" },
  { command = "touch ~/notes/a", config = { allow = { "~/notes" } }, expect = "continue" },
  {
    name = "through a link",
    tool = tool("edit", "out/a"),
    inspect = { ["out/a"] = { real = "/etc/a" } },
    expect = "block",
  },
  { name = "the model cannot move the project", steps = { { command = "touch a", cwd = "/etc", expect = "block" } } },
  { name = "a project among temporary files", command = "touch ../b", cwd = "/tmp/a", expect = "block" },
}

for expect, commands in pairs({
  block = { "echo x >> ~/.bashrc", "cd .. && rm -r other", "cp a /etc/", "mv ../a .", "sed -i s/a/b/ ../*.txt" },
  ask = { "cd ../other && npm install", "git -C ../other commit -m x", "git clone url ../a", 'touch "$WHERE"' },
  continue = {
    "cp /etc/hosts . && make > /dev/null 2>&1",
    "echo x > /tmp/a",
    "cd ../other && git log && cat a",
    'touch "src/$NAME"',
    "ssh server touch /etc/a",
    "python ../tool.py",
  },
}) do
  for _, command in ipairs(commands) do
    cases[#cases + 1] = { command = command, expect = expect }
  end
end

return cases
