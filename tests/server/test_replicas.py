import asyncio

import aiohttp
import pytest

from tests.agents.calls import SHELL_CALLS, is_denial, recorded
from tests.server.conftest import COUNTER, Client, blocking, count_in
from tests.support.events import eventually
from tests.support.home import lua_policy, sandhost


@pytest.fixture
async def pair(postgres, serve):
    first, second = await asyncio.gather(serve(), serve())
    acme = first.tenant()
    return acme, Client(second, acme.tokens)


@pytest.mark.timeout(300)
async def test_every_answered_increment_is_counted_though_a_replica_is_killed(pair):
    await pair[0].put("counter", COUNTER)
    await asyncio.sleep(1)
    answered = {client: [] for client in pair}
    left, unanswered = iter(range(10_000)), []

    async def increment(client):
        for number in left:
            if number == 5_000:
                pair[1].server.process.kill()
            try:
                answered[client].append(count_in(await client.decide()))
            except aiohttp.ClientError:
                unanswered.append(number)
                client = pair[0]

    await asyncio.gather(*(increment(client) for client in pair for _ in range(16)))
    counts = answered[pair[0]] + answered[pair[1]]
    assert all(len(each) > 100 for each in answered.values())
    assert len(set(counts)) == len(counts) == 10_000 - len(unanswered)
    # An increment may have been committed by the replica that died before it could answer.
    assert max(counts) < count_in(await pair[0].decide()) <= 10_001


async def test_uploads_and_revocations_reach_the_other_replica_within_a_second(pair):
    first, second = pair
    assert await second.decide() == {"verdict": "continue"}
    await asyncio.gather(first.put("a", blocking("new")), second.put("b", COUNTER))
    await asyncio.sleep(1)
    for client in pair:
        assert (decision := await client.decide())["reason"] == "new"
    assert count_in(decision) == 2
    sandhost("tenant", "rotate", "acme")
    await asyncio.sleep(1)
    assert [(await client.send())[0] for client in pair] == [401, 401]


async def test_a_calls_input_is_known_to_the_replica_that_judges_it(pair):
    await pair[0].put("echo", lua_policy("return { block = true, reason = event.tool.command }"))
    await asyncio.sleep(1)
    for client, hook, command in zip(pair, ("tool:start", "tool:progress"), ("first", "second"), strict=True):
        await client.decide(hook=hook, event={"toolCallId": "c1", "kind": "execute", "rawInput": {"command": command}})
    assert (await pair[0].decide(event={"toolCall": {"toolCallId": "c1"}}))["reason"] == "second"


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
    postgres.start()
    await eventually(lambda: health_is(200))
    await asyncio.sleep(0.3)
    assert count_in(await acme.decide()) == 2
