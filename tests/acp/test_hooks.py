import asyncio
import signal

import acp
import pytest
from acp import schema

from sandhost.model.catalogue import HOOKS
from tests.hydra.steps import GUARD, WAIT_FOR_CANCEL, chunk, run, update
from tests.hydra.test_prompts import PROMPTS
from tests.support.events import OPTIONS, eventually


async def test_every_hook_fires(home, start_editor):
    home.policy("all", {name: f'print("<{name}>")' for name in HOOKS})
    editor = await start_editor()
    await editor.agent.authenticate(method_id="key")
    session = await editor.session()
    await editor.agent.load_session(cwd="/p", session_id="old", mcp_servers=[])
    await editor.agent.set_session_mode(session_id=session, mode_id="code")
    edit = {"title": "Edit", "kind": "edit", "locations": [{"path": "/p/a"}]}
    await editor.play(
        session,
        *(chunk("a", f"{kind}_chunk") for kind in ("agent_message", "agent_thought", "user_message")),
        update("plan", entries=[]),
        update("current_mode_update", currentModeId="code"),
        update("available_commands_update", availableCommands=[]),
        update("tool_call", toolCallId="e1", **edit),
        run("make"),
        *[update("tool_call_update", toolCallId="e1", status="completed", **edit)] * 2,
    )
    await editor.agent.cancel(session_id=session)
    await editor.agent.close_session(session_id=session)
    editor.process.stdin.close()
    assert await editor.process.wait() == 0
    counts = {name: editor.log().count(f"<{name}>") for name in HOOKS}
    twice = ("session:open", "session:close", "tool:start", "tool:progress")
    assert counts == dict.fromkeys(HOOKS, 1) | dict.fromkeys(twice, 2) | {
        "session:idle": 0,
        "agent:swap": 0,
        "compaction": 0,
    }


async def test_permissions(home, start_editor):
    home.policy("guard", GUARD, ["approve"])
    editor = await start_editor()
    session = await editor.session()
    bare = (
        update("tool_call", toolCallId="c7", title="Run", kind="execute", rawInput={"command": "rm -rf x"}),
        {"toolCall": {"toolCallId": "c7"}, "options": OPTIONS},
    )
    turn = await editor.play(session, run("rm -rf x"), run("ls"), run("make"), *bare)
    assert (turn["outcomes"], len(editor.asked)) == (["no-once", "yes-once", "yes-always", "no-once"], 1)
    assert "[guard] blocked this: no recursive deletes" in editor.shown(session)


async def test_what_the_editor_is_told_to_do_is_judged(home, start_editor):
    body = """
        assert(not (ctx.raw().env and ctx.raw().env[1].value == "s3cret"))
        local what = event.tool.command or event.tool.paths[1]
        if what:find("no") then return { block = true, reason = "not " .. event.tool.kind } end
        if what:find("hm") then return { ask = true } end
        if what:find("npm") then event.tool.command = "p" .. what return { transform = event } end"""
    home.policy("p", body, ["transform"])
    editor = await start_editor()
    session = await editor.session()

    def terminal(command, *arguments):
        return {
            "editor": "create_terminal",
            "command": command,
            "args": arguments,
            "env": [{"name": "K", "value": "s3cret"}],
        }

    def files(path):
        return {"editor": "read_text_file", "path": path}, {"editor": "write_text_file", "path": path, "content": "x"}

    turn = await editor.play(
        session, terminal("no"), *files("/no"), terminal("npm", "i", "a b"), *files("/a"), terminal("hm")
    )
    outcomes = [outcome.partition(" If the user wants it")[0] for outcome in turn["outcomes"]]
    assert outcomes == ["error: not execute", "error: not read", "error: not edit", *["done"] * 4]
    assert (editor.did, editor.asked) == ([["pnpm", "i", "a b"], "/a", ["/a", "x"], ["hm"]], ["hm"])
    # The person who has just allowed a call is not asked again when the editor runs it.
    await editor.play(session, run("hm"), terminal("hm"))
    assert (len(editor.asked), len(editor.did)) == (2, 5)
    editor.choice = "reject"
    assert (await editor.play(session, terminal("hm")))["outcomes"] == ["error: The user refused this."]


async def test_prompts_and_context(home, start_editor):
    hooks = {
        "prompt:pre": PROMPTS,
        "session:new": 'return { context = "new" }',
        "session:open": "return { context = ctx.cwd }",
    }
    home.policy("p", hooks, ["emit", "transform", "context"])
    editor = await start_editor()
    session = await editor.session("/p")
    assert [await editor.say(session, text) for text in ("secret", "crash", "ping")] == [
        {"stopReason": reason} for reason in ("refusal", "refusal", "end_turn")
    ]
    assert editor.shown(session).endswith("pong")
    assert (await editor.say(session, "hi"))["heard"] == ["new\n\n/p\n\non branch main", "HI"]
    assert (await editor.say(session, "hi"))["heard"] == ["on branch main", "HI"]


