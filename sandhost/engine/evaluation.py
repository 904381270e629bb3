"""The way of one event, from its arrival to its answer. `_steps` is all of it, in order.

It is a generator that stops where it needs a worker, the database or its turn, and whoever has that resumes it. So an
event takes no task and no future of its own.
"""

import asyncio
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from sandhost.config.schema import Limits
from sandhost.engine import activity
from sandhost.engine.callbacks import OnDecision, Review, Reviewed
from sandhost.engine.event_state import EventState
from sandhost.engine.lifting import Lifting
from sandhost.engine.merge import Vote, merge, unjudged, unlogged, unreadable_call
from sandhost.engine.ordering import Turn
from sandhost.engine.policy_call import PolicyCall
from sandhost.engine.recording import record_of
from sandhost.engine.sessions import Session
from sandhost.errors import NO_DATABASE, PolicyFault, SandhostError, StoreError
from sandhost.model.catalogue import TOOL_PERMISSION, Hook
from sandhost.model.decisions import HOST, STOPS, Decision
from sandhost.model.events import Event
from sandhost.policies.policy_set import NO_POLICIES, HookPolicies, PolicySet, Selection
from sandhost.storage.records import Record
from sandhost.util.jsonio import Json
from sandhost.util.text import one_line
from sandhost.views.history import draws_on_history
from sandhost.views.subject import Subject, check_depth

if TYPE_CHECKING:
    from sandhost.engine.evaluator import Evaluator

_RECHECK_SECONDS = 0.1


