import asyncio

import aiohttp
import pytest

from tests.agents.calls import SHELL_CALLS, is_denial, recorded
from tests.server.conftest import COUNTER, Client, count_in
from tests.support.events import eventually
from tests.support.home import lua_policy, sandhost


@pytest.fixture
async def pair(cluster, serve, monkeypatch):
    monkeypatch.setenv("SANDHOST_DATABASE", cluster.new_database())
    first, second = await asyncio.gather(serve(), serve())
    acme = first.tenant()
    return acme, Client(second, acme.tokens)


async def test_every_answered_increment_is_counted_though_a_replica_is_killed(pair):
    await pair[0].put("counter", COUNTER)
    await pair[1].ok("GET", "/v1/policies")  # which has it catch up
    answered, unanswered, is_done = {client: [] for client in pair}, [], False

    async def increment(client):
        while not is_done:
            try:
                answered[client].append(count_in(await client.decide()))
            except aiohttp.ClientError as error:
                unanswered.append(error)
                client = pair[0]

    async with asyncio.TaskGroup() as traffic:
        for client in pair * 16:
            traffic.create_task(increment(client))
        await eventually(lambda: all(len(each) > 200 for each in answered.values()))
        pair[1].server.process.kill()
        before = len(answered[pair[0]])
        await eventually(lambda: len(unanswered) == 16 and len(answered[pair[0]]) > before + 200)
        is_done = True
    counts = answered[pair[0]] + answered[pair[1]]
    assert len(set(counts)) == len(counts) <= max(counts)
    # An increment may have been committed by the replica that died before it could answer.
    assert max(counts) < count_in(await pair[0].decide()) <= len(counts) + len(unanswered) + 1


async def test_uploads_a_calls_input_and_revocations_reach_the_other_replica(pair):
    """A replica that has not looked for a second does so before it answers, so the sleeps need no margin."""
    first, second = pair
    assert await second.decide() == {"verdict": "continue"}
    echo = lua_policy("return { block = true, reason = event.tool.command }")
    await asyncio.gather(first.put("a", echo), second.put("b", COUNTER))
    await asyncio.sleep(1)
    decisions = [await client.decide("new") for client in pair]
    assert [(each["reason"], count_in(each)) for each in decisions] == [("new", 1), ("new", 2)]

    for client, hook, command in zip(pair, ("tool:start", "tool:progress"), ("first", "second"), strict=True):
        await client.decide(hook=hook, event={"toolCallId": "c1", "kind": "execute", "rawInput": {"command": command}})
    assert (await first.decide(event={"toolCall": {"toolCallId": "c1"}}))["reason"] == "second"

    sandhost("tenant", "rotate", "acme")
    await asyncio.sleep(1)
    assert [(await client.send())[0] for client in pair] == [401, 401]


async def test_gates_are_refused_while_the_database_is_down(postgres, serve):
    acme = (await serve()).tenant()
    await acme.put("counter", COUNTER)
    assert count_in(await acme.decide()) == 1
    postgres.stop()
    for hook, verdict in (("tool:permission", "block"), ("prompt:pre", "block"), ("turn:end", "continue")):
        decision = await acme.decide(hook=hook)
        assert (decision["verdict"], "database" in decision["faults"][0]["message"]) == (verdict, True)
    assert is_denial(await acme.ok("POST", "/v1/hooks/claude", recorded(SHELL_CALLS["claude"]), "token"), "claude")
    assert (await acme.call("PUT", "/v1/policies/other.lua", COUNTER))[0] == 503

    async def health_is(status):
        return (await acme.call("GET", "/healthz"))[0] == status

    await eventually(lambda: health_is(503))
    for method, path in (("GET", "/v1/offline"), ("POST", "/v1/offline/decisions"), ("GET", "/v1/me")):
        assert (await acme.call(method, path, role="token"))[0] == 503
    postgres.start()
    await eventually(lambda: health_is(200))
    assert count_in(await acme.decide()) == 2