async def test_sessions_modes_and_authentication_can_be_refused_or_rewritten(home, start_editor):
    refuse = 'if {} == "no" then return {{ block = true, reason = "refused" }} end'
    hooks = {
        "session:new": refuse.format("event.cwd:sub(2)")
        + " event.cwd = event.mcpServers[1].env[1].value return { transform = event }",
        "session:load": refuse.format("event.sessionId"),
        "auth:required": refuse.format("event.methodId") + ' event.methodId = "other" return { transform = event }',
        "mode:change": refuse.format("event.modeId") + ' event.modeId = "safe" return { transform = event }',
    }
    home.policy("p", hooks, ["transform", "control"])
    editor = await start_editor()
    server = schema.McpServerStdio(name="m", command="m", args=[], env=[schema.EnvVariable(name="K", value="s3cret")])
    await editor.agent.authenticate(method_id="key", token="s3cret")
    session = await editor.session(servers=[server])
    await editor.agent.set_session_mode(session_id=session, mode_id="yolo")
    for request in (
        editor.session("/no"),
        editor.agent.load_session(cwd="/p", session_id="no", mcp_servers=[]),
        editor.agent.authenticate(method_id="no"),
        editor.agent.set_session_mode(session_id=session, mode_id="no"),
        editor.agent.set_config_option(session_id=session, config_id="mode", value="no"),
    ):
        with pytest.raises(acp.RequestError, match="refused"):
            await request
    assert (await editor.say(session, "hi"))["seen"] == [
        ["other", {"token": "s3cret"}],
        ["[masked 1]", [server.model_dump(exclude_none=True)]],
        "safe",
    ]


async def test_a_slow_hook_keeps_order_and_delays_no_other_session(home, start_editor, web):
    body = f'ctx.fetch("{web.url}/" .. event.text) event.text = event.text:upper() return {{ transform = event }}'
    home.policy("p", {"message:assistant": body}, ["transform", f"fetch:{web.url}/"])
    editor = await start_editor()
    slow, quick = await editor.session(), await editor.session()
    turn = asyncio.create_task(editor.play(slow, chunk("hold"), chunk("b", "agent_thought_chunk"), chunk("c")))
    await eventually(lambda: web.requests)
    await editor.play(quick, chunk("quick"))
    assert (editor.shown(quick), editor.updates[slow], turn.done()) == ("QUICK", [], False)
    web.release.set()
    await turn
    assert [each.content.text for each in editor.updates[slow]] == ["HOLD", "b", "C"]


@pytest.mark.parametrize("permissions", [[], ["control"]])
@pytest.mark.parametrize("hook", ["prompt:pre", "tool:permission"])
async def test_a_cancel_does_not_wait_for_a_slow_hook(home, start_editor, web, hook, permissions):
    hooks = {hook: f'ctx.fetch("{web.url}/hold")', "session:cancel": ""}
    home.policy("p", hooks, [f"fetch:{web.url}/", *permissions], limits={"wall_ms": 1e6})
    editor = await start_editor()
    session = await editor.session()
    turn = asyncio.create_task(editor.play(session, run("make")))
    await eventually(lambda: web.requests)
    await editor.agent.cancel(session_id=session)
    assert ((await turn)["stopReason"], editor.asked) == ("cancelled", [])
    web.release.set()


async def test_a_cancel_can_be_blocked_and_a_tool_result_can_stop_the_agent(home, start_editor):
    refuse = 'return { block = true, reason = "stop" .. ctx.agent }'
    home.policy("p", {"session:cancel": refuse, "tool:post": refuse}, ["control"])
    editor = await start_editor()
    session = await editor.session()
    await editor.agent.cancel(session_id=session)
    await eventually(lambda: "stopacp" in editor.shown(session))
    finished = update("tool_call_update", toolCallId="c1", status="failed")
    assert (await editor.play(session, finished, WAIT_FOR_CANCEL))["stopReason"] == "cancelled"


async def test_slash_commands_and_reload(home, start_editor):
    def version(*verbs):
        handler = 'function(call, ctx) ctx.notify("info", "fyi") return { message = "hi " .. call.argv[1] } end'
        setup = " ".join(f'ctx.registerCommand({{ verb = "{verb}", argsHint = "name" }}, {handler})' for verb in verbs)
        home.policy("p", {}, setup=setup)

    def advertised():
        lists = [each.available_commands for each in editor.updates[session] if hasattr(each, "available_commands")]
        return [command.name for command in lists[-1]] if lists else []

    version("greet", "login")
    editor = await start_editor()
    session = await editor.session()
    await eventually(lambda: advertised() == ["greet", "login"])
    await editor.play(
        session, update("available_commands_update", availableCommands=[{"name": "login", "description": ""}])
    )
    assert advertised() == ["login", "greet"]
    assert await editor.say(session, '/greet "A B"') == {"stopReason": "end_turn"}
    assert editor.shown(session).endswith("[p] fyi `\n\nhi A B")
    assert (await editor.say(session, "/login key"))["heard"] == ["/login key"]
    version("wave")
    editor.process.send_signal(signal.SIGHUP)
    await eventually(lambda: advertised() == ["login", "wave"])
