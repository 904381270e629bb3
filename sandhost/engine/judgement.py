"""Puts one event to the policies that hook it."""

import asyncio
from functools import partial
from typing import Any

from sandhost.catalogue import Hook
from sandhost.decisions import HOST, Audit, Decision, Fault, Message, Verdict
from sandhost.engine.answers import LONGEST_REASON, Answer, read_answer
from sandhost.engine.merge import Vote, merge, unreadable_call
from sandhost.engine.policy import Slot
from sandhost.engine.seat import Seat
from sandhost.engine.sessions import Session
from sandhost.errors import PolicyFault
from sandhost.events import Event
from sandhost.jsonio import Json
from sandhost.logs import log
from sandhost.views.subject import Subject, check_depth


class _Part:
    """What one policy contributes."""

    __slots__ = ("audit", "faults", "notices", "seat", "slot", "votes")

    def __init__(self, slot: Slot, seat: Seat | None) -> None:
        self.slot = slot
        self.seat = seat
        self.votes: list[Vote] = []
        self.faults: list[Fault] = []
        self.audit: list[Audit] = []
        self.notices: list[Message] = []


class Judgement:
    def __init__(
        self, hook: Hook, event: Event, session: Session, earlier: Json, seats: list[tuple[Slot, Seat | None]]
    ) -> None:
        """`seats` has the policies that hold `transform` first. A policy that did not load has no seat."""
        self._hook = hook
        self._event = event
        self._session = session
        self._earlier = earlier
        self._parts = [_Part(slot, seat) for slot, seat in seats]
        self._checked_depth = 1 << 30
        self.subject: Subject | None = None
        self._rewriter: str | None = None

    async def run(self) -> Decision:
        others = []
        for part in self._parts:
            if "transform" in self._hook.returns and "transform" in part.slot.permissions:
                await self._consult(part)
            else:
                others.append(part)
        if len(others) == 1:
            await self._consult(others[0])
        elif others:
            await asyncio.gather(*map(self._consult, others))
        return self._decide()

    def _decide(self) -> Decision:
        parts = self._parts
        votes = [vote for part in parts for vote in part.votes]
        if self.subject and (missing := self.subject.missing) and not all(part.slot.audited for part in parts):
            votes.append(unreadable_call(missing))
        decision = (
            merge(self._hook, self._event, votes, self.subject, self._rewriter) if votes else Decision("continue")
        )
        for part in parts:
            decision.faults += part.faults
            decision.audit += part.audit
            decision.messages += (part.seat.messages if part.seat else []) + part.notices
        return decision

    async def _consult(self, part: _Part) -> None:
        slot, seat, hook = part.slot, part.seat, self._hook
        if seat is None:
            self._fault(part, PolicyFault("load", slot.problem or ""))
            return
        entry = "hook" if hook.returns else "observe"
        try:
            index = 0
            while index < (subject := self._subject_for(slot)).parts:
                event = subject.packed(index, slot.limits)
                accept = partial(self._accept, part, subject, index)
                if accepted := await seat.call(entry, slot.hooks[hook.name], event, accept):
                    self._apply(part, subject, index, *accepted)
                index += 1
        except PolicyFault as fault:
            self._fault(part, fault)
        except Exception as error:
            # A bug in the host must not let the call through either.
            log.exception("[%s] internal error", slot.name)
            self._fault(part, PolicyFault("crash", f"internal error in sandhost: {error!r}"))
        finally:
            seat.leave()

    def _subject_for(self, slot: Slot) -> Subject:
        if slot.limits.depth < self._checked_depth:
            check_depth(self._event, slot.limits)
            self._checked_depth = slot.limits.depth
        if self.subject is None:
            self.subject = Subject.of(self._hook, self._event, self._earlier)
        return self.subject

    def _accept(self, part: _Part, subject: Subject, index: int, value: Any) -> tuple[Answer, Subject] | None:
        """Checks a result against the catalogue and the policy's permissions."""
        if value is None:
            return None
        slot, hook = part.slot, self._hook
        if not hook.returns:
            log.info("[%s %s] %s takes no result; it was dropped", slot.name, self._session.id, hook.name)
            return None
        answer = read_answer(hook, value)
        if answer.verdict == "handled":
            slot.require("emit")
        elif answer.verdict == "block" and hook.controls:
            slot.require("control")
        elif answer.transform is not None:
            slot.require("transform")
            subject = subject.rewritten(index, answer.transform)
        if answer.verdict == "approve" and not self._holds(part, "approve"):
            answer.verdict, answer.option_id = "continue", None
        if answer.context is not None and not self._holds(part, "context"):
            answer.context = None
        return answer, subject

    def _holds(self, part: _Part, permission: str) -> bool:
        """For the parts of an answer that can be dropped without making the verdict any laxer."""
        try:
            part.slot.require(permission)
        except PolicyFault as fault:
            self._tell_once(part, self._list(part, fault), permission)
            return False
        return True

    def _apply(self, part: _Part, judged: Subject, index: int, answer: Answer, result: Subject) -> None:
        slot = part.slot
        if answer.verdict in ("block", "ask") and not answer.reason:
            answer.reason = f'policy "{slot.name}" gave no reason'
        if slot.audited:
            if answer.action != "continue":
                part.audit.append(Audit(slot.name, answer.action, answer.reason))
            return
        part.votes.append(Vote(slot.name, answer, "explain" in slot.permissions, judged, index))
        if result is not judged:
            self.subject, self._rewriter = result, slot.name

    def _fault(self, part: _Part, problem: PolicyFault) -> None:
        slot, hook = part.slot, self._hook
        fault = self._list(part, problem)
        verdict: Verdict = slot.entry.settings.on_fault or hook.on_fault
        if verdict == "block" and not (hook.update or "block" in hook.returns):
            verdict = "continue"
        if verdict == "continue":
            self._tell_once(part, fault, fault.kind)
        elif slot.audited:
            part.audit.append(Audit(slot.name, verdict, fault.message))
        else:
            answer = Answer(verdict, fault.message[:LONGEST_REASON])
            part.votes.append(Vote(slot.name, answer, "explain" in slot.permissions))

    def _list(self, part: _Part, problem: PolicyFault) -> Fault:
        fault = part.slot.describe(problem)
        if fault not in part.faults:
            part.faults.append(fault)
            log.warning(
                "[%s %s] %s fault in %s: %s", HOST, self._session.id, fault.kind, self._hook.name, fault.message
            )
        return fault

    def _tell_once(self, part: _Part, fault: Fault, topic: str) -> None:
        if self._session.is_news((part.slot.name, part.slot.digest, topic)):
            part.notices.append(Message(HOST, "notify", "warn", fault.message))
