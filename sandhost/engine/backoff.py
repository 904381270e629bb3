"""Rests a policy that keeps passing its limits. It counts for one session, whose input may be the cause."""

import time

from sandhost.errors import FaultKind, PolicyFault
from sandhost.logs import log

COSTLY_FAULTS = ("cpu", "memory", "deadline", "size", "crash", "load")

_FAULTS_BEFORE_REST = 5
_LONGEST_REST = 60


class Backoff:
    def __init__(self, policy: object) -> None:
        # A new version starts afresh.
        self.policy = policy
        self._faults = 0
        self._last: FaultKind = "crash"
        self._until = 0.0

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._until

    def check(self) -> None:
        if self.is_resting:
            left = self._until - time.monotonic()
            raise PolicyFault(self._last, f"is resting for {left:.1f} s more, after {self._faults} faults in a row")

    def add(self, kind: FaultKind, label: str) -> None:
        self._faults, self._last = self._faults + 1, kind
        if self._faults >= _FAULTS_BEFORE_REST:
            seconds = min(2 ** min(self._faults - _FAULTS_BEFORE_REST, 10), _LONGEST_REST)
            self._until = time.monotonic() + seconds
            log.warning("[%s] resting for %d s after %d faults in a row", label, seconds, self._faults)
