"""Does slow work for many items at once: all that arrive while one batch is under way make up the next."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from sandhost.util.logs import log

_Item = TypeVar("_Item")


class Batcher(Generic[_Item]):
    def __init__(self, work: Callable[[list[_Item]], Awaitable[None]]) -> None:
        self._work = work
        self._waiting: list[_Item] = []
        self._task: asyncio.Task[None] | None = None

    def add(self, item: _Item) -> None:
        self._waiting.append(item)
        self._task = self._task or asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        try:
            while self._waiting:
                batch, self._waiting = self._waiting, []
                try:
                    await self._work(batch)
                except Exception:
                    log.exception("internal error")
        finally:
            self._task = None

    async def wait(self) -> None:
        """For all that has been added, and what comes meanwhile."""
        while self._task:
            await asyncio.wait([self._task])
