local URL = "https://chat.example.com/hooks/1"
local WORKS = { notify = {} }

return {
  { hook = "turn:end", run = WORKS, sent = "run notify test in /home/user/project has finished", message = false },
  { hook = "agent:waiting", event = { reason = "permission" }, run = WORKS, sent = "waits for your permission" },
  { name = "you have cancelled", hook = "turn:end", event = { stopReason = "cancelled" }, run = WORKS, sent = false },
  { hook = "turn:end", config = { on = { "waiting" } }, run = WORKS, sent = false },
  {
    name = "a URL needs no task",
    hook = "agent:waiting",
    config = { url = URL },
    fetch = { [URL] = {} },
    sent = '"event":"waiting"',
    message = false,
  },
  {
    name = "a missing task is told once",
    steps = { { hook = "turn:end", message = "add [tasks.notify]" }, { hook = "turn:end", message = false } },
  },
}
