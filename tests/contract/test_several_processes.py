"""Hosts that share a store lose none of one another's updates."""

import asyncio
import contextlib

import aiohttp
import pytest

from benchmarks.common import family
from tests.contract.interfaces import obedient
from tests.contract.steps import let_others_pass, logged_verdicts, new_session, soon, waiting, words

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture(params=["acp", "api", "http-postgres"], ids=["two-processes", "one-process", "two-replicas"])
def pair(request, started):
    """Starts two hosts on one store."""

    @contextlib.asynccontextmanager
    async def pair(policies=None):
        async with started(request.param, policies) as first:
            second = type(first)(first.home)
            if request.param == "http-postgres":
                second.database, second.tokens = first.database, first.tokens
            async with second:
                yield first, second

    return pair


async def test_two_hosts_lose_no_update(pair, web):
    async with pair() as hosts:
        first, second = hosts
        in_turns, at_once, overlapping = (new_session() for _ in range(3))
        numbers = list(map(str, range(30)))
        for number in numbers:
            await hosts[int(number) % 2].ask(f"add={number}", in_turns)
        assert await words(first.ask, in_turns) == await words(second.ask, in_turns) == numbers

        await soon(asyncio.gather(*(hosts[int(number) % 2].ask(f"add={number}", at_once) for number in numbers)))
        assert sorted(await words(first.ask, at_once), key=int) == numbers

        async with waiting(web, first.ask, overlapping, "add=first"):
            later = asyncio.create_task(second.ask("add=second", overlapping))
            await let_others_pass(second)
            assert not later.done()
        assert (await soon(later)).verdict == "continue"
        assert await words(first.ask, overlapping) == ["first", "second"]


@pytest.mark.parametrize("pair", ["acp", "api"], ids=["two-processes", "one-process"], indirect=True)
async def test_a_stateless_policy_holds_up_no_other_host(pair, web, session):
    async with (
        pair(obedient(stateful="prompt:pre", stateless="tool:permission")) as (first, second),
        waiting(web, first.ask, session),
    ):
        assert (await soon(second.ask("answer=approve", session))).verdict == "approve"


def count_serving(server):
    """How many of its processes have a connection from a client."""
    port = int(server.url.rpartition(":")[2])
    return sum(
        any(each.raddr and each.laddr.port == port for each in process.net_connections())
        for process in family(server.pid)
    )


async def connect_to_both_workers(server):
    """Leaves the client with open connections to two processes. The kernel chooses which gets each."""
    for _ in range(50):
        await asyncio.gather(*(server.ask("ls", new_session()) for _ in range(16)))
        if count_serving(server) == 2:
            return
        await server.http.close()
        server.http = aiohttp.ClientSession(server.url)
    pytest.fail("one process took every connection")


@pytest.mark.parametrize("name", ["http", "http-postgres"])
async def test_the_workers_of_a_server_act_as_one(started, web, session, name):
    async with started(name, workers=2) as server:
        await connect_to_both_workers(server)
        numbers = list(map(str, range(64)))
        answers = await soon(asyncio.gather(*(server.ask(f"add={each} answer=ask", session) for each in numbers)))
        assert {answer.verdict for answer in answers} == {"ask"}
        assert await logged_verdicts(server, session) == ["ask"] * len(numbers)
        assert sorted(await words(server.ask, session), key=int) == numbers

        # The close comes on another connection, which in some of these rounds is to the other process.
        for closed in (new_session() for _ in range(8)):
            async with waiting(web, server.ask, closed) as task:
                await soon(server.close_session(closed))
                assert (await soon(asyncio.shield(task))).verdict == "block"
