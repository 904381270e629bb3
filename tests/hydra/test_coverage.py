import asyncio
import os
import signal

import psutil
import pytest

from tests.hydra.steps import GUARD, WAIT_FOR_CANCEL, chunk, run
from tests.support.events import eventually
from tests.support.home import lua_policy, sandhost

OPEN = {"session:open": 'print("opened")', "session:close": 'print("closed")'}


async def blocks(chat):
    return (await chat.play(run("rm -rf build")))["outcomes"] == ["no-once"]


async def test_idles_with_no_policies_until_one_appears(home, hydra):
    await hydra.start()
    assert "no policies" in hydra.log
    chat = await hydra.chat()
    assert not await blocks(chat)
    home.policy("guard", GUARD)
    await eventually(lambda: blocks(chat))


async def test_runs_the_daemons_own_config_file(home, hydra):
    hydra.folder.mkdir()
    (hydra.folder / "transformer.config.lua").write_text(lua_policy(GUARD))
    await hydra.start()
    assert await blocks(await hydra.chat())


@pytest.mark.parametrize("how", ["opts out", "over REST", "not a default"])
async def test_covers_sessions_outside_the_default_chain(home, hydra, how):
    home.policy("guard", OPEN | {"tool:permission": GUARD})
    await hydra.start(default=how != "not a default")
    if how == "over REST":
        chat = await hydra.chat_made_over_rest()
    else:
        chat = await hydra.chat(_meta={"hydra-acp": {"transformers": []}} if how == "opts out" else {})
    await hydra.logged("opened")
    await eventually(lambda: blocks(chat))
    home.policy("prompts", {"prompt:pre": "return { block = true }"})

    async def refuses():
        return (await chat.say("hi"))["stopReason"] == "refusal"

    await eventually(refuses)
    assert hydra.log.count("] opened") == 1


async def test_reconnects_and_rejoins(home, hydra):
    command = 'ctx.registerCommand({ verb = "hi" }, function() return { message = "still here" } end)'
    home.policy("guard", OPEN | {"tool:permission": GUARD}, setup=command)
    await hydra.start()
    staying, leaving = await hydra.chat(), await hydra.chat()
    await hydra.logged("] opened", 2)
    hydra.wire.is_up = False
    hydra.wire.cut()
    await hydra.logged("cannot connect")
    await hydra.kill(leaving)
    arriving = await hydra.chat()
    hydra.wire.is_up = True
    await hydra.logged("subscribed to", 2)
    assert await blocks(staying)
    assert await blocks(arriving)
    await staying.say("/hydra sandhost hi")
    assert "still here" in staying.shown
    await hydra.logged(f"{leaving.id}] closed")
    async with hydra.http.get("/v1/sessions?status=warm&includeNonInteractive=1") as response:
        assert leaving.id not in await response.text()
    assert hydra.log.count("] opened") == 3


async def test_sighup_swaps_in_place(home, hydra):
    def version(number):
        count = f'ctx.state.n = (ctx.state.n or 0) + 1 ctx.notify("info", "v{number} call " .. ctx.state.n)'
        home.policy("guard", OPEN | {"tool:permission": count}, setup=f'print("loaded v{number}")')

    version(1)
    await hydra.start()
    chat = await hydra.chat()
    await chat.play(run("ls"))
    hydra.hang_up()
    await hydra.logged("loaded v1", 2)
    version(2)
    await hydra.logged("reloaded", 2)
    await chat.play(run("ls"))
    home.write("guard", "return {\n  hooks = {{")
    await hydra.logged("guard.lua:2:")
    await chat.play(run("ls"), run("ls"))
    for text in ("v1 call 1", "v2 call 2", "v2 call 3", "v2 call 4", "last good version"):
        assert chat.shown.count(text) == 1
    assert (hydra.log.count("] opened"), hydra.wire.connections) == (1, 1)


async def test_200_sighups_under_traffic(home, hydra):
    def version(number):
        body = f"""
            ctx.state.n = (ctx.state.n or 0) + 1
            ctx.raw()
            return {{ block = true, reason = "call=" .. ctx.state.n .. "," .. version .. ",{number}" }}"""
        home.policy("guard", body, top=f"local version = {number}", setup=f'print("loaded {number}.")')

    async def reload():
        for number in range(1, 201):
            version(number)
            hydra.hang_up()
            await hydra.logged(f"loaded {number}.")

    async def traffic(chat):
        sent = 0
        while not reloads.done():
            assert (await chat.play(*[run("ls")] * 5))["outcomes"] == ["no-once"] * 5
            sent += 5
        seen = [text.split()[0].split(",") for text in chat.shown.split("call=")[1:]]
        assert [int(call) for call, _, _ in seen] == list(range(1, sent + 1))
        assert all(top == body for _, top, body in seen)
        versions = [int(top) for _, top, _ in seen]
        assert versions == sorted(versions)
        assert versions[0] < versions[-1]

    version(0)
    await hydra.start()
    chats = [await hydra.chat() for _ in range(3)]
    reloads = asyncio.create_task(reload())
    await asyncio.gather(reloads, *map(traffic, chats))
    assert hydra.wire.connections == 1
    await eventually(lambda: len(psutil.Process(hydra.pid).children(recursive=True)) == 2)


async def test_sigterm_answers_what_is_open_and_leaves_no_process(home, standin):
    home.policy("shout", {"message:assistant": "return { transform = event }"}, ["transform"])
    await standin.start()
    chat = await standin.chat()
    turn = asyncio.create_task(chat.play(chunk("a"), WAIT_FOR_CANCEL))
    await eventually(lambda: chat.shown)
    family = psutil.Process(standin.pid).children(recursive=True)
    os.kill(standin.pid, signal.SIGTERM)
    assert await standin.daemon.process.wait() == 0
    # Unanswered, the daemon would send the prompt a second time and wait for that.
    assert await turn == {"stopReason": "refusal"}
    assert not any(process.is_running() for process in family)


async def test_a_missing_or_refused_token_is_explained(standin):
    await standin.start()
    environment = os.environ | {"HYDRA_ACP_TRANSFORMER_NAME": "sandhost", "HYDRA_ACP_DAEMON_URL": standin.url}
    missing = await asyncio.to_thread(sandhost, env=environment)
    assert (missing.returncode, "HYDRA_ACP_TOKEN is not set" in missing.stderr) == (78, True)
    refused = await asyncio.to_thread(sandhost, env=environment | {"HYDRA_ACP_TOKEN": "stale"})
    assert (refused.returncode, "refused HYDRA_ACP_TOKEN" in refused.stderr) == (1, True)
