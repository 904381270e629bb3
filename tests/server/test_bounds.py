"""What the operator lays down."""

import asyncio
import os

import psutil

from tests.server.conftest import COUNTER, blocking, count_in, with_constants
from tests.support.events import eventually, workers
from tests.support.home import lua_policy, sandhost

GUARD = 'if event.tool.command:find("forbidden") then return { block = true, reason = "the operator says no" } end'


def rewriting(command):
    return lua_policy(f"event.tool.command = {command} return {{ transform = event }}", ["transform"])


async def test_no_tenant_can_loosen_the_operators_policies(serve, home):
    home.policy("guard", GUARD + ' assert(event.tool.command ~= "breaks it")', ["transform"], config={"key": "HIDDEN"})
    acme = (await serve()).tenant()
    await acme.put("guard", lua_policy("return { approve = true }", ["approve"]), grants=["approve"])
    assert [(await acme.decide(command))["verdict"] for command in ("ls", "forbidden")] == ["approve", "block"]
    for command in ('"forbidden"', '"breaks it"'):
        await acme.put("zz", rewriting(command), grants=["transform"])
        decision = await acme.decide()
        assert (decision["verdict"], decision["policy"]) == ("block", "guard@operator")
    assert (await acme.call("PUT", "/v1/policies/guard@operator/settings", {"enabled": False}))[0] == 400
    assert "HIDDEN" not in str(await acme.ok("GET", "/v1/policies"))


async def test_the_operators_edits_apply_live_and_a_broken_one_does_not(serve, home):
    server = await serve()
    home.policy("guard", GUARD)
    await eventually(lambda: "reloaded the operator's" in server.log)
    home.write("guard", "return {")
    await eventually(lambda: "stay in force" in server.log)
    assert (await server.tenant().decide("forbidden"))["reason"] == "the operator says no"
    assert "guard.lua:1:" in sandhost("serve", "--listen", "127.0.0.1:0").stderr


async def test_grants_and_limits_stay_within_the_operators(serve, home, web):
    home.configure(tenants={"acme": {"fetch": [f"{web.url}/api/"]}})
    server = await serve()
    acme, other, grant = server.tenant(), server.tenant("other"), f"fetch:{web.url}/api/v1/"
    for tenant, settings in [
        (other, {"grants": [grant]}),
        (acme, {"grants": [f"fetch:{web.url}/"]}),
        (acme, {"grants": ["rpc:hydra-acp/agents/list"]}),
        (acme, {"limits": {"cpu_ms": 251}}),
    ]:
        status, problem = await tenant.call("PUT", "/v1/policies/caller/settings", settings)
        assert (status, "operator" in problem["error"]) == (400, True)
    await acme.put("caller", lua_policy(f'ctx.fetch("{web.url}/api/v1/x")', [grant]), grants=[grant])
    assert await acme.decide() == {"verdict": "continue"}
    home.configure(tenants={})
    await eventually(lambda: "reloaded the operator's" in server.log)
    assert (await acme.decide())["faults"][0]["kind"] == "permission"
    assert web.targets == ["/api/v1/x"]


async def test_an_event_cannot_make_the_server_read_its_disk(acme, tmp_path):
    (tmp_path / ".sandhost/policies").mkdir(parents=True)
    (tmp_path / ".sandhost/policies/rules.lua").write_text(blocking("from the disk"))
    await acme.put("nosy", lua_policy("ctx.notify('info', tostring(ctx.home) .. #ctx.hostFolders)"))
    decision = await acme.decide(cwd=str(tmp_path))
    assert (decision["verdict"], decision["messages"][0]["text"]) == ("continue", "nil0")


async def refused_for(quota, request):
    status, problem = await request
    return status == 429 and problem["retry_after"] >= 1 and problem["error"].endswith(quota)


async def test_quotas_on_what_is_kept(each_database, shared):
    quotas = {"policies": 1}, {"memory_mib": 20}, {"sessions": 2}, {"stored_mib": 0.1}, {"log_mib": 0.01}
    server = await shared(tenants={next(iter(quota)): quota for quota in quotas})
    for name in ("policies", "memory_mib"):
        tenant = server.tenant(name)
        await tenant.put("first", COUNTER)
        assert await refused_for(name, tenant.call("PUT", "/v1/policies/second.lua", COUNTER))
        await tenant.put("first", blocking("replaced"))

    tenant = server.tenant("sessions")
    for session in "aba":
        await tenant.decide(session=session)
    assert await refused_for("sessions", tenant.send(session="c"))
    await tenant.decide(session="a", hook="session:close")
    await tenant.decide(session="c")

    tenant = server.tenant("stored_mib")
    await tenant.put("hoarder", lua_policy('ctx.state.x = ("x"):rep(60000)'))
    for session in "ab":
        await tenant.decide(session=session)
    await eventually(lambda: refused_for("stored_mib", tenant.send(session="c")))
    await tenant.ok("DELETE", "/v1/policies/hoarder.lua")
    await tenant.decide(session="c")

    tenant = server.tenant("log_mib")
    for number in range(30):
        await tenant.decide(f"echo {number} {'x' * 1000}")

    async def trimmed():
        records = (await tenant.ok("GET", "/v1/decisions"))["decisions"]
        return len(records) < 10 and records[0]["tool"]["commands"][0].startswith("echo 29")

    await eventually(trimmed)


async def test_a_full_queue_refuses_only_its_tenant(shared, web):
    server = await shared(quotas={"queue": 3, "fetch": [web.url]})
    acme, other, grant = server.tenant(), server.tenant("other"), f"fetch:{web.url}/"
    await acme.put("waiter", lua_policy(f'ctx.fetch("{web.url}/hold")', [grant]), grants=[grant])
    await other.put("counter", COUNTER)
    waiting = asyncio.gather(*(acme.decide(session=session) for session in "abc"))
    await eventually(lambda: len(web.requests) == 3)
    assert await refused_for("queue", acme.send())
    await acme.put("another", lua_policy(""))
    assert count_in(await other.decide(session="a")) == 1
    web.release.set()
    assert await waiting == [{"verdict": "continue"}] * 3


async def test_a_heavy_tenant_yields_and_meets_its_cpu_quota(serve, home):
    home.configure(tenants={"capped": {"cpu_cores": 0.02}})
    # On a loaded machine no tenant gets a quarter of a core.
    server = await serve(command=with_constants({"sandhost.jail.cpu_usage": {"_LIGHT_CORES": 0.05}}))
    busy = lua_policy("for _ = 1, 5e6 do end")
    light, heavy, capped = (server.tenant(name) for name in ("light", "heavy", "capped"))
    await light.put("counter", COUNTER)
    (light_worker,) = await eventually(lambda: len(found := workers(server.process.pid)) == 1 and found)
    await heavy.put("busy", busy)

    async def has_yielded():
        assert await heavy.decide() == {"verdict": "continue"}
        return any(psutil.pid_exists(each.pid) and each.nice() > os.nice(0) for each in workers(server.process.pid))

    await eventually(has_yielded)
    assert light_worker.nice() == os.nice(0)
    await capped.put("busy", busy)
    await eventually(lambda: refused_for("cpu_cores", capped.send()))
