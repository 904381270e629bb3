import asyncio
import json
import re
import signal

import aiohttp
import pytest

from sandhost.server.routes import ROUTES
from sandhost.storage.connect import open_database
from tests.agents.calls import SHELL_CALLS, is_denial, recorded
from tests.server.conftest import COUNTER, METRICS_TOKEN, Client, blocking, count_in, line, with_constants
from tests.support.events import eventually
from tests.support.home import lua_policy, sandhost

EXAMPLES = {"{agent}": "claude", "{name}": "rules", "{file:.+}": "rules.lua"}
ALLOWED = {"agent": ["agent"], "reader": ["reader", "admin"], "admin": ["admin"], None: ["agent", "reader", "admin"]}


def example(route):
    return re.sub(r"\{.*?\}", lambda found: EXAMPLES.get(found[0], "1"), route.path)


async def _is_unknown(client):
    return (await client.call("GET", "/v1/me"))[0] == 401


async def test_every_route_refuses_every_wrong_token(each_database, shared):
    server = await shared()
    acme, rotated, removed = (server.tenant(name) for name in ("acme", "rotated", "removed"))
    await acme.put("rules", blocking("no"))
    tokens = {role: await acme.new_token(role, role) for role in ALLOWED[None]}
    revoked = [await acme.new_token(f"former-{role}", role) for role in tokens]
    for role in tokens:
        await acme.ok("DELETE", f"/v1/tokens/former-{role}")
    revoked.append(await rotated.new_token("named", "admin"))
    sandhost("tenant", "rotate", "rotated")
    sandhost("tenant", "remove", "removed")
    await eventually(lambda: _is_unknown(removed))
    wrong = ["", "nonsense", acme.tokens["token"][:-1], *rotated.tokens.values(), *removed.tokens.values(), *revoked]
    for route in ROUTES:
        body = json.dumps(recorded(SHELL_CALLS["claude"])) if route.turn_away else "{}"
        others = {token: role for role, token in tokens.items() if role not in ALLOWED[route.role]}
        refused = [*wrong, METRICS_TOKEN, *others]
        answers = await asyncio.gather(*(acme.call(route.method, example(route), body, token) for token in refused))
        for token, (status, answer) in zip(refused, answers, strict=True):
            if route.turn_away:
                assert status == 200 and is_denial(answer, "claude") and "new token" in json.dumps(answer)
            else:
                assert status == (403 if others.get(token) == "reader" else 401), (route.path, token)
    assert (await acme.decide())["reason"] == "no"
    for route in ROUTES:
        for role in ALLOWED[route.role]:
            status, _ = await acme.call(route.method, example(route), "[", tokens[role])
            assert status in (200, 400, 404, 422), (route.path, role)
    for token in [*wrong, "token", "admin_token"]:
        assert (await acme.call("GET", "/metrics", role=token))[0] == 401
    assert sandhost("tenant", "list").stdout.split() == ["acme", "rotated"]


async def test_no_route_gives_one_tenant_anothers_data(each_database, shared):
    server = await shared()
    acme, other = server.tenant("acme"), server.tenant("other")
    keeper = (
        'ctx.state.kept = ctx.state.kept or ctx.config.key return { ask = true, reason = ctx.state.kept or "none" }'
    )
    await acme.put("rules", lua_policy(keeper), config={"key": "PRIVATE"})
    await acme.put("PRIVATE", COUNTER)
    await acme.ok("PUT", "/v1/policies/lib/words.lua", 'return "PRIVATE"')
    assert (await acme.decide("echo PRIVATE"))["reason"] == "PRIVATE"
    assert (await other.call("DELETE", "/v1/policies/rules.lua"))[0] == 404
    assert (await other.call("PUT", "/v1/policies/thief.lua", 'require "words" ' + COUNTER))[0] == 422

    seen = [await other.put("rules", lua_policy(keeper)), await other.decide()]
    seen.append(await other.ok("POST", "/v1/hooks/claude", recorded(SHELL_CALLS["claude"], session_id="s1"), "token"))
    async with other.stream() as stream:
        await stream.send_json(line())
        seen.append(await stream.receive_json())
    seen += [
        await other.call("GET", example(route), role="token" if route.role == "agent" else "admin_token")
        for route in ROUTES
        if route.method == "GET"
    ]
    assert "PRIVATE" not in json.dumps(seen)
    assert len((await other.ok("GET", "/v1/decisions"))["decisions"]) == 3
    await other.ok("DELETE", "/v1/policies/rules.lua")
    assert count_in(await acme.decide()) == 2

    sandhost("tenant", "remove", "acme")
    reborn = Client(server, json.loads(sandhost("tenant", "add", "acme").stdout))
    assert "PRIVATE" not in json.dumps([await reborn.ok("GET", path) for path in ("/v1/policies", "/v1/decisions")])


