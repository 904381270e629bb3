"""`serve --workers`: several processes that act as one replica."""

import asyncio
import contextlib
import os
import re
import signal
from functools import partial

import psutil
import pytest

from tests.agents.calls import SHELL_CALLS, recorded
from tests.server.conftest import COUNTER, METRICS_TOKEN, blocking, count_in, line, with_constants
from tests.server.raw import Raw, event, handshake, head, with_body
from tests.support.events import eventually
from tests.support.home import lua_policy, sandhost

WORKERS = 3


@pytest.fixture
def start(serve):
    return lambda: serve(workers=WORKERS)


def others(server):
    found = []
    for child in psutil.Process(server.process.pid).children():
        with contextlib.suppress(psutil.Error):
            found += [child] if "sandhost.server.secondary" in child.cmdline() else []
    return found


async def one_each(server):
    """A connection to each process, which take them in turn."""
    connections = [await Raw.connect(server) for _ in range(WORKERS)]
    for raw in connections:
        await raw.ask(head("GET", "/healthz"))
    return connections


async def ask_each(connections, request):
    return [await raw.ask(request) for raw in connections]


async def metric(raw, name):
    text = (await raw.ask(head("GET", "/metrics", token=METRICS_TOKEN))).body.decode()
    (value,) = re.findall(rf"^{name}\S* (\S+)$", text, re.MULTILINE)
    return float(value)


async def waiter(tenant, web):
    grant = f"fetch:{web.url}/"
    fetch = f'local got = ctx.fetch("{web.url}/hold") ctx.notify("info", ctx.signal.aborted and "aborted" or got.body)'
    await tenant.put("waiter", lua_policy(fetch, [grant]), grants=[grant])


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
async def test_the_default_is_the_usable_cores(serve):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert others(await serve(workers=None)) == []
    finally:
        os.sched_setaffinity(0, cores)
    assert "--workers" in sandhost("serve", "--workers", "0").stderr


async def test_all_processes_serve_and_open_no_other_address(shared):
    server = await shared(WORKERS)
    assert (server.log.count("listening on"), len(others(server))) == (1, WORKERS - 1)
    connections = await one_each(server)
    ports = {raw.writer.get_extra_info("sockname")[1] for raw in connections}

    def has_one(process):
        return sum(each.raddr[1] in ports for each in process.net_connections() if each.raddr) == 1

    for process in (psutil.Process(server.process.pid), *others(server)):
        # The first keeps each connection until it has read that the other has it.
        await eventually(partial(has_one, process))
        assert not any(each.laddr for each in process.net_connections("unix"))


async def test_changes_the_log_and_metrics_are_those_of_one_server(start, home):
    server = await start()
    connections = await one_each(server)
    acme = server.tenant()
    admin = acme.tokens["admin_token"]
    for number, raw in enumerate(connections, 1):
        upload = with_body("PUT", "/v1/policies/rules.lua", blocking(number).encode(), token=admin)
        assert (await raw.ask(upload)).status == 200
        assert {answer.json["reason"] for answer in await ask_each(connections, event(acme))} == {str(number)}
        await raw.ask(head("DELETE", "/v1/policies/rules.lua", token=admin))
        assert {answer.json["verdict"] for answer in await ask_each(connections, event(acme))} == {"continue"}
        logged = (await raw.ask(head("GET", "/v1/decisions", token=admin))).json["decisions"]
        assert len(logged) == await metric(raw, "sandhost_decision_seconds_count") == 2 * WORKERS * number
    assert [await metric(raw, name) for name in ("sandhost_tenants_loaded", "sandhost_database_up")] == [1, 1]
    home.policy("guard", "return { block = true }")
    await eventually(lambda: "reloaded the operator's" in server.log)
    assert {answer.json["policy"] for answer in await ask_each(connections, event(acme))} == {"guard@operator"}
    reloads = server.log.count("reloaded")
    server.process.send_signal(signal.SIGHUP)
    await eventually(lambda: server.log.count("reloaded") > reloads)


