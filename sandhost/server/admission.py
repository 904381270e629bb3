"""Lets a tenant's requests in, or refuses them at once. Each replica counts for itself."""

import contextlib
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator

import msgspec

from sandhost.config.schema import MIB, Quotas
from sandhost.engine.ordering import OrderRules
from sandhost.errors import BadInput, OverQuota
from sandhost.jail.cpu_usage import CpuUsage
from sandhost.model.events import Event
from sandhost.storage.records import HIDDEN_AGENT

# Of one tenant's events, so that each turn of the event loop serves every tenant alike.
_MOST_RUNNING = 64
_MOST_QUEUED_BYTES = 128 * MIB
_MOST_STREAMS = 64
_LONGEST_WAIT = 10
_SESSION_SECONDS = 1800


class Admission:
    def __init__(self, cpu_usage: CpuUsage, quotas: Quotas) -> None:
        self.quotas = quotas
        self.requests = self.bytes = 0
        self._cpu_usage = cpu_usage
        self._streams = 0
        # When the requests so far will have been paid for, at the quota's rate.
        self._paid_until = 0.0
        self.order_rules = OrderRules(True, _MOST_RUNNING, (_LONGEST_WAIT, lambda: OverQuota("queue")), self._check_cpu)
        self._last_seen: OrderedDict[tuple[str, str], float] = OrderedDict()

    def enter(self, size: int) -> None:
        """For a request of which `size` bytes have been read. It must `leave`."""
        if self.requests >= self.quotas.queue or (self.bytes and self.bytes + size > _MOST_QUEUED_BYTES):
            raise OverQuota("queue")
        if rate := self.quotas.requests_per_second:
            now = time.monotonic()
            # A second's worth may come at once.
            if (early := self._paid_until - now - max(0, 1 - 1 / rate)) > 0:
                raise OverQuota("requests_per_second", early)
            self._paid_until = max(self._paid_until, now) + 1 / rate
        self.requests += 1
        self.bytes += size

    def leave(self, size: int) -> None:
        self.requests -= 1
        self.bytes -= size

    def request(self) -> "Admitted":
        """For a request whose body is yet to be read."""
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
        if self.quotas.cpu_cores and (seconds := self._cpu_usage.seconds_until(self.quotas.cpu_cores)):
            raise OverQuota("cpu_cores", seconds)

    def admit(self, event: Event, state_bytes: int) -> None:
        if event.agent == HIDDEN_AGENT:
            raise BadInput(f'`agent` cannot be "{HIDDEN_AGENT}", whose records the log hides')
        quotas = self.quotas
        if state_bytes > quotas.stored_mib * MIB:
            raise OverQuota("stored_mib", 60)
        if quotas.cpu_cores:
            self._check_cpu()
        if quotas.sessions:
            self._count_session((event.agent, event.session), event.hook == "session:close", quotas.sessions)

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
        self._admission.enter(0)
        return self._take

    def __exit__(self, *_: object) -> None:
        self._admission.leave(self._bytes)

    def _take(self, size: int) -> None:
        admission = self._admission
        if admission.bytes + size > _MOST_QUEUED_BYTES and admission.bytes > self._bytes:
            raise OverQuota("queue")
        self._bytes += size
        admission.bytes += size
