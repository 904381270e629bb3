"""One policy's part in one event: its place in line, its deadline, its state and its faults."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from sandhost import jsonio
from sandhost.catalogue import Hook
from sandhost.concurrency.deadlines import Deadlines
from sandhost.concurrency.line import NO_WAIT
from sandhost.config.schema import KIB
from sandhost.decisions import Message
from sandhost.engine.backoff import COSTLY_FAULTS, Backoff
from sandhost.engine.effects import Effects
from sandhost.engine.policy import NO_STATE, Call, Policy
from sandhost.engine.sessions import Session
from sandhost.errors import PolicyFault, StoreError
from sandhost.events import Event
from sandhost.jail.frames import read_value
from sandhost.views import credentials
from sandhost.views.packing import Packed
from sandhost.worker.wire import NOTHING

# What a policy still gets when those before it have used up the event's time, so that they cannot silence it.
_GRACE_SECONDS = 1.0

_Result = TypeVar("_Result")


class Seat:
    """Taken when the event arrives, so that a policy sees a session's events in order. It must be left."""

    _deadline = 0.0
    _left = False
    # Why the policy ran without its state.
    lost_state: PolicyFault | None = None

    def __init__(
        self,
        policy: Policy,
        session: Session,
        hook: Hook | None,
        event: Event,
        deadlines: Deadlines,
        stopped: asyncio.Future[None],
    ) -> None:
        self._hook = hook
        self.policy = policy
        self.messages: list[Message] = []
        self._session = session
        self._event = event
        self._ended = session.ended
        # A hook on the closing itself gets to finish its requests.
        self._abort = stopped if event.hook == "session:close" else session.ended
        self._lane = lane = session.lane(policy.name)
        self._ticket = lane.join()
        self._deadlines = deadlines
        self._arrived = deadlines.loop.time()
        policy.hold()

    def leave(self) -> None:
        if not self._left:
            self._left = True
            self._lane.leave(self._ticket)
            self.policy.release()

    async def call(
        self, entry: str, name: str, event: Packed, accept: Callable[..., _Result], *arguments: object
    ) -> _Result:
        """Runs the script, and gives `accept` the `arguments` and its result. State is saved only if neither faults."""
        policy, session, deadlines = self.policy, self._session, self._deadlines
        limits = policy.limits
        if not self._deadline:
            wall = limits.wall_ms / 1000
            self._deadline = max(self._arrived + wall, deadlines.loop.time() + min(wall, _GRACE_SECONDS))
        effects = Effects(policy, session.id, self.messages, self._abort, self._raw)
        try:
            deadlines.start(self, self._deadline)
            try:
                if self._ticket is not NO_WAIT:
                    await self._ticket
                if (backoff := self._lane.backoff) and backoff.policy is policy:
                    backoff.check()
                who, state = session.who(self._hook, self._event), self._state()
                done = await policy.call(Call(effects, entry, name, session.runtime, who, event, state, self._ended))
            finally:
                if deadlines.stop(self):
                    raise policy.past_deadline() from None
            value = None if done.answer == NOTHING else read_value(done.answer, "the result", limits.depth + 2)
            result = accept(*arguments, value)
            if done.state is not None and not self.lost_state:
                self._lane.save(done.state, limits.depth, limits.state_kib * KIB)
        except PolicyFault as fault:
            self._count(fault)
            raise
        except StoreError as error:
            raise PolicyFault("crash", str(error)) from None
        finally:
            effects.closed = True
        self._lane.backoff = None
        return result

    def _state(self) -> bytes:
        try:
            return self._lane.state()
        except StoreError as error:
            # The policy still runs, as it may have an objection that is stricter than a fault.
            if self.policy.may_use_state:
                self.lost_state = PolicyFault("crash", str(error))
            return NO_STATE

    def _count(self, fault: PolicyFault) -> None:
        lane, policy = self._lane, self.policy
        if not lane.backoff or lane.backoff.policy is not policy:
            lane.backoff = Backoff(policy)
        if lane.backoff.is_resting:
            return
        if fault.kind not in COSTLY_FAULTS:
            lane.backoff = None
            return
        lane.backoff.add(fault.kind, f"{policy.name} {self._session.id}")
        if not lane.backoff.is_resting:
            policy.recover()

    def _raw(self) -> Any:
        raw = self._event.event if self._event.raw is None else self._event.raw
        if jsonio.deeper_than([raw], self.policy.limits.depth + 4):
            raise PolicyFault("size", "the agent's payload is nested deeper than the limit")
        return credentials.mask(self._event.hook, raw)[0] if isinstance(raw, dict) else raw
