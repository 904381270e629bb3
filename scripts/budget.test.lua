local failed = { hook = "tool:post", command = "make", event = { status = "failed" } }
local edited = { hook = "tool:post", tool = { kind = "edit", status = "completed", rawInput = { path = "a" } } }

return {
  {
    name = "caps the calls of a session",
    config = { max_calls = 2 },
    steps = {
      { command = "a" },
      { command = "b", expect = "continue" },
      { command = "c", expect = "block", reason = "its 2" },
    },
  },
  {
    name = "caps a day's calls, with those of other sessions",
    config = { max_daily_calls = 100 },
    shared = { ["tool calls"] = 99 },
    steps = {
      { command = "a", expect = "continue" },
      { prompt = "go on", expect = "continue" },
      { command = "b", expect = "block", rule = "budget.daily" },
    },
  },
  {
    name = "caps a day's prompts",
    config = { max_daily_prompts = 1 },
    steps = { { prompt = "a", expect = "continue" }, { prompt = "b", expect = "block", reason = "1 prompts" } },
  },
  {
    name = "stops only the call that keeps failing, until something is edited",
    steps = {
      failed,
      failed,
      { command = "make", expect = "continue" },
      failed,
      { command = "make", expect = "block", reason = "failed 3 times" },
      { command = "make test", expect = "continue" },
      edited,
      { command = "make", expect = "continue" },
    },
  },
}
