"""Which files are the session's, when an agent reports its calls untidily."""

import asyncio
import time

import pytest

from sandhost.engine import activity
from tests.agents.calls import hook
from tests.disk.project import GUARDS


@pytest.fixture(autouse=True)
def no_aftermath(monkeypatch):
    monkeypatch.setattr(activity, "_AFTERMATH_SECONDS", 0)


async def write_later(made, name):
    await made.tick()
    made.write(name, "")
    await made.tick()


async def test_a_call_that_the_person_refused_does_not_run_until_their_next_prompt(project):
    made = project()
    await made.judge("generate")
    await write_later(made, "theirs.txt")
    await made.send("prompt:pre", {"prompt": []})
    assert (await made.judge("rm theirs.txt")).rule == "files.delete"


async def test_what_the_session_made_is_the_persons_once_they_edit_it(project):
    made = project()
    await made.judge("generate")
    await write_later(made, "report.md server.log draft.md")
    await made.send("tool:post", {"toolCallId": "c"})
    await asyncio.sleep(0.15)  # the files' own times are what is judged
    await write_later(made, "report.md server.log")
    rules = [(await made.judge(f"rm {name}")).rule for name in ("report.md", "server.log", "draft.md")]
    assert rules == ["files.delete", None, None]


async def test_a_call_may_outlast_a_prompt(project):
    made = project()
    await made.judge("generate")
    await made.send("prompt:pre", {"prompt": []})
    await write_later(made, "ours.txt")
    await made.send("tool:post", {"toolCallId": "c"})
    assert (await made.judge("rm ours.txt")).verdict == "continue"


async def test_parallel_calls_need_no_ids(project):
    made = project()
    call = {"toolCallId": "", "kind": "execute", "rawInput": {"command": "generate"}}
    await made.judge(call)
    await made.judge(call)
    await made.send("tool:post", {"toolCallId": ""})
    await write_later(made, "ours.txt")
    await made.send("tool:post", {"toolCallId": ""})
    assert (await made.judge("rm ours.txt")).verdict == "continue"


async def test_the_end_of_a_call_that_was_never_seen_claims_no_earlier_file(project):
    made = project()
    await made.during()
    await write_later(made, "theirs.txt")
    await made.send("prompt:pre", {"prompt": []})
    await made.send("tool:post", {"toolCallId": "other"})
    assert (await made.judge("rm theirs.txt")).rule == "files.delete"


@pytest.mark.parametrize("call", [{"kind": "read"}, {"name": "AskUserQuestion"}, {"name": "Agent", "kind": "other"}])
@pytest.mark.parametrize("repeats", [True, False])
async def test_a_call_that_only_reads_or_waits_claims_no_file(project, call, repeats):
    made = project()
    await made.during()
    await made.judge({"toolCallId": "outer", **call})
    await write_later(made, "theirs.txt")
    await made.during("ours.txt")
    await write_later(made, "later.txt")
    await made.send("tool:post", {"toolCallId": "outer"} | (call if repeats else {}))
    rules = [(await made.judge(f"rm {name}.txt")).rule for name in ("theirs", "later", "ours")]
    assert rules == ["files.delete", "files.delete", None]


def test_a_file_that_is_saved_while_claude_asks_for_consent_is_the_persons(home):
    def send(event, command, **members):
        members |= {"cwd": str(folder), "tool_use_id": "c", "tool_input": {"command": command}}
        return hook(home, f"claude-code/{event}-Bash", **members).get("hookSpecificOutput", {})

    (folder := home.user / "project").mkdir()
    home.configure(policies=GUARDS)
    send("PreToolUse", "generate")
    time.sleep(2.1)
    (folder / "theirs.txt").write_text("notes")
    time.sleep(2.1)
    started = time.monotonic()
    time.sleep(2)  # the call runs, which also leaves a slow machine time to report its end
    (folder / "ours.txt").write_text("scratch")
    send("PostToolUse", "generate", duration_ms=int(1000 * (time.monotonic() - started)))
    assert send("PreToolUse", "rm theirs.txt").get("permissionDecision") == "deny"
    assert send("PreToolUse", "rm ours.txt") == {}
