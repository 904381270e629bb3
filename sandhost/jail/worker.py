"""The host's handle on one worker."""

import asyncio
import signal
import time
from collections import deque
from collections.abc import Callable
from typing import Any, cast

import cbor2
import msgspec

from sandhost.concurrency.outbox import Outbox
from sandhost.config.schema import KIB, MIB, Limits
from sandhost.errors import FaultKind, PolicyFault
from sandhost.jail.frames import Ask, BadFrame, Done, Failed, Tell, read_frame
from sandhost.jail.share import Share
from sandhost.worker import wire

_NOTHING_DONE = Done(wire.NOTHING, None)


class Bystander(Exception):
    """The worker died of another call's fault, so this call may be run again."""


class Turn(msgspec.Struct, eq=False):
    """A frame that the worker has yet to answer."""

    reply: asyncio.Future[Done | Failed | Ask]
    hear: Callable[[Tell], None] | None
    cpu_seconds: float
    event_size: int
    size: int
    # With the unpacking and packing around the script.
    most_cpu_seconds: float


class Worker(asyncio.Protocol):
    """A worker answers its turns in order, so whatever it sends belongs to the oldest one. It never says who it is."""

    def __init__(self, limits: Limits, kill: Callable[[], None], share: Share | None = None) -> None:
        self.limits = limits
        self.share = share
        self.turns: deque[Turn] = deque()
        self.alive = True
        self.last_used = time.monotonic()
        # For the watchdog, which resets them: the CPU time and the memory that recent frames may fairly take.
        self.cpu_credit = 0.0
        self.largest_frame = 0
        self._kill = kill
        self._loop = asyncio.get_running_loop()
        self._outbox: Outbox | None = None
        self._buffer = bytearray()
        self._exit_code: int | None = None
        # What the calls that were waiting for the host meet when they come back.
        self._loss: Callable[[], Exception] = Bystander

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._outbox = Outbox(cast(asyncio.Transport, transport))
        if not self.alive:
            self._outbox.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        # The fork server's report of the exit says why. The kill is for a worker that only closed its socket.
        self._outbox = None
        if self._exit_code is not None:
            self.exited(self._exit_code)
        elif self.alive:
            self._kill()

    def post(self, frame: tuple[Any, ...], value: bytes = b"") -> int:
        """Sends a frame that has no answer. Returns its size."""
        body = cbor2.dumps(frame)
        head = wire.LENGTHS.pack(len(body), len(value)) + body
        if self._outbox and self.turns and len(value) < wire.SMALL_BYTES:
            self._outbox.write(head + value)  # the worker is busy anyway
        elif self._outbox:
            self._outbox.write_now(head, value)
        self.cpu_credit += 0.01
        return len(body) + len(value)

    def request(
        self,
        frame: tuple[Any, ...],
        value: bytes,
        cpu_seconds: float,
        event_size: int,
        hear: Callable[[Tell], None] | None = None,
    ) -> asyncio.Future[Done | Failed | Ask]:
        if not self.alive:
            raise self._loss()
        size, reply = self.post(frame, value), self._loop.create_future()
        if event_size > size:
            size = event_size
        most_cpu_seconds = cpu_seconds + 5 * wire.unpacking_seconds(size)
        self.turns.append(Turn(reply, hear, cpu_seconds, event_size, size, most_cpu_seconds))
        self.cpu_credit += most_cpu_seconds
        if size > self.largest_frame:
            self.largest_frame = size
        self.last_used = time.monotonic()
        return reply

    def data_received(self, data: bytes) -> None:
        buffer, turns = self._buffer, self.turns
        buffer += data
        try:
            while self.alive and len(buffer) >= wire.LENGTH.size:
                if not turns:
                    raise BadFrame("nothing was asked")
                frame = self._take_frame()
                if frame is None:
                    return
                if not isinstance(frame, Tell):
                    if not (reply := turns.popleft().reply).done():
                        reply.set_result(frame)
                elif hear := turns[0].hear:
                    hear(frame)
                else:
                    raise BadFrame("no script is running")
        except BadFrame as error:
            self.stop("crash", f"the worker sent a bad frame ({error})")

    def _take_frame(self) -> Done | Failed | Ask | Tell | None:
        buffer = self._buffer
        if buffer.startswith(wire.NOTHING_DONE_BYTES):
            del buffer[: len(wire.NOTHING_DONE_BYTES)]
            return _NOTHING_DONE
        (size,) = wire.LENGTH.unpack_from(buffer)
        if size > self.limits.answer_bytes(self.turns[0].event_size) + (self.limits.state_kib + 16) * KIB:
            raise BadFrame(f"{size} bytes is too large")
        end = wire.LENGTH.size + size
        if len(buffer) < end:
            return None
        frame = read_frame(bytes(buffer[wire.LENGTH.size : end]))
        del buffer[:end]
        return frame

    def is_running(self, reply: asyncio.Future[Any]) -> bool:
        return bool(self.turns) and self.turns[0].reply is reply

    def stop(self, kind: FaultKind, message: str) -> None:
        """Ends the worker. The running call gets the fault; with none running, every call in progress does."""
        if not self.alive:
            return
        self.alive = False
        self._kill()
        if self._outbox:
            self._outbox.transport.abort()
        if not self.turns:
            self._loss = lambda: PolicyFault(kind, message)
        for index, turn in enumerate(self.turns):
            if not turn.reply.done():
                turn.reply.set_exception(Bystander() if index else PolicyFault(kind, message))
        self.turns.clear()

    def out_of_cpu(self) -> None:
        if self.turns:
            if self.share:
                # The watchdog does not see the end of a worker's life.
                self.share.charge(self.turns[0].cpu_seconds / 2)
            self.stop("cpu", f"used more than its {self.turns[0].cpu_seconds * 1000:.0f} ms of CPU time")
        else:
            self.stop("cpu", "the worker used CPU time between calls")

    def out_of_memory(self) -> None:
        self.stop("memory", f"the worker used more than its {self.limits.worker_memory_mib:g} MiB of memory")

    def exited(self, code: int) -> None:
        self._exit_code = code
        if self._outbox:
            return  # its last frames may still be in the socket, whose end calls this again
        if code == -signal.SIGPROF:
            self.out_of_cpu()
        elif code in (wire.EXIT_OUT_OF_MEMORY, -signal.SIGSYS):
            self.stop("memory", "used more memory than its limit allows")
        elif code == wire.EXIT_CANNOT_FORK:
            self.stop("crash", "the system refused to start a worker process")
        else:
            self.stop("crash", f"the worker died ({signal.strsignal(-code) if code < 0 else f'exit code {code}'})")


def memory_bound(limits: Limits, frame_size: int) -> int:
    """What a worker may take while it handles a frame: an event is copied several times on its way in and out."""
    return int(limits.worker_memory_mib * MIB) + 12 * frame_size
