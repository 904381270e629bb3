"""Lets a tenant's requests in, or refuses them at once. Each replica counts for itself."""

import contextlib
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator

import msgspec

from sandhost.concurrency.deadlines import Deadlines
from sandhost.concurrency.line import NO_WAIT, Line, Ticket
from sandhost.config.schema import MIB, Quotas
from sandhost.decisions import Decision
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
        self.requests = self.bytes = 0
        self._share = share
        self._streams = 0
        # When the requests so far will have been paid for, at the quota's rate.
        self._paid_until = 0.0
        self._deadlines = Deadlines()
        self._running = Line(_MOST_RUNNING)
        self._lines: dict[tuple[str, str], Line] = {}
        self._last_seen: OrderedDict[tuple[str, str], float] = OrderedDict()

    def request(self) -> "Admitted":
        if self.requests >= self.quotas.queue:
            raise OverQuota("queue")
        if rate := self.quotas.requests_per_second:
            now = time.monotonic()
            # A second's worth may come at once.
            if (early := self._paid_until - now - max(0, 1 - 1 / rate)) > 0:
                raise OverQuota("requests_per_second", early)
            self._paid_until = max(self._paid_until, now) + 1 / rate
        return Admitted(self)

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

    async def in_turn(self, event: Event, decide: Callable[[Event], Awaitable[Decision]]) -> Decision:
        """A session's events run one at a time, in the order they came."""
        key, quotas = (event.agent, event.session), self.quotas
        if quotas.cpu_cores:
            self._check_cpu()
        if quotas.sessions:
            self._count_session(key, event.hook == "session:close", quotas.sessions)
        line = self._lines.get(key) or self._lines.setdefault(key, Line())
        ticket, place, deadline = line.join(), None, self._deadlines.loop.time() + _LONGEST_WAIT
        try:
            if ticket is not NO_WAIT:
                await self._wait(ticket, deadline)
            if (place := self._running.join()) is not NO_WAIT:
                await self._wait(place, deadline)
            return await decide(event)
        finally:
            if place:
                self._running.leave(place)
            line.leave(ticket)
            if not line.tickets:
                del self._lines[key]

    async def _wait(self, ticket: Ticket, deadline: float) -> None:
        self._deadlines.start(ticket, deadline)
        try:
            await ticket
        finally:
            if self._deadlines.stop(ticket):
                raise OverQuota("queue") from None
        self._check_cpu()

    def _count_session(self, key: tuple[str, str], closes: bool, most: int) -> None:
        seen, now = self._last_seen, time.monotonic()
        while seen and next(iter(seen.values())) < now - _SESSION_SECONDS:
            seen.popitem(last=False)
        if seen.pop(key, None) is None and not closes and len(seen) >= most:
            raise OverQuota("sessions", next(iter(seen.values())) + _SESSION_SECONDS - now)
        if not closes:
            seen[key] = now


class Admitted(msgspec.Struct):
    """One request. `with` lends a function to call with the size of each part of the body, before it is kept."""

    _admission: Admission
    _bytes: int = 0

    def __enter__(self) -> Callable[[int], None]:
        self._admission.requests += 1
        return self._take

    def __exit__(self, *_: object) -> None:
        self._admission.requests -= 1
        self._admission.bytes -= self._bytes

    def _take(self, size: int) -> None:
        admission = self._admission
        if admission.bytes + size > _MOST_QUEUED_BYTES and admission.bytes > self._bytes:
            raise OverQuota("queue")
        self._bytes += size
        admission.bytes += size
