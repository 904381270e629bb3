"""Checks workers from outside, because one that was taken over can disarm its own timer."""

import time

import psutil

from sandhost.jail.worker import Worker, memory_bound

INTERVAL = 0.25
_CPU_SLACK = 0.1
_IDLE_SECONDS = 600


class Watch:
    def __init__(self, worker: Worker, pid: int) -> None:
        self._worker = worker
        self._process = psutil.Process(pid)
        self._cpu_seconds = 0.0
        # Pages shared with the fork server are not the script's doing.
        self._memory_at_start = self._process.memory_info().rss

    def check(self) -> None:
        worker = self._worker
        try:
            times = self._process.cpu_times()
            memory = self._process.memory_info().rss - self._memory_at_start
        except psutil.Error:
            return  # it has ended, and the fork server is about to say how
        worker.cpu_credit -= times.user + times.system - self._cpu_seconds
        self._cpu_seconds = times.user + times.system
        if worker.cpu_credit < -_CPU_SLACK:
            worker.out_of_cpu()
        elif memory > memory_bound(worker.limits, worker.largest_frame):
            worker.out_of_memory()
        elif not worker.turns and time.monotonic() - worker.last_used > _IDLE_SECONDS + worker.limits.wall_ms / 1000:
            worker.stop("crash", "the worker was idle")
        # Credit that finished calls did not use is not kept.
        worker.cpu_credit = min(worker.cpu_credit, sum(turn.most_cpu_seconds for turn in worker.turns))
        if memory <= memory_bound(worker.limits, 0):
            worker.largest_frame = max((turn.size for turn in worker.turns), default=0)
