"""Time limits for many short pieces of work, on one timer. `asyncio.timeout` sets and cancels a timer for each."""

import asyncio
import math
from time import perf_counter
from typing import Protocol

# So that a crowd that runs out one after another is not searched once for each.
_GRAIN_SECONDS = 0.005


class Expiring(Protocol):
    def expire(self) -> None: ...


class Deadlines(dict[Expiring, float]):
    """By piece of work: when it expires, on the clock of `perf_counter`. Work that ends in time deletes itself."""

    def __init__(self) -> None:
        self._timer: asyncio.TimerHandle | None = None
        self._next = math.inf

    def start(self, work: Expiring, when: float) -> None:
        self[work] = when
        if when < self._next:
            self._wake_at(when)

    def _wake_at(self, when: float) -> None:
        self.close()
        self._next = when
        self._timer = asyncio.get_running_loop().call_later(max(when - perf_counter(), _GRAIN_SECONDS), self._expire)

    def _expire(self) -> None:
        now, self._next = perf_counter(), math.inf
        for work in [work for work, when in self.items() if when <= now]:
            # Expiring one may have ended another.
            if self.get(work, math.inf) <= now:
                del self[work]
                work.expire()
        if self:
            self._wake_at(min(self.values()))

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