async def test_quotas_are_exact(shared, web):
    quotas = {"rate": {"requests_per_second": 0.01}, "sessions": {"sessions": 2}}
    server = await shared(WORKERS, tenants=quotas | {"queue": {"queue": 2, "fetch": [web.url]}})
    rate, sessions, queue = map(server.tenant, ("rate", "sessions", "queue"))
    await waiter(queue, web)
    connections = await one_each(server)
    answers = await ask_each(connections * 2, event(rate))
    assert [answer.status for answer in answers] == [200, *[429] * 5]
    assert int(answers[1].headers["retry-after"]) > 60
    assert await metric(connections[1], r'sandhost_over_quota_total\S*tenant="rate"') == 5
    answers = [await raw.ask(event(sessions, session=name)) for raw, name in zip(connections, "abc", strict=True)]
    assert [answer.status for answer in answers] == [200, 200, 429]
    for raw, session in zip(connections, "ab", strict=False):
        raw.writer.write(event(queue, session=session))
    await eventually(lambda: len(web.requests) == 2)
    assert (await connections[2].ask(event(queue))).status == 429
    web.release.set()

    streams = [await Raw.connect(server) for _ in range(70)]
    statuses = [answer.status for answer in await asyncio.gather(*(raw.ask(handshake(rate)) for raw in streams))]
    assert sorted(statuses) == [101] * 64 + [429] * 6
    for raw in streams:
        raw.writer.close()

    async def has_room():
        return (await (await Raw.connect(server)).ask(handshake(rate))).status == 101

    await eventually(has_room)


async def test_a_forwarded_stream_keeps_its_order(shared):
    acme = (await shared(WORKERS, quotas={"sessions": 5})).tenant()
    await acme.put("counter", COUNTER)
    for turn in range(WORKERS):
        async with acme.stream() as stream:
            for number in range(300):
                await stream.send_json(line(id=number))
            answers = [await stream.receive_json() for _ in range(300)]
            assert [(each["id"], count_in(each)) for each in answers] == [(n, 300 * turn + n + 1) for n in range(300)]
            await stream.send_json({"id": "bad"})
            assert (await stream.receive_json()).items() >= {"id": "bad", "verdict": "block", "status": 400}.items()


async def test_a_call_that_is_reported_to_two_processes_counts_once(shared):
    server = await shared(WORKERS)
    acme = server.tenant()
    await acme.put("counter", COUNTER)
    connections = await one_each(server)
    for number in range(WORKERS):
        payload = recorded(SHELL_CALLS["cursor"], tool_input={"command": f"echo {number}"})
        # Cursor runs Claude's hooks as well as its own.
        for raw, agent in ((connections[number], "claude"), (connections[number - 1], "cursor")):
            await raw.ask(with_body("POST", f"/v1/hooks/{agent}", payload, token=acme.tokens["token"]))
    assert len((await acme.ok("GET", "/v1/decisions?hook=tool:permission"))["decisions"]) == WORKERS


@pytest.mark.parametrize("route", ["events", "hooks"])
async def test_closing_a_session_aborts_its_hooks_in_every_process(shared, web, route):
    server = await shared(WORKERS, quotas={"fetch": [web.url]})
    acme = server.tenant()
    await waiter(acme, web)
    waiting, closing = await one_each(server), await one_each(server)
    # On the hooks' route the close goes to the tenant's owner, so at least two of these wait elsewhere.
    for number, raw in enumerate(waiting):
        raw.writer.write(event(acme, session=str(number), agent="claude"))
        await eventually(lambda: len(web.requests) > number)  # noqa: B023
        ending = {"hook_event_name": "SessionEnd", "session_id": str(number)}
        close = event(acme, session=str(number), agent="claude", hook="session:close")
        if route == "hooks":
            close = with_body("POST", "/v1/hooks/claude", ending, token=acme.tokens["token"])
        assert (await closing[number - 1].ask(close)).status == 200
        assert b"aborted" in (await raw.answer()).body


async def test_no_process_loses_an_update(each_database, shared):
    server = await shared(WORKERS)
    acme = server.tenant()
    await acme.put("counter", COUNTER)
    answers = await asyncio.gather(*(ask_each([raw] * 30, event(acme)) for raw in await one_each(server)))
    assert sorted(count_in(answer.json) for each in answers for answer in each) == list(range(1, 30 * WORKERS + 1))


