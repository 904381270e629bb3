"""Who waits for a database that another program has locked, and who does not."""

import asyncio
import contextlib
import sqlite3

import asyncpg
import pytest
import pytest_asyncio

from benchmarks.inputs import event_line
from tests.contract.interfaces import needs, obedient
from tests.contract.steps import (
    PATIENCE_SECONDS,
    let_others_pass,
    logged_verdicts,
    new_session,
    soon,
    under_way,
    waiting,
    words,
)
from tests.support.events import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

POLICIES = obedient(stateful="prompt:pre", stateless="tool:permission")
needs_a_store = needs("a store", "no dialect")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(interface, started):
    """Its policy for prompts keeps state, and the one for tool calls does not."""
    async with started(interface, POLICIES) as client:
        await client.prompt("add=first", new_session())
        yield client


@contextlib.asynccontextmanager
async def connected(client):
    connection = await asyncpg.connect(client.database)
    try:
        yield connection
    finally:
        await connection.close()


@contextlib.asynccontextmanager
async def locked(client, table):
    """On SQLite it is the write lock, which covers all tables."""
    if getattr(client, "database", "").startswith("postgresql:"):
        async with connected(client) as connection, connection.transaction():
            await connection.execute(f"LOCK TABLE {table} IN ACCESS EXCLUSIVE MODE")
            yield
    else:
        (path,) = client.home.data.glob("*.db")
        with contextlib.closing(sqlite3.connect(path, timeout=PATIENCE_SECONDS, check_same_thread=False)) as database:
            await asyncio.to_thread(database.execute, "BEGIN IMMEDIATE")
            yield


@needs_a_store
async def test_a_block_waits_for_the_log_and_a_continue_does_not(client, web, session):
    await client.ask("ls", session)
    async with locked(client, "decisions"):
        blocked = await under_way(web, client.ask, session, "answer=block")
        await let_others_pass(client)
        assert not blocked.done()
    assert (await soon(blocked)).verdict == "block"
    assert (await logged_verdicts(client, session)).count("block") == 1


@needs_a_store
async def test_a_change_of_state_waits_for_its_table_and_a_stateless_policy_does_not(client, session):
    async with locked(client, "state"):
        saving = asyncio.create_task(client.prompt("add=one", session))
        await let_others_pass(client)
        assert not saving.done()
    assert (await soon(saving)).verdict == "continue"
    assert await words(client.prompt, session) == ["one"]


@needs("a store", "no dialect", "a long wait")
async def test_past_the_wait_each_verdict_that_was_given_is_logged_once(client):
    sessions = {order: new_session() for order in ("block", "approve", "continue")}
    async with locked(client, "decisions"):
        answers = await soon(asyncio.gather(*(client.ask(f"answer={order}", each) for order, each in sessions.items())))
    given = [answer.verdict for answer in answers]
    assert given == ["block", "ask", "continue"]

    async def records():
        found = await client.records(hook="tool:permission")
        return [[record["verdict"] for record in found if record["session"] == each] for each in sessions.values()]

    async def has_all():
        return all(await records())

    await eventually(has_all, PATIENCE_SECONDS)
    # Whatever was still to be written goes in before this one is answered.
    await client.ask("answer=block", new_session())
    assert await records() == [[verdict] for verdict in given]


@needs("tenants", "no dialect")
async def test_another_tenant_does_not_wait_for_the_log(client, web, session):
    neighbour = await client.add_tenant(f"t{session}", {"stateless.lua": POLICIES["stateless.lua"]})
    async with locked(client, "decisions"):
        blocked = await under_way(web, client.ask, session, "answer=block")
        for _ in range(5):
            assert (await soon(client.post(event_line("ls"), neighbour))).verdict == "continue"
        assert not blocked.done()
    assert (await soon(blocked)).verdict == "block"


@needs("PostgreSQL", "a long wait")
async def test_a_log_that_stays_locked_does_not_count_as_a_database_that_is_down(client, session):
    async with locked(client, "decisions"):
        assert (await soon(client.ask("answer=block", session))).verdict == "block"
        # Through the writer's next try, and past the time that a quick statement is given.
        for _ in range(50):
            assert (await soon(client.ask("ls", new_session()))).verdict == "continue"
            await asyncio.sleep(0.1)


@needs("PostgreSQL")
async def test_a_stateless_policy_reads_no_state(client, session):
    async with locked(client, "state"):
        answer = await soon(client.ask("answer=approve", session))
    assert answer.verdict == "approve"


@needs("PostgreSQL")
async def test_a_stateless_policy_takes_no_lock(client, web, session):
    here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    statement = f"SELECT mode FROM pg_locks WHERE {here} AND (locktype = 'advisory' OR relation = 'state'::regclass)"
    async with connected(client) as connection, waiting(web, client.ask, session):

        async def has_no_lock():
            return not await connection.fetch(statement)

        # The server's own housekeeping may hold one for a moment.
        await eventually(has_no_lock, PATIENCE_SECONDS)


@needs("no dialect")
async def test_closing_a_session_aborts_the_fetch_of_a_stateless_policy(client, web, session):
    async with waiting(web, client.ask, session) as closed:
        await soon(client.close_session(session))
        assert (await soon(asyncio.shield(closed))).verdict == "block"
