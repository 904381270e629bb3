return {
  { slash = "stats", message = "no tool calls yet" },
  { steps = { { hook = "tool:post", command = "ls" }, { slash = "stats", message = "execute: 1" } } },
}
