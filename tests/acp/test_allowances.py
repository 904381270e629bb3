"""What the person allows in a permission request spares them one question, about that very call."""

from tests.hydra.steps import update
from tests.support.events import OPTIONS
from tests.support.home import sandhost


def request(kind, **given):
    return {"toolCall": {"toolCallId": "c1", "title": "first", "kind": kind, "rawInput": given}, "options": OPTIONS}


async def test_an_allowance_holds_for_the_same_call_once_and_only_while_it_is_open(home, start_editor):
    home.policy("p", "return { ask = true }")
    editor = await start_editor()
    session = await editor.session()
    make, terminal = request("execute", command="make"), {"editor": "create_terminal", "command": "make"}
    edit, write = request("edit", path="/a", content="x"), {"editor": "write_text_file", "path": "/a", "content": "x"}
    cases = [
        (1, [make, terminal]),
        (1, [edit, write]),
        (2, [make, terminal, terminal]),
        (2, [make, terminal | {"cwd": "/etc"}]),
        (2, [edit, write | {"content": "other"}]),
        (2, [make, update("tool_call_update", toolCallId="c1", status="completed"), terminal]),
        (1, [make]),
        (1, [terminal]),
    ]
    for questions, steps in cases:
        editor.asked.clear()
        await editor.play(session, *steps)
        assert len(editor.asked) == questions, steps


async def test_sandhost_allow_holds_from_the_request_to_the_editors_run(home, start_editor):
    home.policy("p", "return { block = true }")
    editor = await start_editor()
    session = await editor.session()
    make, terminal = request("execute", command="make"), {"editor": "create_terminal", "command": "make"}
    await editor.play(session, make)
    assert "send or run: sandhost allow 1 " in editor.shown(session)
    assert sandhost("allow", "1").returncode == 0
    await editor.play(session, make, terminal, terminal)
    assert editor.did == [["make"]]
