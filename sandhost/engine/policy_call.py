"""One policy's part in one event: a call for each of the event's commands, and what comes of each answer or fault."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING, Any

import msgspec

from sandhost.broker.caller import Caller
from sandhost.config.schema import KIB
from sandhost.engine import resuming
from sandhost.engine.answers import LONGEST_REASON, Answer, read_answer
from sandhost.engine.backoff import COSTLY_FAULTS, Backoff
from sandhost.engine.caller import EventCaller
from sandhost.engine.merge import Vote
from sandhost.errors import PolicyFault
from sandhost.jail.frames import NOTHING_DONE, Done, check_json, read_value
from sandhost.model.catalogue import TOOL_POST, TURN_END, Hook
from sandhost.model.decisions import HOST, Audit, Fault, Message, Verdict
from sandhost.policies.call import Call, Run
from sandhost.policies.filters import values_of
from sandhost.policies.policy import Policy
from sandhost.policies.policy_set import changes_output, hides_on_fault
from sandhost.util import jsonio
from sandhost.views import credentials
from sandhost.views.packing import Packed
from sandhost.views.subject import Part, Subject
from sandhost.worker.wire import NOTHING

if TYPE_CHECKING:
    from sandhost.engine.evaluation import Evaluation

# What a policy still gets when those before it have used up the event's time, so that they cannot silence it.
_GRACE_SECONDS = 1.0


class Report(msgspec.Struct):
    """All that a policy has to say about an event. Most have nothing."""

    votes: list[Vote] = []
    faults: list[Fault] = []
    audit: list[Audit] = []
    messages: list[Message] = []


@dataclass(slots=True, eq=False)
class PolicyCall(Call):
    _evaluation: "Evaluation"
    policy: Policy
    report: Report | None = None
    # One command of the event's line, to judge in its place. Nothing but a stop comes of that.
    piece: Subject | None = None
    # It has reached for a state that its code does not name, and waits for that to be read.
    needs_state: bool = False
    # None unless it was called.
    milliseconds: float | None = None
    _run: Run | None = None
    _parts: Iterator[Part] = field(init=False)
    _part: Part = field(init=False)
    _subject: Subject = field(init=False)
    _started: float = field(init=False)

    def start(self) -> None:
        """Resumes the evaluation if it is the last of its calls to end, which may be before this returns."""
        evaluation, policy = self._evaluation, self.policy
        self._started = now = perf_counter()
        try:
            if policy.problem is not None:
                raise PolicyFault("load", policy.problem)
            if evaluation.event.is_output_only and not changes_output(policy):
                self._end()
                return
            if policy.name in evaluation.late:
                raise policy.past_deadline()
            deadline = evaluation.started + policy.wall_seconds
            if deadline < now + _GRACE_SECONDS:
                deadline = max(deadline, now + min(policy.wall_seconds, _GRACE_SECONDS))
            evaluation.evaluator.deadlines.start(self, deadline)
            session = evaluation.session
            self.session_id, self.runtime, self.ended = session.id, session.runtime, evaluation.ended
            session.has_runtimes = True
            self.state = evaluation.state.packed(policy.name) if evaluation.state else None
            if self._run:
                self.needs_state = False
                self._run.again()
                return
            self._parts = iter((self.piece or evaluation.subject_within(policy.limits)).parts)
            if self._start_next():
                return
        except Exception as error:
            self._fail(error)
        else:
            self._end()

    def finished(self, outcome: Done | PolicyFault) -> None:
        """Takes the outcome of a run, and starts the next."""
        try:
            is_silent = outcome is NOTHING_DONE and not self._evaluation.session.backoffs
            goes_on = self._start_next() if is_silent else self._follow(outcome)
        except Exception as error:
            self._fail(error)
        else:
            if not goes_on:
                self._end()

    def _follow(self, outcome: Done | PolicyFault) -> bool:
        if isinstance(outcome, PolicyFault):
            raise outcome
        if self.entry == "match":
            return self._start_next() if outcome.answer == NOTHING else self._call_hook()
        if outcome.state is not None and self.state is None:
            if self.piece:
                raise PolicyFault("error", "it reached for ctx.state, which its code does not name")
            self.policy.uses_state = self.needs_state = self._evaluation.lacks_state = True
            return False
        self._take(outcome)
        return self._start_next()

    def _start_next(self) -> bool:
        """False if there is nothing left to call it for."""
        evaluation, policy = self._evaluation, self.policy
        for part in self._parts:
            subject = self.piece or evaluation.subject
            assert subject
            if part not in subject.parts:
                continue  # the policy itself has just rewritten it
            self._subject, self._part = subject, part
            backoffs = evaluation.session.backoffs
            if backoffs and (backoff := backoffs.get(policy.name)) and backoff.policy is policy:
                backoff.check()
            if policy.filters and subject is not evaluation.matched and evaluation.hook.name in policy.filters:
                return self._call_filter()
            return self._call_hook()
        if self.state is not None and evaluation.state and (error := evaluation.state.error):
            # It has run without its state, as it might have had an objection that is stricter than a fault.
            self._run = None
            raise PolicyFault("crash", str(error))
        return False

    def _call_filter(self) -> bool:
        """For a pattern or a text that is too costly for the host, and for an event that has been rewritten."""
        policy, subject, part = self.policy, self._subject, self._part
        subject.packed(part, policy.limits)  # faults if the event is too large
        filters = policy.filters[self._evaluation.hook.name]
        tests = [[pattern, values_of(subject, name, [part])] for name, pattern in filters.items()]
        self.entry, self.packed = "match", Packed.of(tests)
        self._run = policy.run(self)
        return True

    def _call_hook(self) -> bool:
        evaluation, policy = self._evaluation, self.policy
        hook = evaluation.hook
        self.entry, self.name = self._function(hook)
        can_resume = hook is TURN_END and resuming.is_possible(evaluation)
        self.who = evaluation.session.who(hook, evaluation.event, policy.uses_project, can_resume)
        self.packed = self._subject.packed(self._part, policy.limits)
        self.milliseconds = 0
        self._run = policy.run(self)
        return True

    def _function(self, hook: Hook) -> tuple[str, str]:
        return "hook" if hook.returns else "observe", self.policy.hooks[hook.name]

    def caller(self) -> Caller:
        return EventCaller(self._evaluation, self)

    def _reported(self) -> Report:
        if self.report is None:
            self.report, self._evaluation.has_reports = Report(), True
        return self.report

    def _take(self, done: Done) -> None:
        """State is saved only if neither it nor the result is at fault."""
        limits, accepted = self.policy.limits, None
        if done.answer != NOTHING:
            accepted = self._accept(read_value(done.answer, "the result", limits.depth + 2))
        if done.state is not None and done.state != self.state and not self.piece:
            if len(done.state) > limits.state_kib * KIB:
                raise PolicyFault("size", "ctx.state is larger than its limit")
            state = read_value(done.state, "ctx.state", limits.depth)
            check_json(state, "ctx.state")
            if not isinstance(state, (dict, list)):
                raise PolicyFault("error", "ctx.state must be a table")
            self.state = done.state
            assert self._evaluation.state
            self._evaluation.state.save(self.policy.name, jsonio.encode(state).decode())
        if backoffs := self._evaluation.session.backoffs:
            backoffs.pop(self.policy.name, None)
        if accepted:
            self._vote(*accepted)

    def _accept(self, value: Any) -> tuple[Answer, Subject] | None:
        """Checks a result against the catalogue and the policy's permissions."""
        policy, hook, subject = self.policy, self._evaluation.hook, self._subject
        if not hook.returns or (hook.drops_other_values and jsonio.as_object(value).keys().isdisjoint(hook.returns)):
            name = f"but for {hook.returns[0]}, {hook.name}" if hook.returns else hook.name
            log = self._evaluation.evaluator.log
            log.info("[%s %s] %s takes no result; it was dropped", policy.name, self.session_id, name)
            return None
        answer = read_answer(hook, value)
        if answer.verdict == "handled":
            policy.require("emit")
        elif answer.verdict == "block" and hook.controls:
            policy.require("control")
        elif answer.transform is not None:
            policy.require("transform")
            subject = subject.rewritten(self._part, answer.transform)
        if answer.verdict == "approve" and not self._holds("approve"):
            answer.verdict, answer.option_id = "continue", None
        if answer.context is not None and not self._holds("context"):
            answer.context = None
        if answer.redact and not self._holds("redact"):
            answer.redact = []
        return answer, subject

    def _holds(self, permission: str) -> bool:
        """For the parts of an answer that can be dropped without making the verdict any laxer."""
        try:
            self.policy.require(permission)
        except PolicyFault as fault:
            self._tell_once(self._list(fault), permission)
            return False
        return True

    def _vote(self, answer: Answer, result: Subject) -> None:
        policy = self.policy
        if answer.verdict in ("block", "ask") and not answer.reason:
            answer.reason = f'policy "{policy.name}" gave no reason'
        if answer.verdict == "block" and policy.entry.settings.mode == "ask" and "ask" in self._evaluation.hook.returns:
            answer.verdict = "ask"
        if policy.audited:
            if answer.action != "continue":
                self._reported().audit.append(Audit(policy.name, answer.action, answer.reason, answer.rule))
            return
        if self._evaluation.hook is TURN_END and not resuming.grant(self._evaluation, self, answer):
            return
        vote = Vote(policy.name, answer, "explain" in policy.permissions, self._subject, self._part)
        self._reported().votes.append(vote)
        if result is not self._subject and not self.piece:
            self._evaluation.rewrite(result, policy.name)

    def expire(self) -> None:
        if self._run:
            self._run.abandon()
        self._fail(self.policy.past_deadline())

    def _fail(self, error: Exception) -> None:
        policy, hook = self.policy, self._evaluation.hook
        problem = policy.as_fault(error)
        if self._run:
            self._count(problem)
        fault = self._list(problem)
        verdict: Verdict = policy.entry.settings.on_fault or hook.on_fault
        if verdict == "ask" and policy.entry.is_mandatory:
            verdict = "block"
        if verdict == "block" and not hook.stops_on_fault:
            verdict = "continue"
        answer = Answer(verdict, fault.message[:LONGEST_REASON])
        answer.hides_output = hook is TOOL_POST and self._evaluation.event.can_redact and hides_on_fault(policy)
        if answer.hides_output and not policy.audited:
            self.show(Message(HOST, "notify", "warn", f"a tool's output was hidden: {fault.message}"))
        elif verdict == "continue":
            self._tell_once(fault, fault.kind)
        if answer.action != "continue" and policy.audited:
            self._reported().audit.append(Audit(policy.name, answer.action, fault.message))
        elif answer.action != "continue":
            self._reported().votes.append(Vote(policy.name, answer, "explain" in policy.permissions))
        self._end()

    def _count(self, fault: PolicyFault) -> None:
        policy, backoffs = self.policy, self._evaluation.session.backoffs
        backoff = backoffs.pop(policy.name, None)
        if fault.kind in COSTLY_FAULTS:
            backoff = backoffs[policy.name] = backoff if backoff and backoff.policy is policy else Backoff(policy)
            if seconds := backoff.add(fault.kind):
                message = "[%s %s] resting for %d s after %d faults in a row"
                self._evaluation.evaluator.log.warning(message, policy.name, self.session_id, seconds, backoff.faults)
            else:
                policy.recover()

    def _list(self, problem: PolicyFault) -> Fault:
        fault, evaluation = self.policy.describe(problem), self._evaluation
        if fault not in (faults := self._reported().faults):
            faults.append(fault)
            place = (HOST, evaluation.session.id, fault.kind, evaluation.hook.name, fault.message)
            evaluation.evaluator.log.warning("[%s %s] %s fault in %s: %s", *place)
        return fault

    def _tell_once(self, fault: Fault, topic: str) -> None:
        if self._evaluation.session.is_news((self.policy.name, self.policy.digest, topic)):
            self.show(Message(HOST, "notify", "warn", fault.message))

    def _end(self) -> None:
        evaluation = self._evaluation
        evaluation.evaluator.deadlines.pop(self, None)
        if self.milliseconds is not None:
            self.milliseconds = (perf_counter() - self._started) * 1e6 // 1 / 1000
        if not self.needs_state:
            # Each refers to this, and a cycle would hold a large event until a rare collection.
            self._run = None
            del self._evaluation
        evaluation.calls_running -= 1
        if not evaluation.calls_running:
            evaluation.resume()

    def show(self, message: Message) -> None:
        self._reported().messages.append(message)

    def raw(self) -> Any:
        event = self._evaluation.event
        raw = event.event if event.raw is None else event.raw
        if jsonio.deeper_than([raw], self.policy.limits.depth + 4):
            raise PolicyFault("size", "the agent's payload is nested deeper than the limit")
        return credentials.mask(event.hook, raw)[0] if isinstance(raw, dict) else raw
