"""Puts one event to the policies that hook it."""

import asyncio
import contextlib
import time
from functools import partial
from typing import Any

from sandhost.catalogue import Hook
from sandhost.config.schema import Limits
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
from sandhost.views.subject import Part, Subject, check_depth
from sandhost.views.tool import Tool


class _Share:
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
        self._shares = [_Share(slot, seat) for slot, seat in seats]
        self._checked_depth = 1 << 30
        self.subject: Subject | None = None
        self._original: Subject | None = None
        self._rewriter: str | None = None
        # By policy: how long it took to answer.
        self.milliseconds: dict[str, float] = {}

    async def run(self) -> Decision:
        others = []
        for share in self._shares:
            if "transform" in self._hook.returns and "transform" in share.slot.permissions:
                await self._consult(share)
            else:
                others.append(share)
        if len(others) == 1:
            await self._consult(others[0])
        elif others:
            await asyncio.gather(*map(self._consult, others))
        return self._decide()

    def _decide(self) -> Decision:
        shares = self._shares
        votes = [vote for share in shares for vote in share.votes]
        if self.subject and (missing := self.subject.missing) and not all(share.slot.audited for share in shares):
            votes.append(unreadable_call(missing))
        decision = (
            merge(self._hook, self._event, votes, self.subject, self._rewriter) if votes else Decision("continue")
        )
        for share in shares:
            decision.faults += share.faults
            decision.audit += share.audit
            decision.messages += (share.seat.messages if share.seat else []) + share.notices
        return decision

    async def _consult(self, share: _Share) -> None:
        slot, seat, hook = share.slot, share.seat, self._hook
        if seat is None:
            self._fault(share, PolicyFault("load", slot.problem or ""))
            return
        entry = "hook" if hook.returns else "observe"
        started = time.perf_counter()
        try:
            for command in self._subject_within(slot.limits).parts:
                subject = self._subject_within(slot.limits)
                if command not in subject.parts:
                    continue  # the policy itself has just rewritten it
                accept = partial(self._accept, share, subject, command)
                if accepted := await seat.call(
                    entry, slot.hooks[hook.name], subject.packed(command, slot.limits), accept
                ):
                    self._apply(share, subject, command, *accepted)
        except PolicyFault as fault:
            self._fault(share, fault)
        except Exception as error:
            # A bug in the host must not let the call through either.
            log.exception("[%s] internal error", slot.name)
            self._fault(share, PolicyFault("crash", f"internal error in sandhost: {error!r}"))
        finally:
            seat.leave()
            self.milliseconds[slot.name] = round(1000 * (time.perf_counter() - started), 3)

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
                share.audit.append(Audit(slot.name, answer.action, answer.reason))
            return
        share.votes.append(Vote(slot.name, answer, "explain" in slot.permissions, judged, command))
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
            share.audit.append(Audit(slot.name, verdict, fault.message))
        else:
            answer = Answer(verdict, fault.message[:LONGEST_REASON])
            share.votes.append(Vote(slot.name, answer, "explain" in slot.permissions))

    def _list(self, share: _Share, problem: PolicyFault) -> Fault:
        fault = share.slot.describe(problem)
        if fault not in share.faults:
            share.faults.append(fault)
            log.warning(
                "[%s %s] %s fault in %s: %s", HOST, self._session.id, fault.kind, self._hook.name, fault.message
            )
        return fault

    def _tell_once(self, share: _Share, fault: Fault, topic: str) -> None:
        if self._session.is_news((share.slot.name, share.slot.digest, topic)):
            share.notices.append(Message(HOST, "notify", "warn", fault.message))
