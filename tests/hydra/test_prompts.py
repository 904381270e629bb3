import asyncio
import sys
from pathlib import Path

from tests.hydra.steps import WAIT_FOR_CANCEL, chunk, run, update
from tests.support.events import eventually

PROMPTS = """
if event.text == "secret" then return { block = true, reason = "no ![secrets](x) `here`" } end
if event.text == "ping" then return { handled = true, reply = "pong" } end
if event.text == "crash" then error("oops") end
event.text = event.text:upper()
return { transform = event, context = "on branch main" }
"""


async def test_blocks_answers_and_rewrites(home, hydra):
    home.policy("prompts", {"prompt:pre": PROMPTS}, ["emit", "transform", "context"])
    await hydra.start()
    chat = await hydra.chat()
    assert await chat.say("secret") == {"stopReason": "refusal"}
    assert "`` [prompts] blocked this: no ![secrets](x) `here` ``" in chat.shown
    assert await chat.say("crash") == {"stopReason": "refusal"}
    assert await chat.say("ping") == {"stopReason": "end_turn"}
    assert chat.shown.endswith("pong")
    turn = await chat.say("hello")
    assert (turn["heard"], turn["prompts"]) == (["on branch main", "HELLO"], 1)


async def test_context_of_other_hooks_goes_into_the_next_prompt_once(home, hydra):
    hooks = {
        "session:open": 'return { context = "in " .. ctx.cwd }',
        "tool:permission": 'return { context = "about " .. event.tool.command }',
    }
    home.policy("context", hooks, ["context"])
    await hydra.start()
    chat = await hydra.chat()
    assert (await chat.play(run("make")))["heard"][0] == f"in {hydra.project}"
    assert (await chat.say("two"))["heard"] == ["about make", "two"]
    assert (await chat.say("three"))["heard"] == ["three"]


async def test_modes_and_cancels_can_be_blocked_with_control(home, hydra):
    hooks = {
        "mode:change": 'if event.modeId == "yolo" then return { block = true, reason = "too lax" } end',
        "session:cancel": """
            ctx.state.cancels = (ctx.state.cancels or 0) + 1
            if ctx.state.cancels == 1 then return { block = true, reason = "not yet" } end""",
    }
    home.policy("control", hooks, ["control"])
    await hydra.start()
    chat = await hydra.chat()
    await chat.request("session/set_mode", modeId="code")
    await chat.request("session/set_mode", modeId="yolo")
    turn = asyncio.create_task(chat.play(chunk("working"), WAIT_FOR_CANCEL))
    await eventually(lambda: "working" in chat.shown)
    chat.cancel()
    await eventually(lambda: "not yet" in chat.shown)
    assert not turn.done()
    chat.cancel()
    assert (await turn)["mode"] == "code"
    assert "too lax" in chat.shown


async def test_a_block_after_a_tool_stops_the_agent(home, hydra):
    home.policy("stopper", {"tool:post": 'return { block = true, reason = "saw " .. event.tool.output }'})
    await hydra.start()
    chat = await hydra.chat()
    await chat.watched()
    output = [{"type": "content", "content": {"type": "text", "text": "a leak"}}]
    finished = update("tool_call_update", toolCallId="c1", status="completed", content=output)
    assert (await chat.play(finished, WAIT_FOR_CANCEL))["stopReason"] == "cancelled"
    await eventually(lambda: "saw a leak" in chat.shown)


async def test_slash_commands(home, hydra):
    setup = """
        local greeting = "Hello"
        ctx.registerCommand({ verb = "hello", description = "say hi", argsHint = "[name]" }, function(call, ctx)
          ctx.state.count = (ctx.state.count or 0) + 1
          assert(call.sessionId == ctx.sessionId and call.argv[1], "who?")
          return { ok = true, message = greeting .. ", " .. table.concat(call.argv, " and ") .. " " .. ctx.state.count }
        end)"""
    home.policy("greeter", {}, setup=setup)
    home.policy("thief", {}, setup='ctx.registerCommand({ verb = "hello" }, function() return { message = "me" } end)')
    await hydra.start()
    chat = await hydra.chat()
    for line in ('hello Alice "B C"', "hello", "hello it's"):
        await chat.say(f"/hydra sandhost {line}")
    assert "Hello, Alice and B C 1" in chat.shown
    assert "who?" in chat.shown
    assert "Hello, it's 2" in chat.shown
    assert '[thief] the command "hello" belongs to the policy "greeter"' in hydra.log


async def test_rpc_and_fetch_reach_the_daemon(home, hydra):
    body = """
        local mine = ctx.fetch("/v1/sessions/" .. ctx.sessionId)
        ctx.notify("info", mine.status .. " " .. tostring(mine.body:find(ctx.cwd, 1, true) ~= nil))
        ctx.fetch("/v1/sessions")"""
    setup = 'ctx.logger.info("agents:", type(ctx.rpc("hydra-acp/agents/list").agents))'
    home.policy("caller", body, ["rpc:hydra-acp/agents/list", "fetch:/v1/sessions/{session}"], setup=setup)
    await hydra.start()
    chat = await hydra.chat()
    await chat.play(run("ls"))
    assert "agents: table" in hydra.log
    assert "[caller] 200 true" in chat.shown
    assert '"fetch:/v1/sessions" is not in the policy' in chat.shown


async def test_a_package_is_its_own_transformer(hydra):
    await hydra.start(command=[sys.executable, str(Path(__file__).with_name("package.py"))])
    chat = await hydra.chat()
    assert (await chat.play(run("ls"), run("rm -rf src"), run("make")))["outcomes"] == [
        "yes-once",
        "no-once",
        "yes-always",
    ]
    await chat.say("/hydra sandhost count a")
    assert "3 calls, ['a']" in chat.shown
