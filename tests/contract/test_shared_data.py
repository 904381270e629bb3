"""`ctx.shared` is exact across processes, and on a server it is one tenant's and counts in its quota."""

import asyncio

import pytest

from benchmarks.inputs import event_line
from tests.contract.steps import soon
from tests.contract.test_several_processes import pair  # noqa: F401 (a fixture)
from tests.support.home import lua_policy

pytestmark = pytest.mark.asyncio(loop_scope="module")

BODY = """local order = event.text or event.tool.command
if order == "fill" then ctx.shared.set("big", ("x"):rep(200000)) end
if order == "run" then return { block = true, reason = ctx.run("touch").error } end
return { block = true, reason = "sum " .. ctx.shared.add("calls", 1, 3600) }"""
COUNTER = {"counter.lua": lua_policy({"tool:permission": BODY, "prompt:pre": BODY}, ["run:touch"])}


async def test_two_hosts_count_exactly(pair):  # noqa: F811
    async with pair(COUNTER) as hosts:
        await soon(asyncio.gather(*(hosts[number % 2].ask("ls", f"s{number}") for number in range(60))))
        assert "sum 61" in (await hosts[0].prompt("ls")).reason


async def test_a_tenant_has_its_own_within_its_quota_and_runs_no_task(started, tmp_path):
    tables = {
        "tasks": {"touch": {"command": ["touch", str(tmp_path / "ran")]}},
        "tenants": {"small": {"stored_mib": 0.1}},
    }
    async with started("http", COUNTER, tables) as server:
        small = await server.add_tenant("small", COUNTER)
        assert [(await server.ask("ls", session)).reason for session in "ab"] == ["sum 1", "sum 2"]
        assert "a server does not" in (await server.post(event_line("run") | {"cwd": str(tmp_path)}, small)).reason
        assert (await server.post(event_line("fill"), small)).reason == "sum 1"
        status, fields = await server.request("POST", "/v1/events", small["token"], json=event_line("ls"))
        assert (status, "stored_mib" in fields["error"]) == (429, True)
    assert not (tmp_path / "ran").exists()
