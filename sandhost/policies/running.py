"""The policies of one finder as they run now. A reload loads first, and then swaps at once."""

import asyncio
from collections.abc import Iterable

from sandhost.config.entry import PolicyFinder
from sandhost.config.schema import Config
from sandhost.policies.loader import Loaded, Loader
from sandhost.policies.policy import LoadedPolicy, Policy, Services
from sandhost.storage.versions import LastGood


def only_loaded(policies: Iterable[Policy]) -> list[LoadedPolicy]:
    return [policy for policy in policies if isinstance(policy, LoadedPolicy)]


class Retirement:
    """Closes replaced policies in the background, each once its calls in flight have finished."""

    def __init__(self) -> None:
        self._closing: set[asyncio.Task[None]] = set()

    def add(self, policies: Iterable[Policy]) -> None:
        for policy in only_loaded(policies):
            task = asyncio.create_task(policy.close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    async def finish(self, patience: float) -> None:
        """Ends what is still under way after `patience` seconds."""
        if closing := list(self._closing):
            await asyncio.sleep(0)  # a task that is cancelled before it starts would stop nothing
            await asyncio.wait(closing, timeout=patience)
            for task in closing:
                task.cancel()
            await asyncio.gather(*closing, return_exceptions=True)


class RunningPolicies:
    def __init__(self, last_good: LastGood, services: Services, retirement: Retirement) -> None:
        self.loaded = Loaded(Config(), [], [], [], False)
        self._last_good = last_good
        self._services = services
        self._retirement = retirement

    async def load(self, finder: PolicyFinder, again: bool = False, afresh: bool = False) -> None:
        """With `again`, even unchanged policies are loaded anew. With `afresh`, none falls back on what runs now."""
        before, log = self.loaded, self._services.log
        kept = before._replace(policies=[]) if afresh else before
        loaded = self.loaded = await Loader(finder, self._last_good, self._services, kept, again).load()
        for problem in loaded.problems:
            if again or problem not in before.problems:
                log.error("%s", next((notice for notice in loaded.notices if problem in notice), problem))
        if before.policies and (running := only_loaded(loaded.policies)) != only_loaded(before.policies):
            log.info("reloaded: %s", ", ".join(policy.name for policy in running) or "no policies")
        self._retirement.add(policy for policy in before.policies if policy not in loaded.policies)

    def retire(self) -> None:
        self._retirement.add(self.loaded.policies)