async def test_policies_settings_state_and_the_log(each_database, serve, home):
    server = await serve()
    acme = server.tenant()
    await acme.put("counter", "\ufeff" + COUNTER.replace("\n", "\r\n"))
    assert (await acme.put("helper", lua_policy("return { approve = true }", ["approve"])))["lacks"] == ["approve"]
    decision = await acme.decide(id=7)
    assert (decision["id"], "PUT /v1/policies/helper/settings" in decision["faults"][0]["message"]) == (7, True)
    await acme.ok("PUT", "/v1/policies/helper/settings", {"grants": ["approve"]})
    status, problem = await acme.call("PUT", "/v1/policies/helper.lua", "return {\nhooks = 1 +")
    assert (status, problem["error"][:13]) == (422, "helper.lua:2:")
    assert (await acme.decide())["verdict"] == "approve"
    await acme.ok("PUT", "/v1/policies/shell-guard/settings", {"enabled": True})
    assert (await acme.decide("git reset --hard", "nul\0"))["policy"] == "shell-guard"
    star = 'policy = {"hooks": {"tool:permission": lambda event, ctx: {"ask": True}}}'
    await acme.ok("PUT", "/v1/policies/helper.star", star)

    await server.stop()
    acme = Client(await serve(), acme.tokens)
    decision = await acme.decide()
    assert (decision["verdict"], count_in(decision)) == ("ask", 3)
    first = await acme.ok("GET", "/v1/decisions?limit=3")
    rest = await acme.ok("GET", f"/v1/decisions?before={first['next']}")
    verdicts = [record["verdict"] for record in first["decisions"] + rest["decisions"]]
    assert (verdicts, rest["next"]) == (["ask", "block", "approve", "continue"], None)
    (found,) = (await acme.ok("GET", "/v1/decisions?session=nul%00&verdict=block"))["decisions"]
    assert found["tool"]["commands"] == ["git reset --hard"]
    stats = await acme.ok("GET", "/v1/stats")
    assert sum(sum(counts.values()) for counts in stats["verdicts"]) == stats["policies"]["counter"]["calls"] == 4
    await acme.ok("DELETE", "/v1/policies/counter.lua")
    await acme.put("counter", COUNTER)
    assert count_in(await acme.decide()) == 1
    stored = b"".join(path.read_bytes() for path in home.root.glob("server.db*"))
    assert not any(acme.tokens[role].encode() in stored for role in ("token", "admin_token"))


async def test_a_page_of_large_records_is_cut_short_and_loses_none(each_database, acme):
    locations = [{"path": f"/{number}{'x' * 8000}"} for number in range(200)]
    for session in "abc":
        await acme.decide(session=session, event={"toolCall": {"kind": "read", "locations": locations}})
    first = await acme.ok("GET", "/v1/decisions")
    second = await acme.ok("GET", f"/v1/decisions?before={first['next']}")
    assert [[record["session"] for record in page["decisions"]] for page in (first, second)] == [["c", "b"], ["a"]]


