local ROOT = "/home/user/project"
local FAILS, PASSES = { lint = { code = 1, output = "a.py:1: unused import" } }, { lint = { code = 0 } }

local function edit(file, fields)
  fields.hook, fields.tool = "tool:post", { kind = "edit", rawInput = { path = file } }
  return fields
end

local function disk(...) return { [ROOT] = { exists = true, changes = { ... } } } end

local PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-x\n+y\n*** Add File: b.py\n+z\n*** End Patch"

return {
  edit("a.py", { run = FAILS, sent = "run lint " .. ROOT .. "/a.py", context = "unused import", expect = "continue" }),
  edit("a.py", { name = "a pass says nothing", run = PASSES, context = false }),
  edit("a.py", { name = "an edit that failed", event = { status = "failed" }, run = FAILS, sent = false }),
  edit("/etc/a.py", { name = "outside the project", run = FAILS, sent = false }),
  edit("a.py", { name = "a missing task", message = '"lint" did not run: it is not defined', context = false }),
  edit("a.py", { name = "no grant", allow = { "context" }, fault = "permission", message = "after-edit run:lint" }),
  edit("a.py", {
    name = "several tasks, in order",
    config = { tasks = { "format", "lint" } },
    run = { format = {}, lint = FAILS.lint },
    sent = "run format " .. ROOT .. "/a.py\nrun lint",
  }),
  edit("a.py", {
    name = "long output keeps both ends",
    run = { lint = { code = 1, output = "first" .. ("é"):rep(20000) .. "last" } },
    context = "élast",
  }),
  {
    name = "a patch",
    hook = "tool:post",
    tool = { kind = "edit", name = "apply_patch", rawInput = { input = PATCH } },
    run = FAILS,
    sent = ROOT .. "/a.py " .. ROOT .. "/b.py",
  },
  {
    hook = "tool:post",
    command = "cd src && sed -i s/a/b/ a.py",
    run = FAILS,
    sent = "run lint " .. ROOT .. "/src/a.py",
  },
  { hook = "tool:post", command = "cat > a.py <<EOF\nimport os\nEOF", run = FAILS, context = "unused import" },
  { hook = "tool:post", command = "git status && grep x a.py | head > /dev/null", run = FAILS, sent = false },
  {
    name = "what a program changes is found on the disk, once",
    run = FAILS,
    inspect = disk({ path = ROOT .. "/made.py", modified = 1000 }, { path = ROOT .. "/gone.py" }),
    steps = {
      { hook = "tool:post", command = "python make.py", sent = "run lint " .. ROOT .. "/made.py" },
      { hook = "tool:post", command = "pytest", context = false },
    },
  },
}
