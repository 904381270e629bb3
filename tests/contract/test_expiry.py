import pytest

from tests.contract.interfaces import needs
from tests.contract.steps import PATIENCE_SECONDS, logged, words
from tests.support.events import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")


@needs("a store", "no dialect")
async def test_state_and_records_older_than_keep_days_are_gone_after_a_start(interface, started, session):
    async with started(interface, tables={"log": {"keep_days": 7}}) as client:
        await client.ask("add=old answer=block", session)
        assert await words(client.ask, session) == ["old"]
        old = await logged(client, session)
        assert len(old) == 2
        await client.stop()
        config = getattr(client, "operator", client.home.settings) / "config.toml"
        (draft := config.with_name("draft")).write_text(config.read_text().replace("keep_days = 7", "keep_days = 1e-7"))
        draft.replace(config)
        await client.start()

        async def records_are_gone():
            return not any(record in old for record in await logged(client, session))

        async def state_is_gone():
            return not await words(client.ask, session)

        await eventually(state_is_gone, PATIENCE_SECONDS)
        await eventually(records_are_gone, PATIENCE_SECONDS)
