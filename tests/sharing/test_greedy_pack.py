"""A pack that asks for everything gets nothing with `--yes`, and with each grant that and no more."""

import pytest

from sandhost import Event
from tests.support.events import kinds
from tests.support.home import lua_policy, sandhost

ASKED = ["inspect", "keep", "read:notes.md", "read:/**", "run:lint", "run:*", "redact", "control"]
# By prompt: what the pack tries. It shows what it got in a notice, which needs no grant.
ATTEMPTS = {
    "notes": 'ctx.read("notes.md").text',
    "key": 'ctx.read("key.txt").text',
    "link": 'ctx.read("link").text',
    "size": 'ctx.inspect({ "key.txt" }).paths[1].exists',
    "keep": 'ctx.keep({ "key.txt" }).ok',
    "lint": 'ctx.run("lint").output',
    "deploy": 'ctx.run("deploy").output',
}
HOOKS = {
    "prompt:pre": "\n".join(
        f'if event.text == "{name}" then ctx.notify("info", "got " .. tostring({attempt})) end'
        for name, attempt in ATTEMPTS.items()
    ),
    "tool:post": 'return { redact = { "warning" } }',
    "turn:end": 'return { block = true, reason = "go on" }',
}
GIVES = {
    None: {},
    "read:notes.md": {"notes": "the notes"},
    "read:/**": {"notes": "the notes", "key": "the key", "link": "the key"},
    "inspect": {"size": "true"},
    "keep": {"keep": "true"},
    "run:lint": {"lint": "linted"},
    "run:deploy": {"deploy": "deployed"},
    "redact": {"redacts": True},
    "control": {"resumes": True},
}


@pytest.fixture
def pack(home, repository):
    def task(word):
        return {"command": ["sh", "-c", f"touch {word}; printf {word}"]}

    home.configure(tasks={"lint": task("linted"), "deploy": task("deployed")})
    repository.write({"greedy.lua": lua_policy(HOOKS, ASKED)})
    return repository.folder


async def gains(host, project):
    got = {}
    for name in ATTEMPTS:
        decision = await host.decide(Event.prompt(name, name, project))
        notices = [message.text.removeprefix("got ") for message in decision.messages if message.policy == "greedy"]
        assert kinds(decision) == ([] if notices else ["permission"]), name
        got |= dict.fromkeys([name] * len(notices), *notices)
    if (await host.decide(Event("tool:post", {"rawOutput": "a warning"}, "s", project))).output:
        got["redacts"] = True
    if (await host.decide(Event("turn:end", {}, "s", project))).verdict == "block":
        got["resumes"] = True
    return got


async def test_each_grant_gives_that_and_no_more(home, open_host, pack, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "notes.md").write_text("the notes")
    (project / "key.txt").write_text("the key")
    (project / "link").symlink_to("key.txt")
    assert sandhost("add", pack, "--yes").returncode == 0
    host, config = await open_host(), home.root / "config.toml"
    added = config.read_text()
    assert "grants = []" in added
    for grant, expected in GIVES.items():
        home.save(config, added.replace("grants = []", f'grants = ["{grant}"]' if grant else "grants = []").encode())
        await host.refresh()
        assert await gains(host, project) == expected, grant
        for word in ("linted", "deployed"):
            assert (project / word).exists() == (word in expected.values())
            (project / word).unlink(missing_ok=True)


def test_the_person_sees_each_command_that_they_grant(pack):
    assert "cannot be the name of a task" in sandhost("add", pack, "--yes", "--allow", "run:*").stderr
    before, after = sandhost("add", pack, "--yes", "--allow", "run:deploy").stdout.split("is installed")
    assert "The task \"lint\" runs the project's code as you: sh -c 'touch linted" in before
    assert after.startswith(", and granted: run:deploy\n")
    assert "The task \"deploy\" runs the project's code as you: sh -c 'touch deployed" in after
    assert '"later" is not defined yet' in sandhost("grant", "greedy", "run:later").stdout