async def test_bad_input_is_refused_with_its_cause(acme):
    for method, path, body, expected, named in [
        ("POST", "/v1/events", "{", 400, "not valid JSON"),
        ("POST", "/v1/events", {"event": {}}, 400, "hook"),
        ("POST", "/v1/events", line(session=5), 400, "session"),
        ("POST", "/v1/events", line(session="s" * 300), 400, "session"),
        ("POST", "/v1/events", line(hook="tool:permision"), 400, "tool:permission"),
        ("POST", "/v1/hooks/clod", {}, 404, "clod"),
        ("PUT", "/v1/policies/rules.py", "", 400, "NAME.lua"),
        ("PUT", "/v1/policies/a@operator.lua", COUNTER, 400, "NAME.lua"),
        ("PUT", "/v1/policies/rules.lua", b"\xff", 400, "UTF-8"),
        ("PUT", "/v1/policies/rules.lua", " " * ((1 << 20) + 1), 413, "1 MiB"),
        ("PUT", "/v1/policies/rules/settings", [], 400, "object"),
        ("PUT", "/v1/policies/rules/settings", {"limits": {"cpu_ms": "x"}}, 400, "limits.cpu_ms"),
        ("PUT", "/v1/policies/rules/settings", {"grant": []}, 400, '"grants"'),
        ("GET", "/v1/decisions?limit=0", None, 400, "limit"),
        ("GET", "/v1/stats?hours=nan", None, 400, "hours"),
    ]:
        status, problem = await acme.call(method, path, body, "token" if method == "POST" else "admin_token")
        assert (status, named in problem["error"]) == (expected, True), (path, problem)


async def test_each_agent_is_answered_in_its_dialect_past_a_quota_too(shared):
    server = await shared(tenants={"slow": {"requests_per_second": 0.01}})
    acme, slow = server.tenant(), server.tenant("slow")
    await acme.put("rules", blocking("not this"))
    await slow.decide()
    assert ((await slow.send())[0], int(slow.headers["retry-after"]) > 60) == (429, True)
    for agent, call in SHELL_CALLS.items():
        for tenant, reason in ((acme, "not this"), (slow, "requests_per_second")):
            answer = await tenant.ok("POST", f"/v1/hooks/{agent}", recorded(call), "token")
            assert is_denial(answer, agent)
            assert reason in json.dumps(answer)
    assert await slow.ok("POST", "/v1/hooks/cursor", {"hook_event_name": "afterAgentThought"}, "token") == {}


async def test_an_oversized_prompt_is_refused_as_a_prompt(shared):
    acme = (await shared(limits={"event_mib": 0.1})).tenant()
    payload = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "x" * 200_000}
    answer = await acme.ok("POST", "/v1/hooks/claude", payload, "token")
    assert (answer["decision"], "larger than the limit" in answer["reason"]) == ("block", True)


async def test_the_stream_keeps_a_sessions_order_and_ends_with_its_token(shared, web):
    acme = (await shared(quotas={"fetch": [web.url]})).tenant()
    grant = f"fetch:{web.url}/"
    await acme.put("counter", COUNTER)
    waiter = lua_policy(f'if ctx.sessionId == "slow" then ctx.fetch("{web.url}/hold") end', [grant])
    await acme.put("waiter", waiter, grants=[grant])
    async with acme.stream() as stream:
        for each in [line(session="slow", id="slow"), *(line(id=number) for number in range(1, 51)), {"id": "bad"}]:
            await stream.send_json(each)
        answers = {(answer := await stream.receive_json())["id"]: answer for _ in range(51)}
        assert (answers["bad"]["verdict"], answers.pop("bad")["status"]) == ("block", 400)
        assert all(count_in(answer) == number for number, answer in answers.items())
        web.release.set()
        assert (await stream.receive_json())["id"] == "slow"
        sandhost("tenant", "rotate", "acme")
        await eventually(lambda: _is_unknown(acme))
        await stream.send_json(line())
        assert (await stream.receive()).data == aiohttp.WSCloseCode.POLICY_VIOLATION


