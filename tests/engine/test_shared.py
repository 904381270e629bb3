"""`ctx.shared`. tests/contract/test_shared_data.py has it across processes and on a server."""

import asyncio
import json
import random
import sqlite3

import pytest

from sandhost import Script, define_transformer
from tests.support.events import eventually, kinds, prompt
from tests.support.home import lua_policy

# The prompt is a list of calls, as JSON. The last one's result comes back as the reason.
BODY = """local result
for _, call in ipairs(json.decode(event.text)) do result = ctx.shared[call[1]](call[2], call[3], call[4]) end
return { block = true, reason = json.encode({ result = result }) }"""
LUA = lua_policy({"prompt:pre": BODY}, top='local json = require "sandhost.json"')
STARLARK = """load("sandhost/json", "json")
def on_prompt(event, ctx):
    calls = {"get": ctx.shared.get, "set": ctx.shared.set, "add": ctx.shared.add}
    results = [calls[call[0]](*call[1:]) for call in json.decode(event["text"])]
    return {"block": True, "reason": json.encode({"result": results[-1]})}
policy = {"hooks": {"prompt:pre": on_prompt}}"""


async def in_python(event, ctx):
    results = [await getattr(ctx.shared, name)(*arguments) for name, *arguments in json.loads(event["text"])]
    return {"block": True, "reason": json.dumps({"result": results[-1]})}


POLICIES = {
    "lua": lambda **settings: Script("p.lua", LUA, **settings),
    "starlark": lambda **settings: Script("p.star", STARLARK, **settings),
    "python": lambda **settings: define_transformer({"prompt:pre": in_python}, **settings),
}


async def call(host, *calls, session="s", **fields):
    """The result, or the kinds of the faults."""
    decision = await host.decide(prompt(json.dumps(calls), session, **fields))
    return kinds(decision) or json.loads(decision.reason).get("result")


@pytest.mark.parametrize("language", POLICIES)
async def test_it_acts_as_a_dict_across_sessions(open_host, language):
    host, model, pick = await open_host([POLICIES[language](limits={"state_kib": 1})]), {}, random.Random(1).choice
    for number in range(150):
        key, session = pick(["a", "b", "é", ""]), f"s{number % 7}"
        if pick([True, False]):
            model[key] = pick([1, 2.5, "text", {"a": [1, {"b": True}]}, [], 2**40])
            assert await call(host, ["set", key, model[key]], session=session) is None
        elif isinstance(model.get(key, 0), int | float):
            model[key] = model.get(key, 0) + (amount := pick([1, -3, 0.5]))
            assert await call(host, ["add", key, amount], session=session) == model[key]
        else:
            assert await call(host, ["add", key, 1], session=session) == ["error"]
        assert await call(host, ["get", key]) == model[key]
    assert await call(host, ["set", "a"], ["get", "a"]) is None

    for wrong in (["get", 1], ["add", "n", "1"], ["add", "n", True], ["add", "n", 1, 0], ["set", "n", 1, -1]):
        assert await call(host, wrong) == ["error"], wrong
    assert await call(host, ["add", "n", 2**63 - 1], ["add", "n", 1]) == ["error"]
    assert await call(host, ["set", "n", "x" * 1024]) == ["size"]
    assert await call(host, ["get", "n"]) == 2**63 - 1


async def test_keys_expire_and_make_room(open_host):
    host = await open_host([POLICIES["lua"](limits={"state_kib": 1})])
    assert (
        await call(
            host, ["set", "big", "x" * 800, 0.3], ["set", "kept", 1, 0.3], ["set", "kept", 2], ["add", "n", 1, 0.3]
        )
        == 1
    )
    # Adding does not put the expiry off, so the count starts again.
    await eventually(lambda: _is(call(host, ["add", "n", 1, 100]), 1))
    assert [await call(host, ["get", key]) for key in ("big", "kept")] == [None, 2]
    assert await call(host, ["set", "next", "x" * 800]) is None


async def _is(work, value):
    return await work == value


async def test_it_is_one_policys_and_survives_a_restart(home, open_host):
    home.write("first", LUA)
    host = await open_host()
    sums = await asyncio.gather(*(call(host, ["add", "n", 1], session=f"s{number}") for number in range(100)))
    assert sorted(sums) == list(range(1, 101))
    await host.close()
    assert await call(await open_host(), ["get", "n"]) == 100
    (home.policies / "first.lua").rename(home.policies / "second.lua")
    assert await call(await open_host(), ["get", "n"]) is None


async def test_a_dry_run_reads_it_and_leaves_no_trace(home, open_host):
    home.write("counter", LUA)
    host = await open_host()
    await call(host, ["add", "n", 5])
    with sqlite3.connect(home.root / "sandhost.db") as database:
        before = database.execute("SELECT * FROM state").fetchall()
        for _ in range(2):
            assert await call(host, ["add", "n", 1], ["set", "m", 1], ["add", "n", 1], dry_run=True) == 7
        assert database.execute("SELECT * FROM state").fetchall() == before


async def test_setup_is_told_that_it_has_none(open_host):
    host = await open_host([Script("p.lua", lua_policy("", setup='ctx.shared.get("a")'))])
    assert "not for setup" in host.problems[0]
