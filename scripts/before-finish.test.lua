local ROOT = "/home/user/project"
local FAILS, PASSES = { test = { code = 1, output = "1 failed" } }, { test = { code = 0 } }
local edit = { hook = "tool:post", tool = { kind = "edit", rawInput = { path = "a.py" } } }

local function ran(command) return { hook = "tool:post", command = command } end

local function finish(fields)
  fields.hook = "turn:end"
  return fields
end

local function disk(...) return { [ROOT] = { exists = true, changes = { ... } } } end

local blocked = finish({ expect = "block", reason = "1 failed", rule = "finish.failing" })
local unchecked = finish({ expect = "continue", sent = false })

return {
  { name = "nothing has changed", run = FAILS, steps = { ran("git log | head"), unchecked } },
  {
    name = "until it passes, and again after a change",
    run = FAILS,
    steps = {
      edit,
      blocked,
      blocked,
      finish({ run = PASSES, expect = "continue", sent = "run test" }),
      unchecked,
      ran("echo x >> b.py"),
      finish({ sent = "run test " .. ROOT .. "/b.py" }),
    },
  },
  {
    name = "at most three times in a row",
    run = FAILS,
    steps = { edit, blocked, blocked, blocked, finish({ expect = "continue", message = "1 failed" }) },
  },
  {
    name = "an agent that cannot resume",
    run = FAILS,
    steps = { edit, finish({ can = { resume = false }, expect = "continue", message = "1 failed" }) },
  },
  { name = "cancelled", run = FAILS, steps = { edit, finish({ event = { stopReason = "cancelled" }, sent = false }) } },
  { name = "a missing task", steps = { edit, finish({ expect = "continue", message = "add [tasks.test]" }) } },
  {
    name = "a task that hangs",
    run = { test = { error = "it timed out after 60 s", timedOut = true } },
    steps = { edit, finish({ expect = "block", reason = "timed out" }) },
  },
  {
    name = "a program that changed nothing",
    run = FAILS,
    inspect = disk(),
    steps = { ran("pytest"), finish({ expect = "continue" }) },
  },
  {
    name = "a program that changed a file",
    run = FAILS,
    inspect = disk({ path = ROOT .. "/a.py", modified = 1000 }),
    steps = { ran("git apply fix.diff"), blocked },
  },
  {
    name = "a deletion counts once",
    run = PASSES,
    inspect = disk({ path = ROOT .. "/a.py" }),
    steps = { ran("make"), finish({ sent = "run test" }), ran("make"), finish({ run = FAILS, expect = "continue" }) },
  },
  {
    name = "changed and committed",
    run = FAILS,
    inspect = disk(),
    steps = { ran("make && git commit -am x"), blocked },
  },
  { name = "where the disk cannot be asked", run = FAILS, steps = { ran("make"), blocked } },
}
