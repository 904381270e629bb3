"""Time limits for many short tasks, on one timer. `asyncio.timeout` sets and cancels a timer for each."""

import asyncio
import math

# So that a crowd of tasks that run out one after another is not searched once for each.
_GRAIN_SECONDS = 0.005


class Deadlines:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._due: dict[object, tuple[float, asyncio.Task[object]]] = {}
        # Those whose task has been cancelled, with how many other cancellations it had by then.
        self._expired: dict[object, tuple[int, asyncio.Task[object]]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._next = math.inf

    def start(self, key: object, when: float) -> None:
        """Cancels the current task at that time of the loop, unless it calls `stop` first."""
        task = asyncio.current_task(self.loop)
        assert task
        self._due[key] = when, task
        if when < self._next:
            self._wake_at(when)

    def stop(self, key: object) -> bool:
        """Whether the task has been cancelled by this deadline, and by nothing since."""
        if self._due.pop(key, None):
            return False
        earlier, task = self._expired.pop(key)
        return task.uncancel() <= earlier

    def _wake_at(self, when: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._next, self._timer = when, self.loop.call_at(when, self._expire)

    def _expire(self) -> None:
        now, self._next = self.loop.time(), math.inf
        for key, (when, task) in list(self._due.items()):
            if when <= now:
                del self._due[key]
                self._expired[key] = task.cancelling(), task
                task.cancel()
        if self._due:
            self._wake_at(max(min(when for when, _ in self._due.values()), now + _GRAIN_SECONDS))
