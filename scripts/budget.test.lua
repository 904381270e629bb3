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
