"""Changing a tool's output, and sending the agent back to work."""

from pathlib import Path

import pytest
import pytest_asyncio

from sandhost.model.results import REDACTED
from tests.contract.interfaces import needs
from tests.contract.steps import logged, soon
from tests.support.events import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(interface, started):
    async with started(interface, {"checker.lua": Path(__file__).with_name("checker.lua").read_text()}) as client:
        yield client


@needs("few ways in", "outputs")
async def test_the_model_reads_the_output_as_policies_leave_it(client, session):
    for output, read in (
        ("plain", "plain"),
        ('a "tok-1"\n\ttok-22 é tok-1', f'a "{REDACTED}"\n\t{REDACTED} é {REDACTED}'),
        ("shout tok-1", f"SHOUT {REDACTED}"),
        ("crash tok-1", REDACTED),
    ):
        assert await soon(client.finish_tool(output, session)) == read


@needs("few ways in", "outputs", "a store")
async def test_the_log_says_who_redacted_and_not_what(client, session):
    await soon(client.finish_tool("tok-1", session))
    (record,) = await eventually(lambda: logged(client, session, "tool:post"))
    assert record["redacted"] == ["checker"] and "tok-1" not in str(record)


@needs("few ways in")
async def test_a_turn_goes_on_until_the_check_passes_or_the_cap_is_reached(client, session):
    for failures, left in ((2, "10"), (9, "876"), (0, ""), (3, "210")):
        texts = await soon(client.work(f"fail={failures}", session))
        assert [text.partition("the check failed:\n")[2] for text in texts] == [f"left {each}" for each in left]
