"""What the editor returns to the agent, and turns that are resumed."""

import asyncio

from sandhost.model.results import REDACTED
from tests.hydra.steps import run, update
from tests.support.events import eventually


async def test_files_and_terminals_are_redacted_and_a_marker_is_not_written_back(home, start_editor):
    seen = "event.tool.command or event.tool.paths[1], event.status, event.tool.exitCode"
    home.policy(
        "p", {"tool:post": f'print(("<%s %s %s>"):format({seen})) return {{ redact = {{ "ex" }} }}'}, ["redact"]
    )
    home.policy("counter", {"tool:post": "print('counted')"})
    editor = await start_editor()
    steps = [
        {"editor": "read_text_file", "path": "/p/a", "report": "content"},
        {"editor": "create_terminal", "command": "env"},
        {"editor": "terminal_output", "terminal_id": "t1", "report": "output"},
        {"editor": "write_text_file", "path": "/p/a", "content": f"t{REDACTED}t!"},
    ]
    *read, refused = (await editor.play(await editor.session(), *steps))["outcomes"]
    assert read == [f"t{REDACTED}t", "done", f"n{REDACTED}t"]
    assert "marker" in refused and editor.did == ["/p/a", ["env"]]
    assert "</p/a completed nil>" in editor.log() and "<env failed 2>" in editor.log() and "counted" not in editor.log()


async def test_an_editors_error_is_redacted_too(home, start_editor):
    home.policy("p", {"tool:post": 'return { redact = { "ex" } }'}, ["redact"])
    editor = await start_editor()
    played = await editor.play(await editor.session(), {"editor": "read_text_file", "path": "/p/a.bad"})
    assert f"cannot read t{REDACTED}t" in played["outcomes"][0]


async def test_a_resume_takes_the_turns_context_along_and_a_cancel_stops_it(home, start_editor, web):
    hooks = {
        "file:edited": 'return { context = "lint " .. event.path }',
        "turn:end": f"""ctx.state.n = (ctx.state.n or 0) + 1
            if ctx.state.n == 3 then ctx.fetch("{web.url}/hold") end
            if ctx.state.n ~= 2 then return {{ block = true, reason = "not yet" }} end""",
    }
    home.policy("p", hooks, ["context", "control", f"fetch:{web.url}/"])
    editor = await start_editor()
    session = await editor.session()
    edit = update("tool_call", toolCallId="e1", title="Edit", kind="edit", locations=[{"path": "/p/a"}])
    context, reason = (await editor.play(session, edit))["heard"]
    assert context == "lint /p/a" and reason.endswith("not yet") and "back to work: not yet" in editor.shown(session)

    turn = asyncio.create_task(editor.play(session, run("make")))
    await eventually(lambda: web.requests)
    await editor.agent.cancel(session_id=session)
    assert (await turn)["outcomes"] and turn.result()["stopReason"] == "cancelled"
    web.release.set()
    assert (await editor.say(session, "next"))["stopReason"] == "end_turn"
