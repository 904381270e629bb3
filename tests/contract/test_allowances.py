import pytest

from tests.contract.interfaces import needs

pytestmark = pytest.mark.asyncio(loop_scope="module")

POLICIES = {
    "p.lua": 'return { hooks = { ["tool:permission"] = function() return { block = true, reason = "no" } end } }'
}


@needs("allowances")
async def test_a_stop_is_lifted_once_by_a_prompt(interface, started, session):
    async with started(interface, POLICIES) as client:
        stop = await client.ask("deploy", session)
        (record,) = await client.records(verdict="block", session=session)
        assert interface == "api" or f"sandhost allow {record['id']}" in stop.reason
        await client.prompt(f"sandhost allow {record['id']}", session)
        assert [(await client.ask("deploy", session)).verdict for _ in range(2)] == ["continue", "block"]
