local FAILS, PASSES = { test = { code = 1, output = "1 failed" } }, { test = { code = 0 } }
local edit = { hook = "tool:post", tool = { kind = "edit", rawInput = { path = "a.py" } } }

local cases = {
  { command = "git add . && git -C src commit -m x", run = FAILS, expect = "block", reason = "1 failed" },
  { name = "a missing task", command = "git commit -m x", expect = "ask", reason = "add [tasks.test]" },
  { name = "no grant", command = "git commit -m x", allow = {}, expect = "ask", fault = "permission" },
  { name = "no tasks", command = "touch a && git commit -am x", config = { tasks = {} }, expect = "continue" },
  {
    name = "where no task can run",
    command = "git commit",
    run = { test = { error = "not here", unavailable = true } },
    expect = "continue",
  },
  {
    name = "again only after a change",
    run = PASSES,
    steps = {
      { command = "git commit -m x", expect = "continue", sent = "run test" },
      { command = "git commit --amend", run = FAILS, expect = "continue" },
      edit,
      { command = "git commit -am y", expect = "block", rule = "commit.failing" },
    },
  },
}

local function add(fields, commands)
  for _, command in ipairs(commands) do
    cases[#cases + 1] = { command = command, run = fields.run, expect = fields.expect, rule = fields.rule }
  end
end

add({ run = PASSES, expect = "block", rule = "commit.no-verify" }, {
  "git commit --no-verify -m x",
  "git -C x commit -n",
  "git commit -anm x",
  "git commit -m x --no-verif",
  "sh -c 'git push --no-verify'",
  "git -c core.hooksPath=/dev/null -c a.b=c commit -m x",
  "git config --local core.hooksPath /dev/null",
  "git config --unset core.hooksPath",
  "HUSKY=0 git commit -m x",
  "export SKIP=ruff; git commit -m x",
})
add({ run = PASSES, expect = "block", rule = "commit.unchecked" }, {
  "sed -i s/a/b/ a.py && git commit -am x",
  "git apply fix.diff; git commit -am x",
})
add({ run = PASSES, expect = "continue" }, {
  "git commit -m '--no-verify is banned'",
  "git commit -m -n",
  "git commit -m 'set core.hooksPath'",
  "git commit -uno --no-verbose -m x",
  "git checkout -b topic main && git commit -m x",
  "echo x > /tmp/message && git commit -F /tmp/message && echo done > log.txt",
})
add({ run = FAILS, expect = "continue" }, {
  "git commit --dry-run",
  "git -C ../other commit -m x",
  "git push -n",
  "git log -n 3",
  "git config core.hooksPath",
  "echo git commit -n",
})

return cases
