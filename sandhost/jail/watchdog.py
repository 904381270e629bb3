"""Checks workers from outside, because one that was taken over can disarm its own timer."""

import os
import time
from collections.abc import Collection

import psutil

from sandhost.config.tasks import LONGEST_TASK_SECONDS
from sandhost.jail.worker import Worker, memory_bound, most_cpu_seconds

INTERVAL = 0.25
_CPU_SLACK = 0.1
# A call may be waiting for a task until then.
_IDLE_SECONDS = LONGEST_TASK_SECONDS + 5
# Of the workers that have had no call since their last check, so that hundreds of them do not stall the host.
_MOST_IDLE_CHECKS = 32


class Watch:
    def __init__(self, worker: Worker, pid: int) -> None:
        self._worker = worker
        self._process = psutil.Process(pid)
        self._cpu_seconds = 0.0
        # Pages shared with the fork server are not the script's doing.
        self._memory_at_start = self._process.memory_info().rss
        self.checked = 0.0
        self._niceness = 0
        self._follow_cpu_usage()

    @property
    def is_idle(self) -> bool:
        return not self._worker.requests and self._worker.last_used < self.checked

    def _follow_cpu_usage(self) -> None:
        worker = self._worker
        if worker.cpu_usage is None or (niceness := worker.cpu_usage.niceness) == self._niceness:
            return
        try:
            self._process.nice(min(19, os.nice(0) + niceness))
            self._niceness = niceness
        except psutil.AccessDenied:
            # Only root may raise a priority again. The next call starts a new worker.
            if self._is_unused_for(0):
                worker.stop("crash", "the worker was idle")
        except psutil.Error:
            return

    def _is_unused_for(self, seconds: float) -> bool:
        worker = self._worker
        return not worker.requests and time.monotonic() - worker.last_used > seconds + worker.limits.wall_ms / 1000

    def check(self) -> None:
        worker = self._worker
        self.checked = time.monotonic()
        try:
            times = self._process.cpu_times()
            memory = self._process.memory_info().rss - self._memory_at_start
        except psutil.Error:
            return  # it has ended, and the fork server is about to say how
        used = times.user + times.system - self._cpu_seconds
        self._cpu_seconds += used
        worker.cpu_credit -= used
        if worker.cpu_usage:
            worker.cpu_usage.charge(used)
            self._follow_cpu_usage()
        if worker.cpu_credit < -_CPU_SLACK:
            worker.out_of_cpu()
        elif memory > memory_bound(worker.limits, worker.largest_frame):
            worker.out_of_memory()
        elif self._is_unused_for(_IDLE_SECONDS):
            worker.stop("crash", "the worker was idle")
        # Credit that finished calls did not use is not kept.
        worker.cpu_credit = min(worker.cpu_credit, sum(map(most_cpu_seconds, worker.requests)))
        if memory <= memory_bound(worker.limits, 0):
            worker.largest_frame = max((request.size for request in worker.requests), default=0)


def patrol(watches: Collection[Watch]) -> None:
    idle = sorted((watch for watch in watches if watch.is_idle), key=lambda watch: watch.checked)
    for watch in [watch for watch in watches if not watch.is_idle] + idle[:_MOST_IDLE_CHECKS]:
        watch.check()