async def test_a_process_that_ends_is_replaced_with_the_last_good_rules(start, home):
    home.configure(quotas={"sessions": 5})
    home.policy("guard", "return { block = true }")
    server = await start()
    acme = server.tenant()
    home.write("guard", "return {")
    await eventually(lambda: "stay in force" in server.log)
    for turn, number in enumerate((signal.SIGKILL, signal.SIGTERM, None)):
        connections = await one_each(server)
        assert {answer.json["policy"] for answer in await ask_each(connections, event(acme))} == {"guard@operator"}
        assert await metric(connections[0], "sandhost_decisions_total") == WORKERS * (turn + 1)
        if number:
            for process in others(server):
                process.send_signal(number)
            await eventually(lambda: server.log.count("has been replaced") == (WORKERS - 1) * (turn + 1))  # noqa: B023
    assert (len(others(server)), server.log.count("listening on")) == (WORKERS - 1, 1)


async def test_a_process_that_hangs_is_replaced_and_holds_up_no_admin_for_ever(serve):
    impatient = with_constants({"sandhost.server.processes": {"_PING_SECONDS": 0.1, "_HUNG_SECONDS": 2}})
    server = await serve(workers=2, command=impatient)
    acme = server.tenant()
    others(server)[0].suspend()
    await acme.put("counter", COUNTER)
    await eventually(lambda: "has been replaced" in server.log)


async def test_events_fail_closed_when_their_owner_dies_and_the_first_stands_in(start, home, web):
    home.configure(quotas={"sessions": 5, "fetch": [web.url]})
    server = await start()
    # The first connection goes to the first process.
    raw = await Raw.connect(server)
    for number in range(30):
        tenant = server.tenant(f"t{number}")
        await waiter(tenant, web)
        raw.writer.write(event(tenant))
        await eventually(lambda: len(web.requests) > number)  # noqa: B023
        target = [
            process
            for process in others(server)
            if any(each.raddr and each.raddr[1] == web.port for each in process.net_connections())
        ]
        if target:
            break
        await tenant.decide(hook="session:close")
        await raw.answer()
    target[0].kill()
    assert (await raw.answer()).status == 503
    web.release.set()
    assert (await raw.ask(event(tenant))).json["messages"][0]["text"] == "hello"


@pytest.mark.parametrize("signalled", ["the first", "all"])
async def test_every_process_drains(start, home, web, signalled):
    home.configure(quotas={"fetch": [web.url], "sessions": 5})
    server = await start()
    acme, processes = server.tenant(), others(server)
    await waiter(acme, web)
    busy, idle = await one_each(server), await one_each(server)
    for number, raw in enumerate(busy):
        raw.writer.write(event(acme, session=str(number)))
    await eventually(lambda: len(web.requests) == WORKERS)
    for process in (server.process, *(processes if signalled == "all" else ())):
        process.terminate()
    assert [await raw.rest() for raw in idle] == [b""] * WORKERS
    with pytest.raises(ConnectionRefusedError):
        await Raw.connect(server)
    web.release.set()
    for raw in busy:
        answer = await raw.answer()
        assert (answer.json["messages"][0]["text"], answer.headers["connection"]) == ("hello", "close")
    assert await asyncio.to_thread(server.process.wait) == 0
    assert all(map(has_ended, processes))
    assert "ERROR" not in server.log


async def test_a_connection_that_was_on_its_way_to_a_process_outlives_it(start):
    server = await start()
    doomed = others(server)
    for process in doomed:
        process.suspend()
    connections = [await Raw.connect(server) for _ in range(WORKERS + 1)]
    asking = [asyncio.create_task(raw.ask(head("GET", "/healthz"))) for raw in connections]
    # The first process has dealt out all of them once it has answered its own two.
    await asyncio.gather(asking[0], asking[-1])
    for process in doomed:
        process.kill()
    assert {answer.status for answer in await asyncio.gather(*asking)} == {200}


async def test_the_others_end_when_the_first_is_killed(serve):
    server = await serve(workers=2)
    acme = server.tenant()
    await acme.put("counter", COUNTER)
    await ask_each(await one_each(server), event(acme))
    family = psutil.Process(server.process.pid).children(recursive=True)
    server.process.kill()
    await eventually(lambda: all(map(has_ended, family)))
