import asyncio

import pytest

from tests.support.events import eventually, kinds, prompt, shell, workers
from tests.support.home import lua_policy

SHORT = {"cpu_ms": 60}


@pytest.mark.parametrize(
    "body",
    [
        "while true do end",
        "while true do pcall(function() while true do end end) end",
        'xpcall(function() while true do end end, function() ctx.notify("info", "handler ran") end)',
        'local guard <close> = setmetatable({}, { __close = function() error("other") end }) while true do end',
        'string.find(("a"):rep(5000), ("a-"):rep(20) .. "b")',
        "table.move({}, 1, 1e15, 2)",
        'table.concat(setmetatable({}, { __index = function() return "" end }), "", 1, 1e15)',
        "table.sort(setmetatable({}, { __len = function() return 1e9 end, __index = rawlen, __newindex = rawlen }))",
        "error(tostring(setmetatable({}, { __tostring = function() while true do end end })))",
    ],
)
async def test_a_runaway_script_is_stopped(outcome, body):
    decision = await outcome(body, limits=SHORT)
    assert (decision.verdict, kinds(decision), decision.messages) == ("ask", ["cpu"], [])
    await eventually(lambda: len(workers()) == 2)


async def test_the_budget_is_for_the_whole_call_and_not_for_its_waits(outcome, web):
    asyncio.get_running_loop().call_later(0.5, web.release.set)
    decision = await outcome(f'ctx.fetch("{web.url}/hold")', [f"fetch:{web.url}/"], limits=SHORT)
    assert kinds(decision) == []
    body = f'while true do for _ = 1, 1e6 do end ctx.fetch("{web.url}/") end'
    decision = await outcome(body, [f"fetch:{web.url}/"], limits=SHORT | {"host_calls": 1000})
    assert kinds(decision) == ["cpu"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("while true do end", "CPU time"),
        (lua_policy({}, setup="while true do end"), "CPU time"),
        ("return " + "(" * 100_000, "overflow"),
        ("--" + "x" * (1 << 20), "larger than the limit of 1 MiB"),
        ('local all = ("x"):rep(1 << 30)', "memory"),
    ],
    ids=["top level", "setup", "deep", "huge", "greedy"],
)
async def test_a_costly_source_does_not_load_and_the_old_version_serves(home, open_host, source, cause):
    home.policy("guard", 'return { block = true, reason = "old" }')
    host = await open_host()
    home.write("guard", source)
    await host.reload()
    assert cause in host.problems[0]
    assert (await host.decide(shell())).reason == "old"


async def test_ordinary_errors_stay_catchable(outcome):
    body = """
        local closed = false
        local ok, problem = pcall(function()
          local guard <close> = setmetatable({}, { __close = function() closed = true end })
          error({ code = 7 })
        end)
        assert(not ok and problem.code == 7 and closed)
        assert(select(2, xpcall(error, function(text) return text .. "!" end, "handled")) == "handled!")
        assert(select("#", pcall(function(...) return ... end, 1, nil, nil)) == 4)
        assert(not pcall(nil))
        assert(select(2, pcall(ctx.raw)).toolCall)"""
    assert kinds(await outcome(body)) == []


async def test_a_finalizer_is_refused_and_cannot_be_added_later(outcome):
    decision = await outcome("setmetatable({}, { __gc = false })")
    assert "subject.lua:2: __gc is not allowed" in decision.reason
    body = """
        local meta = {}
        setmetatable({}, meta)
        meta.__gc = function() while true do end end
        for _ = 1, 200 do local garbage = ("x"):rep(100000) end"""
    assert kinds(await outcome(body)) == []


async def test_the_call_after_the_last_allowed_is_refused(outcome, web):
    decision = await outcome(f'for _ = 1, 99 do pcall(ctx.fetch, "{web.url}/") end', [f"fetch:{web.url}/"])
    assert (kinds(decision), len(web.requests)) == (["size"], 16)


async def test_a_stalled_server_ends_at_the_deadline(outcome, web):
    decision = await outcome(f'ctx.fetch("{web.url}/hold")', [f"fetch:{web.url}/"], limits={"wall_ms": 1000})
    assert (decision.verdict, kinds(decision)) == ("ask", ["deadline"])


async def test_other_sessions_outlive_a_runaway_and_repeat_nothing(home, open_host, web):
    body = f"""
        if event.tool.command == "spin" then while true do end end
        ctx.notify("info", "before")
        local reply = ctx.fetch("{web.url}/" .. event.tool.command, {{ method = "POST", body = "once" }})
        return {{ block = true, reason = reply.body }}"""
    home.policy("shared", body, [f"fetch:{web.url}/"], limits=SHORT)
    host = await open_host()
    waiting = asyncio.create_task(host.decide(shell("hold", "waits")))
    await eventually(lambda: web.requests)
    spun, queued = await asyncio.gather(host.decide(shell("spin", "spins")), host.decide(shell("quick", "queued")))
    web.release.set()
    assert kinds(spun) == ["cpu"]
    for decision in (queued, await waiting):
        assert (decision.reason, [message.text for message in decision.messages]) == ("hello", ["before"])
    assert web.targets == ["/hold", "/quick"]


async def test_five_limits_running_rest_the_policy(home, open_host):
    body = 'if event.text == "spin" then while true do end end'
    home.policy("flaky", {"prompt:pre": body}, limits={"cpu_ms": 10})
    host = await open_host()
    for text in ["spin"] * 4 + ["fine"] + ["spin"] * 4:
        await host.decide(prompt(text))
    assert (await host.decide(prompt("fine"))).verdict == "continue"
    for _ in range(5):
        await host.decide(prompt("spin"))
    resting = await host.decide(prompt("fine"))
    assert (resting.verdict, kinds(resting), "resting" in resting.reason) == ("block", ["cpu"], True)

    async def is_back():
        return (await host.decide(prompt("fine"))).verdict == "continue"

    await eventually(is_back)
