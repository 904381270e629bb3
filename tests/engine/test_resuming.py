"""`block` on `turn:end`. tests/contract/ has the usual course."""

import json

from sandhost import Event
from tests.support.events import kinds, prompt
from tests.support.home import sandhost

UNFINISHED = {"turn:end": 'return { block = true, reason = "can resume: " .. tostring(ctx.can.resume) }'}


def turn_end(stop_reason="end_turn", **fields):
    return Event("turn:end", {"stopReason": stop_reason}, "s1", **fields)


async def test_the_cap_can_be_set_and_the_person_is_told_of_it(home, open_host):
    home.policy("p", UNFINISHED, ["control"], limits={"resumes": 1})
    home.policy("q", UNFINISHED, ["control"], limits={"resumes": 2})
    host = await open_host()
    decisions = [await host.decide(turn_end()) for _ in range(4)]
    assert [each.policy for each in decisions] == ["p", "q", None, "p"]
    assert decisions[0].reason == "can resume: true"
    assert ["2 times in a row" in message.text for message in decisions[2].messages] == [True, True]


async def test_nothing_resumes_after_a_cancel_or_where_the_agent_cannot(home, open_host):
    home.policy("p", UNFINISHED, ["control"])
    host = await open_host()
    assert (await host.decide(turn_end("cancelled"))).verdict == "continue"
    unable = await host.decide(turn_end(can_resume=False))
    assert unable.verdict == "continue" and "can resume: false" in unable.messages[0].text
    await host.decide(Event("session:cancel", {}, "s1"))
    assert [(await host.decide(turn_end())).verdict for _ in range(2)] == ["continue"] * 2
    await host.decide(prompt())
    assert (await host.decide(turn_end())).verdict == "block"


async def test_only_a_granted_and_enforced_answer_resumes(home, open_host):
    home.policy("ungranted", UNFINISHED, ["control"], grants=[])
    home.policy("audited", UNFINISHED, ["control"], mode="audit")
    home.policy("faulty", {"turn:end": "error('no')"}, ["control"], on_fault="block")
    home.policy("observer", {"turn:end": "return { ok = true }"})
    decision = await (await open_host()).decide(turn_end())
    assert (decision.verdict, sorted(kinds(decision))) == ("continue", ["error", "permission"])
    assert [(each.policy, each.verdict) for each in decision.audit] == [("audited", "block")]


def test_a_recording_is_judged_as_if_each_event_had_waited(home):
    policy = home.policy("p", UNFINISHED, ["control"])
    hooks = [*["turn:end"] * 2, "prompt:pre", *["turn:end"] * 5, "session:cancel", "turn:end"]
    lines = "".join(json.dumps({"hook": hook}) + "\n" for hook in hooks)
    printed = sandhost("run", policy, "--allow", "control", stdin=lines).stdout
    assert "".join(json.loads(line)["verdict"][0] for line in printed.splitlines()) == "bbcbbbcbcc"
