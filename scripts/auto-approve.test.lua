local TESTS = { commands = { "npm test", "cargo test *" } }

local cases = {
  { command = "npm test && cargo test --lib 2>&1 | tail -5", config = TESTS, expect = "approve" },
  { command = "npm test --script-shell=x", config = TESTS, expect = "continue" },
  { command = "npm test > src/a.js", config = TESTS, expect = "continue" },
  { tool = { kind = "read", rawInput = { path = "src/a.py" } }, expect = "approve" },
  { tool = { kind = "read", rawInput = { path = "../other/a.py" } }, expect = "continue" },
  { tool = { kind = "other", rawInput = { command = "ls" } }, expect = "continue" },
}

local by_verdict = {
  approve = {
    "ls -la",
    "git status && git diff --stat | head -20",
    "cd src && grep -rn TODO . 2>/dev/null",
    "git branch -a",
    "find . -name '*.py' | sort | uniq -c",
    "sed -n 1,20p README.md",
    "git --no-pager log --oneline",
    "node --version",
  },
  continue = {
    "ls; make",
    "ls $(pwd)",
    "ls `pwd`",
    "cat <(ls)",
    "ls > out",
    "ls >& out",
    "cat < a",
    "echo $KEY",
    "PATH=. ls",
    "./ls",
    "ls() { :; }; ls",
    "sudo ls",
    "env ls",
    "ls | xargs cat",
    "ls | sh",
    "ls | tee out",
    "cat /etc/passwd",
    "cat .env",
    "cat .e*",
    "cd / && cat etc/passwd",
    "find . -delete",
    "find . -exec cat {} +",
    "find . -fprint out",
    "sort -o a a",
    "sort --out=a a",
    "sort *",
    "uniq a b",
    "sed -i d a",
    "sed -n 'w out' a",
    "sed -n 1p a -i",
    "rg --pre=sh x",
    "tree -o out",
    "date -s now",
    "git branch new",
    "git branch -D old",
    "git diff --output=a",
    "git -c core.pager=sh log",
    "git grep -Osh x",
    "git stash",
    "git config user.name x",
    "awk 'BEGIN { system(\"x\") }'",
    "printf -v PATH .",
    "[[ a ]]",
    "ls (",
  },
}
for _, verdict in ipairs({ "approve", "continue" }) do
  for _, command in ipairs(by_verdict[verdict]) do
    cases[#cases + 1] = { command = command, expect = verdict }
  end
end
return cases
