"""Lets a tenant's requests in, or refuses them at once. Each replica counts for itself."""

import asyncio
import contextlib
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterator

from sandhost.config.schema import MIB, Quotas
from sandhost.engine.sessions import Line
from sandhost.errors import OverQuota
from sandhost.events import Event
from sandhost.jail.share import Share

# Of one tenant's events, so that each turn of the event loop serves every tenant alike.
_MOST_RUNNING = 64
_MOST_QUEUED_BYTES = 128 * MIB
_MOST_STREAMS = 64
_LONGEST_WAIT = 10
_SESSION_SECONDS = 1800


class Admission:
    def __init__(self, share: Share, quotas: Quotas) -> None:
        self.quotas = quotas
        self.requests = 0
        self._share = share
        self._bytes = self._streams = 0
        # When the requests so far will have been paid for, at the quota's rate.
        self._paid_until = 0.0
        self._running = asyncio.Semaphore(_MOST_RUNNING)
        self._lines: dict[tuple[str, str], Line] = {}
        self._last_seen: OrderedDict[tuple[str, str], float] = OrderedDict()

    @contextlib.contextmanager
    def request(self) -> Iterator[Callable[[int], None]]:
        """Lends a function to call with the size of each part of the body, before it is kept."""
        if self.requests >= self.quotas.queue:
            raise OverQuota("queue")
        if rate := self.quotas.requests_per_second:
            now = time.monotonic()
            # A second's worth may come at once.
            if (early := self._paid_until - now - max(0, 1 - 1 / rate)) > 0:
                raise OverQuota("requests_per_second", early)
            self._paid_until = max(self._paid_until, now) + 1 / rate
        own = 0

        def take(size: int) -> None:
            nonlocal own
            if self._bytes + size > _MOST_QUEUED_BYTES and self._bytes > own:
                raise OverQuota("queue")
            own, self._bytes = own + size, self._bytes + size

        self.requests += 1
        try:
            yield take
        finally:
            self.requests -= 1
            self._bytes -= own

    @contextlib.contextmanager
    def stream(self) -> Iterator[None]:
        if self._streams >= _MOST_STREAMS:
            raise OverQuota("streams")
        self._streams += 1
        try:
            yield
        finally:
            self._streams -= 1

    def _check_cpu(self) -> None:
        if self.quotas.cpu_cores and (seconds := self._share.seconds_until(self.quotas.cpu_cores)):
            raise OverQuota("cpu_cores", seconds)

    @contextlib.asynccontextmanager
    async def turn(self, event: Event) -> AsyncIterator[None]:
        """A session's events run one at a time, in the order they came."""
        key = (event.agent, event.session)
        self._check_cpu()
        self._count_session(key, event.hook == "session:close")
        line = self._lines.setdefault(key, Line())
        ticket = line.join()
        try:
            try:
                async with asyncio.timeout(_LONGEST_WAIT):
                    await ticket
                    await self._running.acquire()
            except TimeoutError:
                raise OverQuota("queue") from None
            try:
                self._check_cpu()
                yield
            finally:
                self._running.release()
        finally:
            line.leave(ticket)
            if not line:
                del self._lines[key]

    def _count_session(self, key: tuple[str, str], closes: bool) -> None:
        if not self.quotas.sessions:
            return
        seen, now = self._last_seen, time.monotonic()
        while seen and next(iter(seen.values())) < now - _SESSION_SECONDS:
            seen.popitem(last=False)
        if seen.pop(key, None) is None and not closes and len(seen) >= self.quotas.sessions:
            raise OverQuota("sessions", next(iter(seen.values())) + _SESSION_SECONDS - now)
        if not closes:
            seen[key] = now
