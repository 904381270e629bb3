"""One call into a worker, from its frame to its last reply."""

import asyncio
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from sandhost.config.schema import MIB, Limits
from sandhost.errors import PolicyFault
from sandhost.jail.frames import Ask, Done, Failed, Tell
from sandhost.jail.worker import Worker
from sandhost.policies.call import Call
from sandhost.policies.effects import Effects
from sandhost.policies.policy import LoadedPolicy
from sandhost.util.text import byte_size

_numbers = itertools.count(1)


def fault_of(failed: Failed, limits: Limits) -> PolicyFault:
    if failed.kind == "memory":
        limit = byte_size(int(limits.memory_mib * MIB))
        return PolicyFault("memory", f"used more than its {limit} of memory", failed.line)
    return PolicyFault(failed.kind, failed.message[:2000], failed.line and max(0, min(failed.line, 1 << 31)))


@dataclass(slots=True, eq=False)
class WorkerRun:
    """A `Run` to its caller, and a `Request` to the worker. It makes a task only if the script calls the host."""

    _policy: LoadedPolicy
    _call: Call
    # Finds it a worker.
    _send: Callable[["WorkerRun"], None]
    is_over: bool = False
    _effects: Effects | None = None
    _worker: Worker | None = None
    _asking: asyncio.Task[None] | None = None
    cpu_seconds: float = field(init=False)
    event_size: int = field(init=False)
    size: int = field(init=False)
    _number: int = field(init=False)

    def send_to(self, worker: Worker) -> None:
        call, limits = self._call, self._policy.limits
        self._worker = worker
        self._number = number = next(_numbers)
        self.event_size = size = call.packed.size
        # Unpacking a large state is part of the call.
        self.cpu_seconds = seconds = limits.cpu_seconds(size + len(call.state) if call.state else size)
        if call.entry in ("match", "split"):
            worker.request(self, (call.entry, seconds), call.packed.data)
            return
        has_ended, room = call.ended is not None and call.ended.is_set(), limits.answer_bytes(size)
        frame = (
            "call",
            number,
            call.runtime,
            seconds,
            call.entry,
            call.name,
            call.who,
            call.state,
            has_ended,
            room,
            size,
        )
        worker.request(self, frame, call.packed.data)

    def hear(self, tell: Tell) -> None:
        if not self.is_over:
            self._effects = self._effects or Effects(self._policy, self._call)
            self._effects.hear(tell)

    def replied(self, reply: Done | Failed | Ask) -> None:
        if self.is_over:
            return
        if self._effects and self._effects.fault:
            self._drop()
            self.end(self._effects.fault)
        elif isinstance(reply, Done):
            self.is_over = True
            self._call.finished(reply)
        elif isinstance(reply, Failed):
            self.end(fault_of(reply, self._policy.limits))
        else:
            self._asking = asyncio.create_task(self._answer(reply))

    async def _answer(self, ask: Ask) -> None:
        effects = self._effects = self._effects or Effects(self._policy, self._call)
        try:
            answer = await effects.reply(ask)
        except Exception as error:
            self._drop()
            self.end(self._policy.as_fault(error))
        else:
            assert self._worker
            self._worker.request(self, ("resume", self._number), answer)

    def lost(self, fault: PolicyFault | None) -> None:
        """With no fault, the worker died of another call's."""
        if fault:
            self.end(fault)
        elif not self.is_over:
            self.again()

    def again(self) -> None:
        self.is_over = False
        if self._effects:
            self._effects.rewind()
        self._send(self)

    def end(self, fault: PolicyFault) -> None:
        if not self.is_over:
            self.is_over = True
            self._call.finished(fault)

    def abandon(self) -> None:
        if self.is_over:
            return
        self.is_over = True
        if self._asking:
            self._asking.cancel()
            self._asking = None  # its error will refer back to this
        if self._worker and self._worker.is_running(self):
            self._worker.stop("deadline", "the call was abandoned")
        self._drop()

    def _drop(self) -> None:
        if self._worker:
            self._worker.post(("drop", self._number))
