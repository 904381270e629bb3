"""No bundled policy faults on an event that ACP allows, however little or much it holds."""

import random

import pytest

from sandhost import Event
from sandhost.views.tool_reader import KINDS
from tests.guards.calls import BUNDLED, HOME, ROOT, file_tool, verdict
from tests.guards.test_powershell import BLOCK, PASS

CONFIG = """
[policies.shell-guard]
config = { disposable = ["./made", "!keep"], allow = ["git branch -D", "tool --a=b *"] }
[policies.protect-files]
config = { protect = ["secrets/", "./a/*.b"], read_only = ["db/**"], allow = ["fixtures"] }
[policies.auto-approve]
grants = ["approve"]
config = { commands = ["npm test *"] }
[policies.prompt-context]
grants = ["context"]
config = { text = "Be brief." }
[policies.after-edit]
grants = ["context", "run:lint"]
[policies.before-finish]
grants = ["control", "run:test"]
[policies.before-commit]
grants = ["run:test"]
[policies.notify]
grants = ["run:notify"]
[policies.project-context]
grants = ["context"]
[policies.stay-in-project]
config = { reads = true, allow = ["/", "../a"] }
[policies.dependencies]
config = { allow = ["a", "npm:@a/*"] }
[policies.mcp-allow-list]
config = { allow = ["a/*"] }
"""
WORDS = [
    *"rm mv cp git rg grep find fd sqlite3 chmod tar zip ag ack pwsh sandhost kill ls checkout clean push tool".split(),
    *"commit switch origin HEAD:main pip npm npx uv install add --with @ a@npm: -b -n".split(),
    *"-r -f -g -c -e -x -t -- --include --a=b -regex -name -exec -delete {} + | ; > && . .. / ~ * ** : :/".split(),
    *("''", "'[z-a]*'", "'[!]'", "'{a,'", "'(['", "é", "%", "$x", ".env", "a.js", "'\\'", "file://", "\0"),
]
KEYS = ["command", "args", "path", "paths", "content", "url", "cwd", "source", "input", "pattern", "other"]


@pytest.fixture
async def host(home, open_host):
    tables = CONFIG + "".join(f"[policies.{name}]\n" for name in BUNDLED if f".{name}]" not in CONFIG)
    home.root.mkdir(parents=True, exist_ok=True)
    lines = [f"{line}\nenabled = true" if line.startswith("[") else line for line in tables.splitlines()]
    (home.root / "config.toml").write_text("\n".join(lines).replace("budget]", "budget]\nconfig.max_calls = 100000"))
    host = await open_host()
    assert len(host.policies) == len(BUNDLED)
    return host


class Events:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def text(self):
        return " ".join(self.random.choices(WORDS, k=self.random.randint(0, 6)))

    def value(self, depth=2):
        plain = [None, True, False, 0, -1.5, 2**70, "", self.text(), self.text(), self.pick(WORDS), [], {}]
        if not depth or self.random.random() < 0.4:
            return self.pick(plain)
        items = {self.pick(KEYS): self.value(depth - 1) for _ in range(3)}
        return self.pick([items, items, list(items.values())])

    def some_of(self, **fields):
        return {key: value for key, value in fields.items() if self.random.random() < 0.75}

    def event(self):
        call = self.some_of(
            kind=self.pick([*KINDS, None]),
            rawInput=self.value(),
            title=self.text(),
            status=self.pick(["failed", "completed", None]),
            locations=[{"path": self.pick(WORDS)}],
        )
        hook, payload = self.pick(
            [
                *[("tool:permission", self.some_of(toolCall=call))] * 4,
                ("tool:post", call),
                ("file:edited", self.some_of(path=self.pick(WORDS))),
                ("prompt:pre", self.some_of(prompt=self.pick([[], [{"type": "image"}]]))),
                ("turn:end", {}),
                (self.pick(["agent:waiting", "session:open"]), {}),
            ]
        )
        return self.placed(hook, payload)

    def placed(self, hook, payload):
        places = self.some_of(cwd=self.pick([ROOT, "/", "a", "", "/a/[b"]), home=self.pick([HOME, "/"]))
        return Event(hook, payload, **places, **self.some_of(project=self.pick([ROOT, None, None])))

    def line(self):
        script = list(self.pick(BLOCK + PASS))
        del script[self.random.randrange(len(script)) :: self.random.randint(3, 40)]
        quoted = "".join(script).replace("'", "'\\''")
        start = self.pick(
            [*WORDS[:20], "git push", "git switch", "git commit", "pip install", "npm i", "npx", "uv run"]
        )
        command = self.pick([f"{start} {self.text()}", f"pwsh -c '{quoted}'"])
        return self.placed("tool:permission", {"toolCall": {"kind": "execute", "rawInput": {"command": command}}})


async def test_no_event_makes_a_bundled_policy_fault(host):
    events = Events(1)
    for _ in range(600):
        for event in (events.event(), events.line()):
            assert (await host.decide(event)).faults == [], event


@pytest.mark.parametrize("kind", ["other", "fetch"])
async def test_a_call_needs_no_input(host, kind):
    assert await verdict(host, {"kind": kind}) == "continue"


FILES = [f"src/part{number % 40}/file{number}.ts" for number in range(800)]
LARGE = {
    "add": f"git add {' '.join(FILES)}",
    "format": f"prettier --write {' '.join(FILES)}",
    "remove": f"rm {' '.join(FILES)}",
    "move": f"mv {' '.join(FILES)} old/",
    "modes": f"chmod 644 {' '.join(FILES)}",
    "count": f"wc -l {' '.join(FILES)}",
    "routes": "git add " + " ".join(f"'app/[id]/{file}'" for file in FILES[:300]),
    "script": "\n".join(f"cp {file} {file}.bak" for file in FILES[:400]),
    "read": file_tool("read", *FILES),
    "edit": file_tool("edit", *FILES),
    "delete": file_tool("delete", *FILES),
    "rows": {"kind": "other", "rawInput": {"rows": [{"id": number, "name": "a b"} for number in range(15_000)]}},
    "tokens": {"kind": "edit", "rawInput": {"path": "a.md", "content": "token = abc\n" * 5000}},
    "examples": {"kind": "edit", "rawInput": {"path": "a.md", "content": f"ghp_{'x' * 36}\n" * 2000}},
    "powershell": "pwsh -c - <<'EOF'\n@'\n" + "a $b (c)\n" * 100_000 + "'@ | Set-Content a.md\nEOF",
}


@pytest.mark.parametrize("name", LARGE)
async def test_large_ordinary_calls_stay_within_the_default_limits(host, name):
    assert await verdict(host, LARGE[name]) in ("continue", "approve")
