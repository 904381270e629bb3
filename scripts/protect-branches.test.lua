local ROOT = "/home/user/project"
local OTHER = { ["/home/user/other"] = { repository = "/home/user/other", branch = "main" } }

local cases = {
  {
    name = "another repository has a branch of its own",
    command = "git -C ../other commit -m x",
    project = { root = ROOT, branch = "topic" },
    inspect = OTHER,
    expect = "block",
  },
  { command = "git push origin release/1", config = { branches = { "release/*" } }, expect = "block" },
  { command = "git push origin main", config = { branches = { "release/*" } }, expect = "continue" },
  {
    name = "a file is no branch",
    command = "git checkout Makefile && git commit -am x",
    project = { root = ROOT, branch = "main" },
    inspect = { Makefile = {}, [ROOT] = { repository = ROOT, branch = "main" } },
    expect = "block",
  },
  { name = "detached", command = "git commit -m x && git push", expect = "continue" },
  {
    name = "a commit through an MCP server",
    tool = { kind = "other", name = "mcp__github__push_files", rawInput = { branch = "main", message = "x" } },
    expect = "block",
  },
}

local function add(branch, expect, rule, commands)
  for _, command in ipairs(commands) do
    local project = { root = ROOT, branch = branch }
    cases[#cases + 1] = { command = command, project = project, expect = expect, rule = rule }
  end
end

add("main", "block", "branches.commit", {
  "git commit -m x",
  "cd src && git -c user.name=a commit -am x",
  "git merge topic",
  "git cherry-pick abc",
  "git checkout . && git commit -am x",
  "git checkout a.py && git commit -am x",
  "git checkout topic -- src && git commit -am x",
  "git commit -m x && git switch -c topic",
})
add("main", "block", "branches.push", {
  "git push",
  "git push -u origin HEAD",
  'git push origin "$(git branch --show-current)"',
})
add("main", "continue", false, {
  "git checkout -b topic && git commit -m x && git push -u origin HEAD",
  "git -C src switch -c topic; git commit -m x",
  "git switch topic && git push",
  "git push origin main:topic",
  "git push --tags",
  "git push --dry-run",
  "git pull && git merge --ff-only origin/main",
  "git log main && echo git commit",
})
add("topic", "block", "branches.push", {
  "git push origin HEAD:main",
  "git push origin +topic:refs/heads/master",
  "git push origin topic main",
  "git push origin :main",
  "git push origin --delete main",
  "git push --all",
  "git push origin :",
  "git push origin 'refs/heads/*:refs/heads/*'",
  "git checkout main && git push",
})
add("topic", "block", "branches.commit", {
  "git checkout main && git merge topic",
  "git -C src switch main && git commit -m x",
})
add("topic", "ask", "branches", { 'git push origin "$TARGET"', "git checkout - && git commit -m x" })
add("topic", "continue", false, {
  "git commit -m main && git push",
  "git merge main",
  "git push origin topic/main mainline refs/tags/main",
  'git push -u origin "$(git rev-parse --abbrev-ref HEAD)"',
  "git checkout main -- a && git commit -m x",
  "git switch -c next main && git commit -m x",
})

return cases
