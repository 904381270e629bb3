"""The `Caller` of a hook that is judging an event."""

import asyncio
from contextlib import AbstractContextManager
from time import perf_counter
from typing import TYPE_CHECKING, Any

from sandhost.broker.caller import Caller

if TYPE_CHECKING:
    from sandhost.engine.evaluation import Evaluation
    from sandhost.engine.policy_call import PolicyCall


class EventCaller(Caller):
    def __init__(self, evaluation: "Evaluation", call: "PolicyCall") -> None:
        self._evaluation = evaluation
        self._call = call
        workspace = evaluation.session.workspace
        self.session, self.event = evaluation.session.id, evaluation.event
        self.storage = evaluation.evaluator.storage
        # A hook on the closing itself gets to finish its requests.
        self.abort = evaluation.evaluator.stopped if evaluation.hook.name == "session:close" else evaluation.ended
        self.root, self.on_disk, self.activity = workspace.project.root, workspace.on_disk, workspace.activity.spans
        self.is_trial = evaluation.event.dry_run or call.policy.audited or call.piece is not None

    @property
    def seconds_left(self) -> float:
        return self._evaluation.evaluator.deadlines.get(self._call, 0) - perf_counter()

    @property
    def summary(self) -> str:
        subject = self._evaluation.subject
        if not (subject and (tool := subject.tool)):
            return self._evaluation.hook.name
        return "; ".join(tool.commands) or " ".join([tool.view["name"] or tool.view["kind"], *tool.view["paths"]])

    @property
    def done(self) -> dict[str, Any]:
        if self._evaluation.done is None:
            self._evaluation.done = {}
        return self._evaluation.done

    async def is_allowed(self, rule: str) -> bool:
        lifting, policy = self._evaluation.lifting, self._call.policy
        return bool(lifting and not policy.audited and await lifting.allows(policy.name, rule))

    def running_task(self, seconds: float) -> AbstractContextManager[tuple[float, asyncio.Event]]:
        return self._evaluation.evaluator.tasks.running(self._evaluation, self._call, seconds)
