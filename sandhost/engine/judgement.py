"""Puts one event to the policies that hook it."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from typing import Any

import msgspec

from sandhost.catalogue import Hook
from sandhost.concurrency.deadlines import Deadlines
from sandhost.config.schema import Limits
from sandhost.decisions import HOST, Audit, Decision, Fault, Message, Verdict
from sandhost.engine.answers import LONGEST_REASON, Answer, read_answer
from sandhost.engine.merge import Vote, merge, unreadable_call
from sandhost.engine.policy import Policy, Slot
from sandhost.engine.records import milliseconds_since
from sandhost.engine.seat import Seat
from sandhost.engine.sessions import Session
from sandhost.errors import PolicyFault
from sandhost.events import Event
from sandhost.jsonio import Json
from sandhost.logs import log
from sandhost.views.subject import Part, Subject, check_depth
from sandhost.views.tool import Tool


class _Share(msgspec.Struct):
    """What one policy contributes."""

    slot: Slot
    # None for a policy that did not load.
    seat: Seat | None
    votes: tuple[Vote, ...] = ()
    faults: tuple[Fault, ...] = ()
    audit: tuple[Audit, ...] = ()
    notices: tuple[Message, ...] = ()


class Judgement:
    subject: Subject | None = None
    _original: Subject | None = None
    _rewriter: str | None = None
    _checked_depth = 1 << 30

    def __init__(self, hook: Hook, event: Event, session: Session, earlier: Json) -> None:
        self._hook = hook
        self._event = event
        self._session = session
        self._earlier = earlier
        # By policy: how long it took to answer.
        self.milliseconds: dict[str, float] = {}

    async def run(self, slots: Sequence[Slot], deadlines: Deadlines, stopped: asyncio.Future[None]) -> Decision:
        """`slots` has the policies that hold `transform` first."""
        shares, others = [], []
        hook, event, session = self._hook, self._event, self._session
        for slot in slots:
            seat = Seat(slot, session, hook, event, deadlines, stopped) if isinstance(slot, Policy) else None
            shares.append(_Share(slot, seat))
        try:
            for share in shares:
                if "transform" in share.slot.permissions.held and "transform" in self._hook.returns:
                    await self._consult(share)
                else:
                    others.append(share)
            if len(others) == 1:
                await self._consult(others[0])
            elif others:
                await asyncio.gather(*map(self._consult, others))
        except BaseException:
            for share in shares:
                if share.seat:
                    share.seat.leave()
            raise
        return self._decide(shares)

    def _decide(self, shares: list[_Share]) -> Decision:
        votes: list[Vote] = []
        for share in shares:
            votes += share.votes
        if self.subject and (missing := self.subject.missing) and not all(share.slot.audited for share in shares):
            votes.append(unreadable_call(missing))
        decision = (
            merge(self._hook, self._event, votes, self.subject, self._rewriter) if votes else Decision("continue")
        )
        for share in shares:
            if share.seat:
                decision.messages += share.seat.messages
            decision.messages += share.notices
            decision.faults += share.faults
            decision.audit += share.audit
        return decision

    async def _consult(self, share: _Share) -> None:
        slot, seat, hook = share.slot, share.seat, self._hook
        if seat is None:
            self._fault(share, PolicyFault("load", slot.problem or ""))
            return
        entry, name = "hook" if hook.returns else "observe", slot.hooks[hook.name]
        started = time.perf_counter()
        try:
            subject = self._subject_within(slot.limits)
            for command in subject.parts:
                if command not in subject.parts:
                    continue  # the policy itself has just rewritten it
                packed = subject.packed(command, slot.limits)
                if accepted := await seat.call(entry, name, packed, self._accept, share, subject, command):
                    self._apply(share, subject, command, *accepted)
                    subject = self._subject_within(slot.limits)
            if seat.lost_state:
                raise seat.lost_state
        except PolicyFault as fault:
            # Its frames hold the event and the fault itself, a cycle that only a rare collection would free.
            self._fault(share, fault.with_traceback(None))
        except Exception as error:
            # A bug in the host must not let the call through either.
            log.exception("[%s] internal error", slot.name)
            self._fault(share, PolicyFault("crash", f"internal error in sandhost: {error!r}"))
        finally:
            seat.leave()
            self.milliseconds[slot.name] = milliseconds_since(started)

    def _subject_within(self, limits: Limits) -> Subject:
        if limits.depth < self._checked_depth:
            check_depth(self._event, limits)
            self._checked_depth = limits.depth
        if self.subject is None:
            self.subject = self._original = Subject.of(self._hook, self._event, self._earlier)
        return self.subject

    def tool(self) -> Tool | None:
        """The tool call as it came, even if no policy looked at it."""
        if self._original is None and self._hook.view == "tool":
            with contextlib.suppress(PolicyFault):
                self._subject_within(Limits())
        return self._original.tool if self._original else None

    def _accept(self, share: _Share, subject: Subject, command: Part, value: Any) -> tuple[Answer, Subject] | None:
        """Checks a result against the catalogue and the policy's permissions."""
        if value is None:
            return None
        slot, hook = share.slot, self._hook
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
            subject = subject.rewritten(command, answer.transform)
        if answer.verdict == "approve" and not self._holds(share, "approve"):
            answer.verdict, answer.option_id = "continue", None
        if answer.context is not None and not self._holds(share, "context"):
            answer.context = None
        return answer, subject

    def _holds(self, share: _Share, permission: str) -> bool:
        """For the parts of an answer that can be dropped without making the verdict any laxer."""
        try:
            share.slot.require(permission)
        except PolicyFault as fault:
            self._tell_once(share, self._list(share, fault), permission)
            return False
        return True

    def _apply(self, share: _Share, judged: Subject, command: Part, answer: Answer, result: Subject) -> None:
        slot = share.slot
        if answer.verdict in ("block", "ask") and not answer.reason:
            answer.reason = f'policy "{slot.name}" gave no reason'
        if slot.audited:
            if answer.action != "continue":
                share.audit += (Audit(slot.name, answer.action, answer.reason),)
            return
        share.votes += (Vote(slot.name, answer, "explain" in slot.permissions, judged, command),)
        if result is not judged:
            self.subject, self._rewriter = result, slot.name

    def _fault(self, share: _Share, problem: PolicyFault) -> None:
        slot, hook = share.slot, self._hook
        fault = self._list(share, problem)
        verdict: Verdict = slot.entry.settings.on_fault or hook.on_fault
        if verdict == "block" and not (hook.update or "block" in hook.returns):
            verdict = "continue"
        if verdict == "continue":
            self._tell_once(share, fault, fault.kind)
        elif slot.audited:
            share.audit += (Audit(slot.name, verdict, fault.message),)
        else:
            answer = Answer(verdict, fault.message[:LONGEST_REASON])
            share.votes += (Vote(slot.name, answer, "explain" in slot.permissions),)

    def _list(self, share: _Share, problem: PolicyFault) -> Fault:
        fault = share.slot.describe(problem)
        if fault not in share.faults:
            share.faults += (fault,)
            log.warning(
                "[%s %s] %s fault in %s: %s", HOST, self._session.id, fault.kind, self._hook.name, fault.message
            )
        return fault

    def _tell_once(self, share: _Share, fault: Fault, topic: str) -> None:
        if self._session.is_news((share.slot.name, share.slot.digest, topic)):
            share.notices += (Message(HOST, "notify", "warn", fault.message),)