@dataclass(slots=True, eq=False)
class Evaluation(Turn):
    call_class: ClassVar[type[PolicyCall]] = PolicyCall

    evaluator: "Evaluator"
    hook: Hook
    event: Event
    session: Session
    # The session's signal as it was when the event came. A session that is used again has a new one.
    ended: asyncio.Event
    _answer: OnDecision
    _review: Review | None
    arrived: float
    # When its time limit began to count.
    started: float
    # The event as the policies now see it; as it came; and as it was when it surely matched their filters.
    subject: Subject | None = None
    original: Subject | None = None
    matched: Subject | None = None
    # The policies that were still busy with earlier events when this one ran out of time.
    late: frozenset[str] = frozenset()
    state: EventState | None = None
    # Set by its calls: how many have yet to end, whether any has something to say, and whether any lacks its state.
    calls_running: int = 0
    has_reports: bool = False
    lacks_state: bool = False
    # What the calls to the host have done for it, by kind, for later calls and the log.
    done: dict[str, Any] | None = None
    # Nobody waits for its answer any more.
    is_abandoned: bool = False
    # While it waits: for how long the session's tasks had run when it last looked, and its time limit.
    _task_seconds: float = 0
    _patience: float = 0
    _lifting: Lifting | None = None
    _earlier: Json | None = None
    _rewriter: str | None = None
    _checked_depth: int = 1 << 30
    _refusal: SandhostError | None = None
    _generator: Iterator[None] = field(init=False)

    def start(self, policies: PolicySet | SandhostError) -> None:
        """With an error, its policies could not be loaded."""
        self._generator = self._steps(policies)
        next(self._generator, None)

    def resume(self) -> None:
        next(self._generator, None)

    def _steps(self, policies: PolicySet | SandhostError) -> Iterator[None]:
        evaluator, hook, event, session = self.evaluator, self.hook, self.event, self.session
        storage, ordering = evaluator.storage, evaluator.ordering
        hooking = NO_POLICIES
        selection = hooking.all
        calls: list[PolicyCall] = []
        result: Decision | SandhostError
        can_commit, on_record = True, None
        try:
            if isinstance(policies, SandhostError):
                raise policies

            # 1. Choose the policies: those with this hook, whose filters it passes.
            hooking, stateful = self._hooking(policies), []
            if not evaluator.shares_history:
                self._earlier = session.history.note(hook, event.event)
            elif draws_on_history(hook, event.event):
                stateful.append(HOST)
            selection = self._select(hooking) if hooking.filters and not stateful else hooking.all
            for policy in selection.policies:
                policy.users += 1
                if policy.uses_state:
                    stateful.append(policy.name)

            # 2. Wait for the session's earlier events.
            if not ordering.join(self, session.last, selection.names):
                yield from self._wait_for_turn(selection)

            # 3. Lock and read the state of those that keep any.
            if stateful:
                yield from self._read_state(stateful)

            # 4. Call them: those that may rewrite one by one, and then the rest together.
            for together in selection.rounds:
                calls += (now := [self.call_class(self, policy) for policy in together])
                if self.call_together(now):
                    yield
                if self.lacks_state:
                    yield from self._call_again_with_state(selection, calls)

            # 5. Take away the stops that the person has allowed, commit the state, and merge the answers.
            unreadable = self._unreadable(hooking)
            if (self.has_reports or unreadable) and (lifting := self.lifting):
                unreadable = yield from lifting.lift_all(calls, unreadable)
            if self.state:
                yield from self.state.commit()
            result = self._decide(calls, unreadable)
            if self._review:
                result, on_record = yield from self._reviewed(self._review, result)
        except Exception as error:
            result, can_commit = self._without_verdict(error), not isinstance(error, StoreError)

        # 6. Log it. Any verdict but continue is committed before the agent gets it.
        if isinstance(result, Decision):
            if result.verdict == "block":
                yield from self._withdraw(result)
            is_logged = hook is TOOL_PERMISSION or self._is_worth_logging(hooking, result)
            if (is_logged or on_record) and storage.has_log and not event.dry_run:
                record = record_of(self, result, calls)
                if isinstance(policies, PolicySet):
                    record.release = policies.release
                if on_record:
                    is_logged = on_record(record) and (is_logged or bool(record.lifted))
                if is_logged and (result.verdict == "continue" or not can_commit):
                    storage.backend.log.add(storage.tables, record)
                elif is_logged:
                    yield from self._commit(record, result)
            # Tool calls and prompts come when someone is there to read.
            if hook.on_fault != "continue" and isinstance(policies, PolicySet):
                result.messages += evaluator.provider.notices(policies, session, event)

        # 7. Answer, and let the next event go.
        if isinstance(policies, PolicySet) and policies.inspects:
            self._note_activity(result, policies.stores_root)
        for policy in selection.policies:
            policy.users -= 1
        self._lifting = None  # it refers to this, and a cycle would hold a large event
        ordering.leave(self, session.last)
        evaluator.finish(self, result)
        try:
            self._answer(result)
        except Exception:
            # Whoever resumed this has other events to resume.
            evaluator.log.exception("internal error")

    def _hooking(self, policies: PolicySet) -> HookPolicies:
        return policies[self.hook.name]

    def _select(self, hooking: HookPolicies) -> Selection:
        assert hooking.least_depth
        try:
            subject = self.subject_within(hooking.least_depth)
        except PolicyFault:
            return hooking.all  # no filter can be trusted with an event that cannot be read
        selection, is_exact = hooking.select(subject)
        self.matched = subject if is_exact else None
        return selection

    def _wait_for_turn(self, selection: Selection) -> Iterator[None]:
        rules = self.evaluator.ordering.rules
        if rules.longest_wait:
            self.evaluator.deadlines.start(self, self.started + rules.longest_wait[0])
        elif not rules.serial:
            self._patience = min(each.wall_seconds for each in selection.policies)
            self.evaluator.deadlines.start(self, self.started + self._patience)
        self._task_seconds = self.evaluator.tasks.seconds(self.session.agent, self.session.id)
        yield
        self._discount_tasks()
        self.evaluator.deadlines.pop(self, None)
        if self._refusal:
            raise self._refusal
        rules.check()
        if rules.serial:
            self.started = perf_counter()

    def _discount_tasks(self) -> bool:
        """The time in which a task of the session ran does not count against this event. False if there was none."""
        before = self._task_seconds
        self._task_seconds = self.evaluator.tasks.seconds(self.session.agent, self.session.id)
        self.started += self._task_seconds - before
        return self._task_seconds > before

    def expire(self) -> None:
        """It has waited for its turn for too long."""
        if self.is_waiting and self._discount_tasks():
            self.evaluator.deadlines.start(self, max(self.started + self._patience, perf_counter() + _RECHECK_SECONDS))
        elif self.is_waiting:
            longest_wait = self.evaluator.ordering.rules.longest_wait
            self.is_waiting, self.late, self._refusal = False, self.behind, longest_wait and longest_wait[1]()
            self.resume()

    def _read_state(self, names: list[str]) -> Iterator[None]:
        evaluator, names = self.evaluator, [name for name in names if name not in self.late]
        self.state = state = EventState(evaluator.storage, names, self.resume)
        if not self.event.dry_run:
            yield from state.read(self.session.key, self.queues if evaluator.ordering.rules.serial else names)
        if HOST in names:
            self._earlier = state.note_tool_call(self.hook, self.event.event)

    def call_together(self, calls: list[PolicyCall]) -> bool:
        """Whether any has yet to end. The last to end then resumes this."""
        self.calls_running = len(calls) + 1
        for call in calls:
            call.start()
        self.calls_running -= 1
        return self.calls_running > 0

    def _call_again_with_state(self, selection: Selection, calls: list[PolicyCall]) -> Iterator[None]:
        """For a script that reaches for `ctx.state` without naming it. From now on its state is read beforehand."""
        while self.lacks_state:
            self.lacks_state, again = False, [call for call in calls if call.needs_state]
            if self.state:
                yield from self.state.commit()
            yield from self._read_state([policy.name for policy in selection.policies if policy.uses_state])
            if self.call_together(again):
                yield

    def _unreadable(self, hooking: HookPolicies) -> Vote | None:
        """The host's own objection to a call that lacks what a guard would need."""
        missing = self.subject and self.subject.tool and self.subject.tool.missing
        return unreadable_call(missing) if missing and self.hook is TOOL_PERMISSION and hooking.is_enforced else None

    def _decide(self, calls: list[PolicyCall], unreadable: Vote | None) -> Decision:
        reports = [call.report for call in calls if call.report] if self.has_reports else ()
        if not (reports or unreadable or self._lifting):
            return Decision("continue")
        votes = [*(vote for report in reports for vote in report.votes), *filter(None, [unreadable])]
        decision = merge(self.hook, self.event, votes, self.subject, self._rewriter)
        if self._lifting:
            decision.lifted = list(self._lifting.lifted)
            decision.can_allow = self._lifting.can_lift(decision, votes)
        for report in reports:
            decision.messages += report.messages
            decision.faults += report.faults
            decision.audit += report.audit
        return decision

    def _reviewed(self, review: Review, decision: Decision) -> Generator[None, None, Reviewed]:
        self.evaluator.ordering.leave(self, self.session.last)
        final: list[Reviewed] = []
        waits = False

        def take(reviewed: Reviewed) -> None:
            final.append(reviewed)
            if waits:
                self.resume()

        root, earlier = self.session.workspace.project.root, self._earlier if self.hook.view == "tool" else None
        review(msgspec.structs.replace(self.event, project=root, earlier=earlier), decision, take)
        if waits := not final:
            yield
        return final[0]

    def _without_verdict(self, error: Exception) -> Decision | SandhostError:
        if self.state:
            self.state.release()
        if isinstance(error, StoreError):
            self.evaluator.log.debug("%s", error)  # it may name the database's address
            return unjudged(self.hook, self.event, NO_DATABASE)
        if isinstance(error, SandhostError):
            return error
        self.evaluator.log.exception("internal error")
        return unjudged(self.hook, self.event, one_line(f"internal error in sandhost: {error!r}", 900))

    def _is_worth_logging(self, hooking: HookPolicies, decision: Decision) -> bool:
        if decision.verdict != "continue" or (self.done and "run" in self.done):
            return True
        # An answer has thousands of chunks, and most only pass by.
        return bool(decision.faults or decision.audit if self.hook.update else hooking.all.policies)

    def _commit(self, record: Record, decision: Decision) -> Iterator[None]:
        storage = self.evaluator.storage

        def written(error: StoreError | None) -> None:
            if error:
                unlogged(self.event, decision, NO_DATABASE if storage.backend.is_required else str(error))
                record.verdict, record.policy, record.reason = decision.verdict, decision.policy, decision.reason
            if self.lifting and decision.verdict in STOPS:
                decision.id = record.id
            decision.can_allow &= decision.id is not None
            self.resume()

        storage.backend.log.add(storage.tables, record, written)
        yield

    def _withdraw(self, decision: Decision) -> Iterator[None]:
        """Takes back what was done for a call that will not run."""
        for withdraw in self.done.get("on_block", ()) if self.done else ():
            withdraw(decision)
        if self._lifting:
            decision.lifted = []
            yield from self._lifting.give_back()

    def _note_activity(self, result: Decision | SandhostError, is_stored: bool) -> None:
        workspace, hook = self.session.workspace, self.hook
        never_runs = hook is TOOL_PERMISSION and isinstance(result, Decision) and result.verdict == "block"
        if workspace.on_disk and hook.name in activity.HOOKS and not (never_runs or self.event.dry_run):
            has_changed = workspace.activity.note(hook.name, self.event, perf_counter() - self.arrived)
            if has_changed and is_stored:
                workspace.store_activity(self.evaluator.storage, self.session.key)

    # For its policy calls.

    @property
    def lifting(self) -> Lifting | None:
        """None where there are no allowances, and for an event that is neither a tool call nor a prompt."""
        if not self._lifting and (allowances := self.evaluator.allowances) and self.hook.on_fault != "continue":
            self._lifting = Lifting(self, allowances)
        return self._lifting

    def subject_within(self, limits: Limits) -> Subject:
        """Raises `PolicyFault` if the event is past the limits."""
        if limits.depth < self._checked_depth:
            check_depth(self.event, limits)
            self._checked_depth = limits.depth
        if self.subject is None:
            self.subject = self.original = Subject.of(self.hook, self.event, self._earlier)
        return self.subject

    def rewrite(self, subject: Subject, policy: str) -> None:
        self.subject, self._rewriter = subject, policy
