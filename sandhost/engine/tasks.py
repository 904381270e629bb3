"""What a running task means for its session: time limits stand still, and a cancel ends it."""

import asyncio
import contextlib
from collections.abc import Iterator
from time import perf_counter
from typing import TYPE_CHECKING

from sandhost.concurrency.deadlines import Expiring
from sandhost.config.tasks import LONGEST_TASK_SECONDS

if TYPE_CHECKING:
    from sandhost.engine.evaluation import Evaluation

# For its processes to start and to end.
_SLACK_SECONDS = 5


class _SessionTasks:
    def __init__(self) -> None:
        # By the signal that ends a task: the event that it runs for.
        self.running: dict[asyncio.Event, Evaluation] = {}
        self.cancelled_at = 0.0
        self._seconds = self._since = 0.0

    def seconds(self) -> float:
        """For how long any has been running, in all."""
        now = perf_counter()
        self._seconds += now - self._since if self.running else 0
        self._since = now
        return self._seconds


class RunningTasks(dict[tuple[str, str], _SessionTasks]):
    """By agent and session, for as long as that has events under way."""

    def is_running(self, agent: str, session: str) -> bool:
        return bool((tasks := self.get((agent, session))) and tasks.running)

    def seconds(self, agent: str, session: str) -> float:
        return tasks.seconds() if (tasks := self.get((agent, session))) else 0

    def cancel(self, agent: str, session: str) -> None:
        """Ends the session's tasks, and lets none start for an event that has already come."""
        tasks = self.setdefault((agent, session), _SessionTasks())
        tasks.cancelled_at = perf_counter()
        for stop in tasks.running:
            stop.set()

    def abandon(self, evaluation: "Evaluation") -> None:
        """The same for one event, whose answer nobody waits for any more."""
        evaluation.is_abandoned = True
        tasks = self.get((evaluation.session.agent, evaluation.session.id))
        for stop, owner in tasks.running.items() if tasks else ():
            if owner is evaluation:
                stop.set()

    @contextlib.contextmanager
    def running(
        self, evaluation: "Evaluation", call: Expiring, seconds: float
    ) -> Iterator[tuple[float, asyncio.Event]]:
        """Gives the time that the task has, and the signal to end it."""
        tasks = self.setdefault((evaluation.session.agent, evaluation.session.id), _SessionTasks())
        started, stop = perf_counter(), asyncio.Event()
        in_all = min(LONGEST_TASK_SECONDS, evaluation.event.task_seconds or LONGEST_TASK_SECONDS)
        seconds = min(seconds, max(0, evaluation.arrived + in_all - started))
        if evaluation.is_abandoned or evaluation.arrived < tasks.cancelled_at:
            stop.set()
        deadlines = evaluation.evaluator.deadlines
        if call in deadlines:
            deadlines[call] += seconds + _SLACK_SECONDS
        tasks.seconds()
        tasks.running[stop] = evaluation
        try:
            yield seconds, stop
        finally:
            tasks.seconds()
            del tasks.running[stop]
            now = perf_counter()
            evaluation.started = min(evaluation.started + now - started, now)
            if call in deadlines:
                deadlines.start(call, deadlines[call] - seconds - _SLACK_SECONDS + now - started)
