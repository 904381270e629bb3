"""The workflow policies on a real repository, with real tasks. Their own test files have the forms of commands."""

import os
import subprocess
import tomllib

import pytest

from sandhost import Event
from tests.sharing.conftest import Repository
from tests.support.home import sandhost

# It fails on each file that says "bad", and notes its runs beside the project.
CHECK = ["sh", "-c", 'echo run >> ../runs; ! grep -H bad "$@" /dev/null', "sh", "{files}"]


class Agent:
    def __init__(self, host, folder):
        self.host, self.folder = host, folder

    async def send(self, hook, payload=None):
        decision = await self.host.decide(Event(hook, payload or {}, "s", self.folder, self.folder.parent / "user"))
        assert decision.faults == []
        return decision

    def asks(self, line):
        call = {"toolCallId": "1", "kind": "execute", "rawInput": {"command": line}}
        return self.send("tool:permission", {"toolCall": call})

    async def runs(self, line):
        assert (await self.asks(line)).verdict == "continue"
        subprocess.run(["sh", "-c", line], cwd=self.folder, check=True, capture_output=True)
        return await self.send("tool:post", {"toolCallId": "1", "status": "completed"})

    @property
    def checks(self):
        runs = self.folder.parent / "runs"
        return len(runs.read_text().split()) if runs.exists() else 0


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path / "project")
    repository.commit({"a.py": "good\n", "fix.sh": "echo $1 > made.py\n", "requirements.txt": "requests\n"})
    return repository


@pytest.fixture
def start(home, open_host, repository):
    async def start(policy, *grants):
        tasks = {name: {"command": CHECK, "files": ["*.py"]} for name in ("lint", "test")}
        home.configure(tasks=tasks, policies={policy: {"enabled": True, "grants": list(grants)}})
        return Agent(await open_host(), repository.folder)

    return start


async def test_after_edit_checks_each_change_once(start):
    agent = await start("after-edit", "context", "run:lint")
    assert "a.py:bad" in (await agent.runs("echo bad > a.py")).context
    context = (await agent.runs("sh fix.sh bad")).context
    assert ("made.py:bad" in context, "a.py" in context) == (True, False)
    for line in ("uname", "echo bad > notes.md", "rm made.py"):
        assert (await agent.runs(line)).context is None
    assert agent.checks == 2


async def test_before_finish_holds_until_the_check_passes(start):
    agent = await start("before-finish", "control", "run:test")
    await agent.runs("uname")
    assert ((await agent.send("turn:end")).verdict, agent.checks) == ("continue", 0)
    await agent.runs("sh fix.sh bad")
    assert "made.py:bad" in (await agent.send("turn:end")).reason
    await agent.runs("sh fix.sh good")
    assert (await agent.send("turn:end")).verdict == "continue"
    await agent.runs("uname")
    assert ((await agent.send("turn:end")).verdict, agent.checks) == ("continue", 2)


async def test_before_commit_holds_until_the_check_passes(start):
    agent = await start("before-commit", "run:test")
    await agent.runs("sh fix.sh bad && git add .")
    assert "made.py:bad" in (await agent.asks("git commit -m x")).reason
    await agent.runs("sh fix.sh good")
    assert (await agent.asks("git commit -am x")).verdict == "continue"


async def test_a_commit_of_the_persons_work_is_checked_too(start, repository):
    (repository.folder / "a.py").write_text("theirs")
    os.utime(repository.folder / "a.py", (1, 1))
    agent = await start("before-commit", "run:test")
    await agent.runs("echo a > notes.md")
    await agent.asks("git commit -am x")
    assert agent.checks == 1


async def test_before_finish_sees_files_that_come_from_a_commit(start):
    agent = await start("before-finish", "control", "run:test")
    for line, checks in (
        ("git checkout -b a; git stash list; git reset", 0),
        ("git reset --hard", 1),
        ("git checkout -", 2),
    ):
        await agent.runs(line)
        await agent.send("turn:end")
        assert agent.checks == checks, line


async def test_a_worktree_has_its_own_branch(start, repository):
    repository.git("worktree", "add", "-b", "topic", "trees/topic")
    agent = await start("protect-branches")
    lines = ("git commit", "git -C trees commit", "cd trees/topic && git commit && git push")
    assert [(await agent.asks(line)).verdict for line in lines] == ["block", "block", "continue"]


async def test_what_is_committed_is_listed(start, repository):
    agent = await start("dependencies")
    lines = ("pip install -r requirements.txt", "pip install Requests", "pip install left-pad")
    assert [(await agent.asks(line)).verdict for line in lines] == ["continue", "continue", "block"]
    repository.write({"requirements.txt": "\ufeffrequests\r\nleft-pad\r\n"})
    assert (await agent.asks(lines[0])).reason.startswith("left-pad, in")
    repository.commit({})
    assert {(await agent.asks(line)).verdict for line in lines} == {"continue"}


async def test_links_do_not_lead_out_of_the_project(start, repository, tmp_path):
    (tmp_path / "key").write_text("private")
    (repository.folder / "out").symlink_to(tmp_path)
    (repository.folder / "CONTEXT.md").symlink_to(tmp_path / "key")
    agent = await start("stay-in-project")
    lines = ("touch out/new", "echo > CONTEXT.md", "touch out/project/new", "rm out", "echo > /dev/stdout")
    assert [(await agent.asks(line)).verdict for line in lines] == [
        "block",
        "block",
        "continue",
        "continue",
        "continue",
    ]
    opened = await (await start("project-context", "context")).send("session:open")
    assert (opened.context, "CONTEXT.md" in opened.messages[0].text) == ("The git branch is main.", True)


def test_what_enable_prints_is_all_that_is_needed(home):
    names = ["after-edit", "before-finish", "before-commit", "notify", "mcp-allow-list", "project-context"]
    shown = sandhost("enable", *names).stdout
    assert 'needs the task "lint"' in sandhost("list").stdout
    config = home.root / "config.toml"
    text, commands = config.read_text(), []
    for line in (line.strip() for line in shown.splitlines() if line.startswith("    ")):
        if line.startswith("sandhost "):
            commands.append(line.split()[1:])
        elif line.startswith("config."):
            text = text.replace("[policies.mcp-allow-list]", f"[policies.mcp-allow-list]\n{line}")
        else:
            text += f"{line}\n"
    config.write_text(text)
    assert ["grant", "before-finish", "control", "run:test"] in commands
    assert 'The task "lint" runs the project\'s code as you: ruff check' in sandhost(*commands[0]).stdout
    assert "runs the project's code as you: pytest -q" in sandhost("enable", *names, "--grant").stdout
    assert sandhost("enable", *names).stdout == "".join(f"{name} is on\n" for name in names)
    granted = tomllib.loads(config.read_text())["policies"]
    assert all(granted[name]["grants"] == permissions for _, name, *permissions in commands)
