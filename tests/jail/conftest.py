import pytest

from tests.support.events import kinds, shell


@pytest.fixture
def outcome(home, open_host):
    """Runs `body` on one event, and checks that a neighbour and the policy's own next event are still served."""

    async def outcome(body, permissions=(), event=None, **settings):
        home.policy("subject", f'if event.tool.command == "next" then return end {body}', permissions, **settings)
        home.policy("witness", 'ctx.notify("info", "served")')
        host = await open_host()
        assert not host.problems
        decision = await host.decide(event or shell())
        assert decision.messages.pop().text == "served"
        assert kinds(await host.decide(shell("next"))) == []
        return decision

    return outcome
