"""Which files are the session's, when an agent reports its calls untidily."""

import pytest

from sandhost.engine import activity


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
