import asyncio

from tests.hydra.steps import WAIT_FOR_CANCEL, chunk, run, update
from tests.support.events import eventually

SHOUT = {"message:assistant": "event.text = event.text:upper() return { transform = event }"}


async def test_every_delivered_hook_fires(home, hydra):
    shown = {
        "agent:initialize": "event.loadSession",
        "session:open": "ctx.agent",
        "prompt:pre": "#event.prompt",
        "message:thought": "event.text",
        "message:user": "event.text",
        "plan:update": "#event.entries",
        "mode:update": "event.currentModeId",
        "commands:update": "type(event.availableCommands)",
        "file:edited": "event.tool.paths[1]",
        "tool:start": "event.tool.kind",
        "tool:permission": "event.tool.command",
        "permission:replied": "event.outcome.outcome.optionId",
        "tool:post": "event.tool.content",
        "tool:progress": "event.status",
        "message:assistant": "event.text",
        "turn:end": "event.stopReason",
        "session:close": "ctx.signal.aborted",
    }
    hooks = {hook: f'print("{hook}", {value}) ctx.notify("info", "noted")' for hook, value in shown.items()}
    home.policy("all", hooks | {"session:new": ""})
    await hydra.start()
    chat = await hydra.chat()
    await chat.watched()
    edit = {"kind": "edit", "title": "Edit", "locations": [{"path": "/p/a.py"}], "rawInput": {"content": "x = 1"}}
    await chat.play(
        chunk("hm", "agent_thought_chunk"),
        chunk("said", "user_message_chunk"),
        update("plan", entries=[]),
        update("current_mode_update", currentModeId="code"),
        update("available_commands_update", availableCommands=[]),
        update("tool_call", toolCallId="e1", **edit),
        run("make"),
        update("tool_call_update", toolCallId="e1", status="completed"),
        chunk("done"),
    )
    await hydra.logged("turn:end")
    await hydra.kill(chat)
    await hydra.logged("session:close")
    expected = "true hydra 1 hm said 0 code table /p/a.py edit make yes-always x completed done end_turn true"
    for hook, value in zip(shown, expected.split(), strict=True):
        assert f"] {hook} {value}" in hydra.log
    # Neither the typed prompt nor sandhost's own notices count as the agent's words.
    assert hydra.log.count("] message:user") == hydra.log.count("] message:assistant") == 1
    assert 'hydra never delivers "session:new"' in hydra.log
    assert "response:session/update" not in hydra.intercepts


async def test_idle_swap_and_compaction(home, standin):
    events = {"session.idle": "session:idle", "agent.swap": "agent:swap", "compaction": "compaction"}
    home.policy("all", {hook: f'print("{hook}", event.phase) return print' for hook in events.values()})
    await standin.start()
    chat = await standin.chat()
    for event, hook in events.items():
        standin.daemon.sessions[chat.id].event(event, {"phase": "pre"})
        await standin.logged(f"] {hook} pre")
        await standin.logged(f"{hook} takes no result")


async def test_200_observed_turns_and_none_sticks(home, hydra):
    count = "ctx.state.n = (ctx.state.n or 0) + 1"
    home.policy(
        "count", {"message:assistant": count, "turn:end": 'ctx.emit(".") print("chunks", ctx.state.n)'}, ["emit"]
    )
    await hydra.start()
    chat = await hydra.chat()
    await chat.watched()
    for _ in range(200):
        assert (await chat.play(chunk("a"), chunk("b")))["stopReason"] == "end_turn"
    await hydra.logged("chunks 400")


async def test_200_rewritten_turns_and_none_sticks(home, hydra):
    home.policy("shout", SHOUT, ["transform"])
    await hydra.start()
    chat = await hydra.chat()
    for number in range(1, 201):
        chat.updates.clear()
        turn = await chat.play(chunk("a"), chunk("hm", "agent_thought_chunk"), chunk("b"))
        assert (turn["stopReason"], turn["prompts"]) == ("end_turn", number)
        assert [update["content"]["text"] for update in chat.updates if "content" in update] == ["A", "hm", "B"]


async def test_a_wrapped_turn_can_be_cancelled_and_can_fail(home, hydra):
    home.policy("shout", SHOUT, ["transform"])
    await hydra.start()
    chat = await hydra.chat()
    turn = asyncio.create_task(chat.play(chunk("a"), WAIT_FOR_CANCEL))
    await eventually(lambda: chat.shown == "A")
    chat.cancel()
    assert (await turn)["stopReason"] == "cancelled"
    await chat.play({"fail": "out of credit"})
    assert "out of credit" in chat.shown
    assert (await chat.say("next"))["prompts"] == 3


async def test_a_turn_that_began_before_the_rewriting_policy_does_not_stick(home, hydra, web):
    home.policy("gate", f'ctx.fetch("{web.url}/hold")', [f"fetch:{web.url}/"])
    await hydra.start()
    chat = await hydra.chat()
    await chat.watched()
    turn = asyncio.create_task(chat.play(run("ls"), chunk("late")))
    await eventually(lambda: web.requests)
    home.policy("shout", SHOUT, ["transform"])
    await eventually(lambda: "response:session/update" in hydra.intercepts)
    web.release.set()
    await turn
    await eventually(lambda: chat.shown == "LATE")
    assert (await chat.say("next"))["stopReason"] == "end_turn"


async def test_on_fault_block_drops_an_update(home, hydra):
    home.policy("strict", {"message:assistant": 'assert(event.text ~= "bad")'}, on_fault="block")
    await hydra.start()
    chat = await hydra.chat()
    await chat.play(chunk("one "), chunk("bad"), chunk("two"))
    assert chat.shown == "one two"