async def test_sigterm_drains(serve, home, web):
    home.configure(quotas={"fetch": [web.url]})
    server = await serve()
    acme, grant = server.tenant(), f"fetch:{web.url}/"
    await acme.put(
        "waiter", lua_policy(f'ctx.notify("info", ctx.fetch("{web.url}/hold").body)', [grant]), grants=[grant]
    )
    async with acme.stream() as stream:
        await stream.send_json(line(session="s2"))
        waiting = asyncio.create_task(acme.decide())
        await eventually(lambda: len(web.requests) == 2)
        server.process.send_signal(signal.SIGTERM)
        await eventually(lambda: "draining" in server.log)
        web.release.set()
        for decision in (await waiting, await stream.receive_json()):
            assert decision["messages"][0]["text"] == "hello"
        assert (await stream.receive()).data == aiohttp.WSCloseCode.GOING_AWAY
    assert await asyncio.to_thread(server.process.wait) == 0
    assert len((await Client(await serve(), acme.tokens).ok("GET", "/v1/decisions"))["decisions"]) == 2


async def test_metrics_and_the_description(shared):
    acme = (server := await shared()).tenant("measured")
    await acme.put("rules", blocking("no"))
    await acme.decide()
    async with server.http.get("/metrics", headers={"authorization": f"Bearer {METRICS_TOKEN}"}) as response:
        assert 'decisions_total{hook="tool:permission",tenant="measured",verdict="block"} 1.0' in await response.text()
    description = await acme.ok("GET", "/openapi.json", role="")
    assert set(description["paths"]["/v1/policies/{file}"]) == {"get", "put", "delete"}
    references = set(re.findall(r"#/components/schemas/(\w+)", json.dumps(description)))
    assert {"Decision", "PolicySettings"} <= references <= description["components"]["schemas"].keys()
    assert await acme.ok("GET", "/healthz", role="") == {"ready": True}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--listen", "0.0.0.0:0"], "--insecure-http"),
        (["--listen", "8750"], "HOST:PORT"),
        (["--tls-cert", "missing.pem"], "missing.pem"),
        (["--database", "mysql://x"], "postgresql://"),
        (["--listen", "127.0.0.1:0"], "another server uses"),
    ],
)
async def test_a_bad_start_says_why(serve, arguments, problem):
    if "another" in problem:
        await serve()
    done = sandhost("serve", *arguments)
    assert (done.returncode != 0, problem in done.stderr) == (True, True)


async def test_state_of_any_size_outlasts_a_killed_server_and_a_closed_session_until_it_expires(
    each_database, serve, home
):
    acme = (await serve()).tenant()
    await acme.put("counter", COUNTER)
    await acme.put("hoarder", lua_policy("ctx.state.text = ('x'):rep(#event.tool.command)"))
    commands = ["a", "b", "c" * 5000, "d" * 5000, "e", "f"]
    assert [count_in(await acme.decide(command)) for command in commands] == [1, 2, 3, 4, 5, 6]
    acme.server.process.kill()
    acme.server.process.wait()
    acme.server = await serve()
    assert count_in(await acme.decide()) == 7
    await acme.decide(hook="session:close")
    assert count_in(await acme.decide()) == 8
    await acme.server.stop()
    home.configure(log={"keep_days": 1e-6})
    # The first expiry fails, and must not leave the next for an hour.
    database = open_database(acme.server.database)
    await database.run("ALTER TABLE state RENAME TO away")
    acme.server = await serve(command=with_constants({"sandhost.server.replica": {"_RETRY_SECONDS": 0.1}}))
    await acme.ok("GET", "/v1/policies")
    await database.run("ALTER TABLE away RENAME TO state")
    await database.close()

    async def is_empty():
        return (await acme.call("GET", "/v1/decisions"))[1].get("decisions") == []

    await eventually(is_empty)
    assert count_in(await acme.decide()) == 1


async def test_a_sessions_answers_keep_their_order_though_a_block_waits_for_the_log(each_database, acme):
    await acme.put("odd", lua_policy("if event.tool.command == '1' then return { block = true } end"))
    async with acme.stream() as stream:
        for number in range(40):
            await stream.send_json(line(str(number % 2), id=2 * number))
            # This needs no worker, and so could overtake.
            await stream.send_json(line(hook="session:idle", id=2 * number + 1))
        assert [(await stream.receive_json())["id"] for _ in range(80)] == list(range(80))
