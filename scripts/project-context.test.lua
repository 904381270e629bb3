local ON_MAIN = { root = "/home/user/project", branch = "main" }

return {
  { hook = "session:open", project = ON_MAIN, context = "The git branch is main.", message = false },
  { hook = "session:open", project = ON_MAIN, config = { branch = false }, context = false },
  { hook = "session:open", read = { ["CONTEXT.md"] = "Use tabs." }, context = "CONTEXT.md:\nUse tabs." },
  {
    name = "in order, without those that are missing",
    hook = "session:open",
    config = { files = { "b.md", "none.md", "docs/a.md" } },
    read = { ["docs/a.md"] = "A", ["b.md"] = "B" },
    context = "b.md:\nB\n\nThe project's docs/a.md:\nA",
  },
  {
    name = "too much text",
    hook = "session:open",
    config = { files = { "long.md", "next.md" } },
    read = { ["long.md"] = "a" .. ("é"):rep(30000), ["next.md"] = "B" },
    context = "é\n[the rest is left out]",
    message = "next.md: there is no room",
  },
  { hook = "session:open", config = { files = { "~/.ssh/id_rsa" } }, fault = "permission", context = false },
}
