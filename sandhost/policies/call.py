"""One run of one of a policy's functions, as the policy sees it. The engine's side is `engine/policy_call.py`."""

import asyncio
from dataclasses import dataclass
from typing import Any, Protocol

import cbor2

from sandhost.broker.caller import Caller
from sandhost.errors import PolicyFault
from sandhost.jail.frames import Done
from sandhost.model.decisions import Message
from sandhost.model.events import Can
from sandhost.views.packing import Packed
from sandhost.worker.wire import SETUP_RUNTIME

NO_STATE = cbor2.dumps({})
_OUTSIDE_A_SESSION = cbor2.dumps({"project": {}, "can": Can()._asdict()})
NO_EVENT = Packed.of({})


@dataclass(slots=True, eq=False, kw_only=True)
class Call:
    """These defaults are those of a call outside any session, such as `setup`."""

    # One of the worker's entries: "hook", "observe", "command", "setup", "describe", "data".
    # Or else "match" for a filter, or "split" to take a line apart.
    entry: str = ""
    name: str = ""
    session_id: str | None = None
    runtime: int = SETUP_RUNTIME
    # The plain members of `ctx`, the event and `ctx.state`, packed. The state is None if it has not been read.
    who: bytes = _OUTSIDE_A_SESSION
    packed: Packed = NO_EVENT
    state: bytes | None = NO_STATE
    # Behind `ctx.signal.aborted`.
    ended: asyncio.Event | None = None

    def caller(self) -> Caller:
        return Caller()

    def raw(self) -> Any:
        return {}

    def show(self, message: Message) -> None:
        """Only a call in a session has anyone to show it to."""

    def finished(self, outcome: Done | PolicyFault) -> None:
        """Called once for each start, and never before the start has returned."""
        raise NotImplementedError


class Run(Protocol):
    """A call under way."""

    def abandon(self) -> None:
        """Ends it. Its `finished` is not called."""

    def again(self) -> None:
        """Runs a finished call once more. What it did the first time is not repeated."""


class AwaitedCall(Call):
    def __init__(self, entry: str, packed: Packed = NO_EVENT) -> None:
        super().__init__(entry=entry, packed=packed)
        self.outcome: asyncio.Future[Done | PolicyFault] = asyncio.get_running_loop().create_future()

    def finished(self, outcome: Done | PolicyFault) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    async def result(self, run: Run) -> Done:
        """Raises `PolicyFault`."""
        try:
            outcome = await self.outcome
        except BaseException:
            run.abandon()
            raise
        if isinstance(outcome, PolicyFault):
            raise outcome
        return outcome
