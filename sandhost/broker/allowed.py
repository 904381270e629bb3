"""`ctx.allowed`: whether the person has lifted one of the policy's rules for this call."""

from sandhost.broker.call import BrokeredCall, Mocks


class Allowed(BrokeredCall):
    async def perform(self) -> bool:
        return await self.caller.is_allowed(self.arguments[0])

    def mock(self, mocks: Mocks) -> bool:
        return mocks.results.get("allowed", {}).get(self.arguments[0]) is True
