"""What only a server meets: a neighbour's huge bodies, and a connection pooler."""

import asyncio
import io
import re

import pytest

from benchmarks.common import peak_mib
from benchmarks.inputs import event_line
from tests.contract.interfaces import obedient
from tests.contract.steps import logged_verdicts, soon, waiting, words
from tests.support.postgres import PGBOUNCER

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_bodies_of_millions_of_values_are_refused_without_being_built(started):
    body = b'{"hook":"tool:permission","event":{"padding":[' + b"[]," * 8_000_000 + b"[]]}}"
    async with started("http") as server:
        neighbour = await server.add_tenant("neighbour", obedient())
        before, token = peak_mib(server.pid), server.tokens["token"]
        flood = asyncio.gather(*(server.request("POST", "/v1/events", token, data=io.BytesIO(body)) for _ in range(3)))
        verdicts = set()
        while not flood.done():
            verdicts.add((await server.post(event_line("ls"), neighbour)).verdict)
        assert [status for status, _ in flood.result()] == [413] * 3
        assert all(re.search("500,?000", fields["error"]) for _, fields in flood.result())
        assert verdicts == {"continue"}
        # As lists, the three would take five times this.
        assert peak_mib(server.pid) - before < 350


async def test_commas_and_brackets_inside_text_are_not_values(started):
    async with started("http") as server:
        answer = await server.ask("answer=block", padding='[{"a":\\},"' * 400_000)
        assert (answer.verdict, "values" in answer.reason) == ("block", False)


@pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed (Debian: apt install pgbouncer)")
async def test_a_server_works_behind_pgbouncer_in_session_mode(started, get_cluster, web, session):
    with get_cluster().pooled() as url:
        async with started("http-postgres", database=url) as server:
            async with waiting(web, server.ask, session, "add=first answer=block"):
                second = asyncio.create_task(server.ask("add=second answer=approve", session))
            await soon(second)
            assert await logged_verdicts(server, session) == ["block", "approve"]
            # The pooler hands the new process the connections that the old one used.
            await server.restart()
            assert await words(server.ask, session) == ["first", "second"]
