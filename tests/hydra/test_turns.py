import pytest

from tests.hydra.steps import chunk, run, update
from tests.support.events import eventually


@pytest.mark.parametrize("rewrites", [False, True])
async def test_a_turn_is_resumed_up_to_the_cap(home, hydra, rewrites):
    hooks = {
        "prompt:pre": 'print("<prompt>")',
        "agent:waiting": 'ctx.notify("info", event.message)',
        "file:edited": 'return { context = "lint " .. event.path }',
        "turn:end": "ctx.state.n = (ctx.state.n or 0) + 1 if ctx.state.n < 5 then return { block = true } end",
    }
    home.policy("p", hooks | {"message:assistant": ""}, ["control", "context", *["transform"] * rewrites])
    await hydra.start()
    chat = await hydra.chat()
    await chat.watched()
    edit = update("tool_call", toolCallId="e1", title="Edit", kind="edit", locations=[{"path": "/p/a"}])
    await chat.play(edit, run("make"), chunk("done"))
    await eventually(lambda: "3 times in a row" in chat.shown)
    assert (await chat.say("next"))["prompts"] == 5
    assert (chat.shown.count("sends the agent back"), hydra.log.count("<prompt>")) == (3, 2)
    assert "needs your permission for Run it" in chat.shown and "lint /p/a" in hydra.daemon.history(chat.id)


async def test_a_cancel_ends_the_check_and_nothing_resumes(home, hydra):
    home.configure(tasks={"t": {"command": ["sh", "-c", "test -e started || { touch started; sleep 60; }"]}})
    body = "if not ctx.run('t').ok then ctx.notify('info', 'unfinished') return { block = true } end"
    home.policy("p", {"turn:end": body}, ["control", "run:t"])
    await hydra.start()
    chat = await hydra.chat()
    await chat.watched()
    await chat.say("first")
    await eventually((hydra.project / "started").exists)
    chat.cancel()
    await eventually(lambda: "unfinished" in chat.shown)
    assert (await chat.say("next"))["prompts"] == 2
