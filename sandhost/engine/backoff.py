"""Rests a policy that keeps passing its limits. It counts for one session, whose input may be the cause."""

import time

from sandhost.errors import FaultKind, PolicyFault

COSTLY_FAULTS = ("cpu", "memory", "deadline", "size", "crash", "load")

_FAULTS_BEFORE_REST = 5
_LONGEST_REST = 60


class Backoff:
    def __init__(self, policy: object) -> None:
        # A new version starts afresh.
        self.policy = policy
        self.faults = 0
        self._last: FaultKind = "crash"
        self._until = 0.0

    def check(self) -> None:
        if (left := self._until - time.monotonic()) > 0:
            raise PolicyFault(self._last, f"is resting for {left:.1f} s more, after {self.faults} faults in a row")

    def add(self, kind: FaultKind) -> int:
        """Returns the seconds that the policy now rests."""
        self.faults, self._last = self.faults + 1, kind
        if self.faults < _FAULTS_BEFORE_REST:
            return 0
        seconds = min(1 << min(self.faults - _FAULTS_BEFORE_REST, 10), _LONGEST_REST)
        self._until = time.monotonic() + seconds
        return seconds
