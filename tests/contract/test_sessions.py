"""Order, state, closing, context, faults and the log. The tests share a host, and each has its own sessions."""

import asyncio
import re

import pytest
import pytest_asyncio

from tests.contract.interfaces import needs
from tests.contract.steps import (
    PATIENCE_SECONDS,
    Gate,
    let_others_pass,
    logged,
    logged_verdicts,
    new_session,
    soon,
    waiting,
    words,
)
from tests.support.events import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(interface, started):
    """Its policy for tool calls keeps state, and the one for prompts does not."""
    async with started(interface) as client:
        yield client


async def reach_in_another_session(client, web):
    """The task of an event in a new session, once its policy has run. `run` holds the answer back."""
    gate = Gate(web, is_open=True)
    task = asyncio.create_task(client.ask(gate.order, new_session()))
    await gate.reached()
    return task


async def test_an_event_waits_for_the_one_before_it(client, web, session):
    gate = Gate(web, is_open=True)
    async with waiting(web, client.ask, session, "add=first"):
        second = asyncio.create_task(client.ask(f"add=second {gate.order}", session))
        others = [await reach_in_another_session(client, web) for _ in range(3)]
        assert not gate.is_reached
    await soon(asyncio.gather(second, *others))
    assert await words(client.ask, session) == ["first", "second"]


@needs("one order for all policies", "one connection")
async def test_an_event_waits_for_one_that_another_policy_judges(client, web, session):
    gate = Gate(web, is_open=True)
    async with waiting(web, client.ask, session):
        second = asyncio.create_task(client.prompt(gate.order, session))
        others = [await reach_in_another_session(client, web) for _ in range(3)]
        assert not gate.is_reached
    await soon(asyncio.gather(second, *others))
    assert gate.is_reached


@needs("one connection")
async def test_events_sent_together_are_judged_in_order(client, session):
    await client.ask("ls", session)
    numbers = list(map(str, range(40)))
    await soon(asyncio.gather(*(client.ask(f"add={number}", session) for number in numbers)))
    assert await words(client.ask, session) == numbers


@needs("answers out of order")
async def test_other_sessions_are_answered_while_one_waits(client, web, session):
    async with waiting(web, client.ask, session, "add=waiter") as first:
        await let_others_pass(client)
        assert (await soon(client.ask("add=other answer=block", new_session()))).verdict == "block"
        assert not first.done()
    assert first.result().verdict == "continue"


async def test_each_session_has_its_own_state_whatever_the_verdict(client, session):
    other = new_session()
    for verdict in ("continue", "block", "ask"):
        assert (await client.ask(f"add={verdict} answer={verdict}", session)).verdict == verdict
    await client.ask("add=other", other)
    assert await words(client.ask, session) == ["continue", "block", "ask"]
    assert await words(client.ask, other) == ["other"]


@pytest.mark.parametrize("kind", ["error", "cpu"])
async def test_a_fault_asks_about_a_call_and_saves_no_state(client, session, kind):
    await client.ask("add=before", session)
    assert (await client.ask(f"add=lost fault={kind}", session)).verdict == "ask"
    assert (await client.ask("add=after", session)).verdict == "continue"
    assert await words(client.ask, session) == ["before", "after"]


async def test_a_fault_blocks_a_prompt(client, session):
    assert (await client.prompt("fault=error", session)).verdict == "block"
    assert (await client.prompt("hello", session)).verdict == "continue"


async def test_closing_a_session_aborts_its_fetch_and_no_other(client, web, session):
    async with waiting(web, client.ask, session) as closed, waiting(web, client.ask, new_session()) as other:
        closing = asyncio.create_task(client.close_session(session))
        # The policy blocks if its fetch has failed and `ctx.signal.aborted` is set.
        assert (await soon(asyncio.shield(closed))).verdict == "block"
    await soon(closing)
    assert other.result().verdict == "continue"


async def test_a_session_is_served_again_after_it_was_closed(client, web, session):
    await client.ask("ls", session)
    await client.close_session(session)
    gate = Gate(web, is_open=True)
    assert (await soon(client.ask(gate.order, session))).verdict == "continue"
    assert gate.is_reached


@pytest.mark.parametrize("source", ["ask", "prompt"])
async def test_context_reaches_its_own_session_once(client, session, source):
    first = await getattr(client, source)("context=marker", session)
    assert await client.take_context(new_session()) == ""
    assert first.context + await client.take_context(session) == "marker"
    assert await client.take_context(session) == ""


async def test_context_from_a_blocked_prompt_is_dropped(client, session):
    blocked = await client.prompt("context=dropped answer=block", session)
    assert (blocked.verdict, await client.take_context(session)) == ("block", "")


async def test_context_that_waits_outlasts_a_blocked_prompt(client, session):
    first = await client.ask("context=kept", session)
    assert (await client.prompt("answer=block", session)).verdict == "block"
    assert first.context + await client.take_context(session) == "kept"


@needs("a store", "approvals")
async def test_the_log_has_one_record_of_each_verdict_by_the_time_it_is_given(client, session):
    orders = ["answer=continue", "answer=block", "answer=ask", "fault=error", "answer=continue", "answer=approve"]
    given = [(await client.ask(order, session)).verdict for order in orders]
    records = await logged(client, session)
    assert given == ["continue", "block", "ask", "ask", "continue", "approve"]
    # A server's processes each write their own continues, a little later.
    firm = [record for record in records if record["verdict"] != "continue"]
    assert [(record["tool"]["commands"], record["verdict"]) for record in firm] == [
        ([order], verdict) for order, verdict in zip(orders, given, strict=True) if verdict != "continue"
    ]
    assert [fault["kind"] for record in records for fault in record.get("faults", ())] == ["error"]

    async def has_all():
        return sorted(await logged_verdicts(client, session)) == sorted(given)

    await eventually(has_all, PATIENCE_SECONDS)


@needs("a store")
async def test_each_record_has_an_id_that_no_query_changes(client, session):
    for verdict in ("ask", "block", "block"):
        await client.ask(f"answer={verdict}", session)
    records = await logged(client, session)
    ids = [record["id"] for record in records]
    assert [type(each) for each in ids] == [int] * 3
    assert ids == sorted(set(ids))
    assert await client.records(session=session, verdict="block") == records[1:]


@needs("a store", "no dialect")
async def test_state_and_the_log_outlast_a_restart(client, session):
    await client.ask("add=one answer=block", session)
    before = await logged(client, session)
    await client.ask("add=two", session)
    await client.stop()
    await client.start()
    after = await logged(client, session)
    assert ([record["verdict"] for record in after], after[:1]) == (["block", "continue"], before)
    assert await words(client.ask, session) == ["one", "two"]


@needs("tenants")
async def test_json_of_too_many_values_is_refused(client, session):
    assert (await soon(client.ask("ls", session, padding=[0] * 50_000))).verdict == "continue"
    refusal = await soon(client.ask("add=judged", session, padding=[0] * 500_001))
    assert refusal.verdict in ("ask", "block")
    assert not re.search("cpu|memory", refusal.reason, re.IGNORECASE)
    assert await words(client.ask, session) == []
