"""The front of the engine. The local host and each tenant have one, and every interface drives it."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Protocol

import msgspec

from sandhost.concurrency.deadlines import Deadlines
from sandhost.engine.callbacks import OnDecision, Review
from sandhost.engine.evaluation import Evaluation
from sandhost.engine.ordering import Ordering, OrderRules
from sandhost.engine.sessions import Session, Sessions
from sandhost.engine.slash_command import COMMAND, CommandEvaluation, CommandResult, SlashCommand
from sandhost.engine.tasks import RunningTasks
from sandhost.errors import SandhostError
from sandhost.model.catalogue import Hook, find_hook
from sandhost.model.decisions import HOST, Decision, Message
from sandhost.model.events import Event
from sandhost.policies.policy import LoadedPolicy, Policy
from sandhost.policies.policy_set import PolicySet
from sandhost.storage.allowances import Allowances
from sandhost.storage.records import Record
from sandhost.storage.storage import Storage
from sandhost.util.logs import Log, log


class PolicyProvider(Protocol):
    """Where an evaluator gets its policies."""

    def ready(self, session: Session, event: Event) -> PolicySet | None:
        """None if they must be loaded first."""

    async def load(self, session: Session, event: Event) -> PolicySet:
        """Raises `SandhostError` if the event cannot be judged."""

    def loaded(self) -> list[LoadedPolicy]:
        """Those of all sessions."""

    def notices(self, policies: PolicySet, session: Session, event: Event) -> Sequence[Message]:
        """What the person is to be told now about the host and its policies."""


class Evaluator:
    def __init__(
        self,
        provider: PolicyProvider,
        storage: Storage,
        rules: OrderRules,
        *,
        on_disk: bool,
        shares_history: bool = False,
        observe: Callable[[str, Decision, float], None] | None = None,
        log: Log = log,
        allowances: Allowances | None = None,
    ) -> None:
        """
        Without `on_disk`, the folders that events name are not on this machine. With `shares_history`, other processes
        get events of the same tool calls. `observe` is given each event's hook, decision and seconds.
        """
        self.provider = provider
        self.storage = storage
        self.ordering = Ordering(rules)
        self.shares_history = shares_history
        self.log = log
        self.allowances = allowances
        self.deadlines = Deadlines()
        self.tasks = RunningTasks()
        self.stopped = asyncio.Event()
        self._observe = observe
        self._sessions = Sessions(storage.tables, on_disk, self._forget)
        self._loading: set[asyncio.Task[None]] = set()
        self._under_way = 0

    def submit(self, event: Event, answer: OnDecision, review: Review | None = None) -> None:
        """Calls `answer` once, perhaps before it returns. An unknown hook raises `BadInput`."""
        self._begin(Evaluation, find_hook(event.hook), event, answer, review)

    async def decide(self, event: Event, review: Review | None = None) -> Decision:
        answer = _AwaitedAnswer()
        return await self._wait(self._begin(Evaluation, find_hook(event.hook), event, answer, review), answer)

    async def _wait(self, evaluation: Evaluation, answer: "_AwaitedAnswer") -> Decision:
        try:
            return await answer.decision
        except asyncio.CancelledError:
            self.tasks.abandon(evaluation)
            raise

    async def run_command(self, owner: Policy, verb: str, argv: Sequence[str], caller: Event) -> CommandResult:
        """Runs a slash command in the session of `caller`."""
        invocation = {"verb": verb, "argv": list(argv), "sessionId": caller.session}
        event = msgspec.structs.replace(
            caller, event=invocation, raw=caller.event if caller.raw is None else caller.raw
        )
        answer = _AwaitedAnswer()
        command = SlashCommand(owner, answer)
        await self._wait(self._begin(CommandEvaluation, COMMAND, event, command, None), answer)
        return command.result

    def _begin(
        self, kind: type[Evaluation], hook: Hook, event: Event, answer: OnDecision, review: Review | None
    ) -> Evaluation:
        if hook.name == "session:cancel" and not event.dry_run:
            self.tasks.cancel(event.agent, event.session)
        session, now = self._sessions.enter(event), perf_counter()
        evaluation = kind(self, hook, event, session, session.ended, answer, review, now, now)
        self._under_way += 1
        if hook.name == "session:close":
            session.ended.set()
        if session.arrivals is None:
            workspace = session.workspace
            if not workspace.is_fixed:
                workspace.follow(event)
            policies = self.provider.ready(session, event)
            if policies is not None and (workspace.is_stored or not policies.stores_root):
                evaluation.start(policies)
                return evaluation
            session.arrivals = deque()
            self._loading.add(task := asyncio.create_task(self._load_for(session)))
            task.add_done_callback(self._loading.discard)
        session.arrivals.append(evaluation)
        return evaluation

    async def _load_for(self, session: Session) -> None:
        """Starts the session's events in the order they came, each once its policies and its project are known."""
        workspace = session.workspace
        while session.arrivals:
            evaluation: Evaluation = session.arrivals[0]
            if not workspace.is_fixed:
                workspace.follow(evaluation.event)
            policies: PolicySet | SandhostError
            try:
                policies = await self.provider.load(session, evaluation.event)
                if policies.stores_root and not workspace.is_stored:
                    await workspace.store(self.storage, session.key)
                    continue  # the policies may have been swapped meanwhile
            except SandhostError as error:
                policies = error
            except Exception as error:
                self.log.exception("internal error")
                policies = SandhostError(f"internal error in sandhost: {error!r}")
            session.arrivals.popleft()
            evaluation.start(policies)
        session.arrivals = None

    def finish(self, evaluation: Evaluation, result: Decision | SandhostError) -> None:
        self._under_way -= 1
        self._sessions.exit(evaluation.session, evaluation.event)
        if self.tasks and not (evaluation.session.busy or evaluation.event.dry_run):
            self.tasks.pop((evaluation.session.agent, evaluation.session.id), None)
        if self._observe and isinstance(result, Decision):
            self._observe(evaluation.hook.name, result, perf_counter() - evaluation.arrived)

    def _forget(self, session: Session) -> None:
        if session.has_runtimes:
            for policy in self.provider.loaded():
                policy.forget(session.runtime)

    async def log_refusal(self, hook: Hook, event: Event, reason: str) -> None:
        """For an adapter that refuses an event because it cannot read it."""
        if self.storage.has_log:
            record = Record.of(hook.name, event, "block", 0)
            record.policy, record.reason = HOST, reason
            await self.storage.backend.log.commit(self.storage.tables, record)

    def has_session(self, agent: str, session_id: str) -> bool:
        return (agent, session_id) in self._sessions.known

    def abort(self, agent: str, session_id: str) -> None:
        """For a session that has closed elsewhere: ends the calls to the host that its hooks are waiting for."""
        if (session := self._sessions.known.get((agent, session_id))) and session.busy:
            session.ended.set()

    def abort_all(self) -> None:
        for session in self._sessions.known.values():
            session.ended.set()

    async def close(self) -> None:
        """Its policies have been stopped, so what is still under way ends at once."""
        self.stopped.set()
        deadline = perf_counter() + 1
        while self._under_way and perf_counter() < deadline:
            await asyncio.sleep(0.005)
        for task in self._loading:
            task.cancel()
        self.deadlines.close()


class _AwaitedAnswer:
    def __init__(self) -> None:
        self.decision: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()

    def __call__(self, result: Decision | SandhostError) -> None:
        if not self.decision.done():
            self.decision.set_result(result) if isinstance(result, Decision) else self.decision.set_exception(result)
