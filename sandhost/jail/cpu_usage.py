"""One tenant's use of the processors, and the priority that its workers get for it."""

import math
import time

_SECONDS = 2.0
# A tenant that uses less than this many cores runs at the host's own priority.
_LIGHT_CORES = 0.25
# The kernel gives a process this much more time than one that is a step nicer.
_STEP = 1.25
_HEAVY_NICENESS = 10


class CpuUsage:
    """The kernel does the scheduling, so a lone tenant has the whole machine whatever its priority."""

    def __init__(self) -> None:
        self.workers = 1
        self._cores = 0.0
        self._at = time.monotonic()

    @property
    def cores(self) -> float:
        """Averaged over the last few seconds."""
        return self._cores * math.exp((self._at - time.monotonic()) / _SECONDS)

    def charge(self, seconds: float) -> None:
        self._cores, self._at = self.cores + seconds / _SECONDS, time.monotonic()

    def seconds_until(self, cores: float) -> float:
        """How long an idle tenant takes to fall to that use."""
        return _SECONDS * math.log(max(1, self.cores / cores))

    @property
    def niceness(self) -> int:
        """Heavy tenants yield to light ones, and weigh about alike however many workers each has."""
        return 0 if self.cores < _LIGHT_CORES else _HEAVY_NICENESS + round(math.log(self.workers, _STEP))
