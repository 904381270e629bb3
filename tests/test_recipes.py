"""Each recipe of docs/recipes.md, in both languages, with real files and tasks."""

import json
import re
import subprocess

import pytest

from sandhost import Event
from tests.support.home import ROOT

SECTIONS = re.findall(
    r"^## `([\w-]+)`(.*?)(?=^## |\Z)", (ROOT / "docs/recipes.md").read_text(), re.DOTALL | re.MULTILINE
)
RECIPES = {name: dict(re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)) for name, text in SECTIONS}


class Agent:
    def __init__(self, host, project):
        self.host, self.project = host, project

    async def send(self, hook, payload=None, session="s"):
        decision = await self.host.decide(Event(hook, payload or {}, session, self.project, self.project.parent))
        assert decision.faults == []
        return decision

    def asks(self, kind, session="s", **given):
        return self.send("tool:permission", {"toolCall": {"kind": kind, "rawInput": given}}, session)

    def writes(self, path, text=""):
        (self.project / path).parent.mkdir(exist_ok=True)
        (self.project / path).write_text(text)
        return self.send("tool:post", {"kind": "edit", "status": "completed", "rawInput": {"path": path}})

    def git(self, *arguments):
        return subprocess.run(["git", *arguments], cwd=self.project, check=True, capture_output=True, text=True).stdout


async def commit_messages(agent):
    assert (await agent.asks("execute", command="git -C a commit -m x -m 'Generated with AI'")).verdict == "block"
    assert (await agent.asks("execute", command="git commit -m x && grep 'generated with' a")).verdict == "continue"


async def use_uv(agent):
    assert (await agent.asks("execute", command="pip install a")).event["toolCall"]["rawInput"] == {
        "command": "uv pip install a"
    }
    assert (await agent.asks("execute", command="uv pip install a")).event is None


async def keep_tests(agent):
    for path, content, verdict in [
        ("test_a.py", "@pytest.mark.skip", "ask"),
        ("a.test.ts", "it.only(", "ask"),
        ("a.test.ts", "it(", "continue"),
        ("a.md", "it.only(", "continue"),
    ]:
        assert (await agent.asks("edit", path=path, content=content)).verdict == verdict


async def long_files(agent):
    assert "src/a.py has 301 lines" in (await agent.writes("src/a.py", "x\n" * 301)).context
    for path, lines in [("src/a.py", 300), ("a.py", 301), ("../src/a.py", 301)]:
        assert (await agent.writes(path, "x\n" * lines)).context is None


async def stage_edits(agent):
    (agent.project / "other").touch()
    for path in ("--force", "*", "../outside"):
        await agent.writes(path)
    assert agent.git("diff", "--cached", "--name-only").split() == ["*", "--force"]


async def git_status(agent):
    (agent.project / "new").touch()
    assert "?? new" in (await agent.send("session:open")).context


async def prompt_journal(agent):
    for text in ("first", "use https://me:hunter2secret@example.com"):
        await agent.send("prompt:pre", {"prompt": [{"type": "text", "text": text}]})
    first, second = (
        json.loads(line)["prompt"] for line in (agent.project.parent / "prompts.jsonl").read_text().splitlines()
    )
    assert (first, "example.com" in second, "hunter2" in second) == ("first", True, False)


async def rate_limit(agent):
    verdicts = [(await agent.asks("fetch", f"s{number}", url="https://example.com")).verdict for number in range(21)]
    assert verdicts == ["continue"] * 20 + ["block"]


async def hide_emails(agent):
    output = (await agent.send("tool:post", {"kind": "read", "rawOutput": "to a.b@example.com, at noon"})).output
    assert (output.startswith("to "), "@" in output, output.endswith(", at noon")) == (True, False, True)


async def changelog(agent):
    await agent.writes("a.py")
    assert [(await agent.send("turn:end")).verdict for _ in range(2)] == ["block", "continue"]
    await agent.writes("a.py")
    await agent.writes("CHANGELOG.md")
    assert (await agent.send("turn:end")).verdict == "continue"


@pytest.mark.parametrize(("language", "suffix"), [("lua", ".lua"), ("starlark", ".star")])
@pytest.mark.parametrize("name", RECIPES)
async def test_a_recipe_does_what_it_says(home, open_host, name, language, suffix):
    source = RECIPES[name][language]
    asked = re.search(r"permissions\W+[\[{](.*?)[\]}]", source)
    home.write(name, source, suffix)
    settings = f"{RECIPES[name].get('toml', '')}[policies.{name}]\ngrants = [{asked[1] if asked else ''}]\n"
    home.save(home.root / "config.toml", settings.encode())
    (home.user / "project").mkdir()
    agent = Agent(await open_host(), home.user / "project")
    agent.git("init")
    assert agent.host.problems == []
    await globals()[name.replace("-", "_")](agent)
