import asyncio
import gc
import signal
import sys

import pytest

from tests.support.events import eventually, fork_server, kinds, prompt, shell, tool, workers

FILL = 'local hoard = {} while true do hoard[#hoard + 1] = ("x"):rep(10000) .. #hoard end'
ROOMY = {"cpu_ms": 5000}


@pytest.mark.parametrize(
    "body",
    [
        'local all = ("x"):rep(1 << 30)',
        FILL,
        "local list while true do list = { list } end",
        f"pcall(function() {FILL} end) return {{ block = true }}",
        f"pcall(pcall, function() {FILL} end)",
        f'xpcall(function() {FILL} end, function() ctx.notify("info", "handler ran") end)',
        f"""pcall(function()
              local guard <close> = setmetatable({{}}, {{ __close = function() error("something else") end }})
              {FILL}
            end)""",
        f'string.gsub("a", ".", function() pcall(function() {FILL} end) end)',
    ],
)
async def test_a_greedy_script_is_stopped(outcome, body):
    decision = await outcome(body, limits=ROOMY)
    assert (decision.verdict, kinds(decision), decision.messages) == ("ask", ["memory"], [])


async def test_growth_across_calls_is_stopped_and_the_next_call_starts_clean(home, open_host):
    body = """
        kept[#kept + 1] = ("x"):rep(3 << 20)
        ctx.state.calls = (ctx.state.calls or 0) + 1
        return { block = true, reason = #kept .. " " .. ctx.state.calls }"""
    home.policy("hoarder", body, top="local kept = {}")
    host = await open_host()
    decisions = [await host.decide(shell()) for _ in range(6)]
    assert [kinds(decision) or decision.reason for decision in decisions] == [
        *("1 1", "2 2", "3 3", "4 4"),
        ["memory"],
        "1 5",
    ]
    assert "hoarder.lua:3:" in decisions[4].reason


async def test_garbage_alone_does_not_count(home, open_host):
    body = 'for i = 1, 40 do local garbage = ("x"):rep(1 << 20) .. i end'
    home.policy("wasteful", body, top='local live = ("y"):rep(6 << 20) function keep() return live end', limits=ROOMY)
    host = await open_host()
    for _ in range(10):
        assert kinds(await host.decide(shell())) == []


async def test_data_can_arrive_when_the_heap_is_nearly_full(home, open_host):
    body = """
        for _ = 1, 8 do kept = { kept, ("x"):rep(5000) } ctx.now() ctx.granted("x") ctx.logger.debug("x") end
        ctx.state.size = #ctx.raw().toolCall.rawInput.command"""
    home.policy("full", body, limits={"memory_mib": 1})
    host = await open_host()
    seen = {tuple(kinds(await host.decide(shell("x" * (size % 7) ** 6 + "y")))) for size in range(200)}
    assert seen == {(), ("memory",)}


@pytest.mark.parametrize(
    "body",
    ['error("not enough memory", 0)', 'assert(false, "not enough memory")', 'error({ kind = "cpu", message = "x" })'],
)
async def test_a_forged_limit_is_a_script_error(outcome, body):
    assert kinds(await outcome(body)) == ["error"]
    assert kinds(await outcome(f"pcall(function() {body} end)")) == []


@pytest.mark.parametrize(
    "body",
    [
        "local function dive() return 1 + dive() end dive()",
        'local function dive() return (("a"):gsub(".", dive)) end dive()',
        "local function dive() assert(pcall(dive)) end dive()",
    ],
)
async def test_endless_recursion_is_a_fault(outcome, body):
    assert kinds(await outcome(body, limits=ROOMY)) in (["error"], ["memory"])


@pytest.mark.parametrize("victim", ["worker", "fork server"])
async def test_a_death_fails_one_call_and_loses_no_state(home, open_host, caplog, victim):
    body = """
        ctx.state.calls = (ctx.state.calls or 0) + 1
        if event.tool.command == "spin" then print("spinning") while true do end end
        return { block = true, reason = tostring(ctx.state.calls) }"""
    home.policy("counter", body, setup='print("setting up")', limits={"cpu_ms": 9000})
    host = await open_host()
    await host.decide(shell())
    doomed = asyncio.create_task(host.decide(shell("spin")))
    await eventually(lambda: "spinning" in caplog.text)
    (worker,) = workers()
    (worker if victim == "worker" else fork_server()).send_signal(signal.SIGSEGV)
    assert kinds(await doomed) == ["crash"]
    assert (await host.decide(shell())).reason == "2"
    assert caplog.text.count("setting up") == 2
    await eventually(lambda: not worker.is_running() or worker.status() == "zombie")


async def test_idle_runtimes_make_room(home, open_host):
    body = """
        kept = ("x"):rep(2 << 20)
        ctx.state.n = (ctx.state.n or 0) + 1
        assert(ctx.state.n == tonumber(event.tool.command))"""
    home.policy("many", body, limits={"worker_memory_mib": 32})
    host = await open_host()
    (worker,) = workers()
    for turn in "12":
        for session in range(100):
            assert kinds(await host.decide(shell(turn, str(session)))) == []
    assert worker.memory_info().rss < 64 << 20


@pytest.mark.parametrize(
    "tool_input",
    [lambda: {"content": "é" * (15 << 20)}, lambda: {"rows": [{"n": n, "tags": []} for n in range(150_000)]}],
    ids=["30 MiB of text", "many small values"],
)
async def test_a_large_event_gets_the_room_it_needs(outcome, tool_input):
    call = {"kind": "edit", "rawInput": {"path": "a", **tool_input()}}
    body = 'event.toolCall.title = "seen" return { transform = event }'
    decision = await outcome(body, ["transform"], tool(call), limits={"wall_ms": 100_000})
    assert kinds(decision) == []
    assert decision.event["toolCall"] == {"toolCallId": "c1", "title": "seen", **call}


@pytest.mark.parametrize(
    "body",
    ["", "error('oops')", "while true do end", "ctx.emit('x')", "return { block = 1 }", "ctx.fetch(ctx.config.url)"],
)
async def test_the_host_lets_go_of_an_event_without_waiting_for_its_collector(home, open_host, web, body):
    limits = {"cpu_ms": 20, "cpu_ms_per_mib": 0, "wall_ms": 300}
    home.policy("p", {"prompt:pre": body}, [f"fetch:{web.url}"], config={"url": f"{web.url}/hold"}, limits=limits)
    host, text = await open_host(), "x" * 100_000
    before = sys.getrefcount(text)
    gc.disable()
    try:
        await asyncio.gather(*(host.decide(prompt(text, session)) for session in "abc"))
        await eventually(lambda: sys.getrefcount(text) == before, 5)
    finally:
        gc.enable()
