"""The host's handle on one worker."""

import asyncio
import signal
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol, cast

import cbor2

from sandhost.concurrency.outbox import Outbox
from sandhost.concurrency.polling import Poller
from sandhost.config.schema import KIB, MIB, Limits
from sandhost.errors import FaultKind, PolicyFault
from sandhost.jail.cpu_usage import CpuUsage
from sandhost.jail.frames import NOTHING_DONE, Ask, BadFrame, Done, Failed, Tell, read_frame
from sandhost.worker import wire

_NOTHING_BYTES = len(wire.NOTHING_DONE_BYTES)


class Request(Protocol):
    """A frame that the worker has yet to answer."""

    cpu_seconds: float
    event_size: int
    # Set by the worker's handle.
    size: int

    def hear(self, tell: Tell) -> None: ...

    def replied(self, reply: Done | Failed | Ask) -> None: ...

    def lost(self, fault: PolicyFault | None) -> None:
        """With no fault, the worker died of another request's, and this one may be made again."""


class _AwaitedRequest:
    """For a frame that runs no script."""

    event_size = size = 0

    def __init__(self, cpu_seconds: float) -> None:
        self.cpu_seconds = cpu_seconds
        self.reply: asyncio.Future[Done | Failed | Ask] = asyncio.get_running_loop().create_future()

    def hear(self, tell: Tell) -> None:
        raise BadFrame("no script is running")

    def replied(self, reply: Done | Failed | Ask) -> None:
        if not self.reply.done():
            self.reply.set_result(reply)

    def lost(self, fault: PolicyFault | None) -> None:
        if not self.reply.done():
            self.reply.set_exception(fault or PolicyFault("crash", "the worker died"))


def most_cpu_seconds(request: Request) -> float:
    """With the unpacking and packing around the script."""
    return request.cpu_seconds + 5 * wire.unpacking_seconds(request.size)


class Worker(asyncio.Protocol):
    """A worker answers in order, so whatever it sends belongs to the oldest request. It never says who it is."""

    def __init__(
        self, limits: Limits, kill: Callable[[], None], cpu_usage: CpuUsage | None = None, poller: Poller | None = None
    ) -> None:
        self.limits = limits
        self.cpu_usage = cpu_usage
        self.requests: deque[Request] = deque()
        self.alive = True
        self.last_used = time.monotonic()
        # For the watchdog, which resets them: the CPU time and the memory that recent frames may fairly take.
        self.cpu_credit = 0.0
        self.largest_frame = 0
        self._kill = kill
        self._poller = poller
        self._loop = asyncio.get_running_loop()
        self._outbox: Outbox | None = None
        self._buffer = bytearray()
        self._exit_code: int | None = None
        # What the calls that were waiting for the host meet when they come back.
        self._loss: tuple[FaultKind, str] | None = None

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
        if self._outbox and self.requests and len(value) < wire.SMALL_BYTES:
            self._outbox.write(head + value)  # the worker is busy anyway
        elif self._outbox:
            self._outbox.write_now(head, value)
        self.cpu_credit += 0.01
        return len(body) + len(value)

    def request(self, request: Request, frame: tuple[Any, ...], value: bytes) -> None:
        """The request is told the outcome later, never before this returns."""
        if not self.alive:
            self._loop.call_soon(request.lost, self._loss and PolicyFault(*self._loss))
            return
        size = self.post(frame, value)
        request.size = size = size if size > request.event_size else request.event_size
        self.requests.append(request)
        if self._poller:
            self._poller.poll_while(self.requests)
        self.cpu_credit += most_cpu_seconds(request)
        if size > self.largest_frame:
            self.largest_frame = size

    async def ask(self, frame: tuple[Any, ...], cpu_seconds: float) -> Done | Failed | Ask:
        self.request(request := _AwaitedRequest(cpu_seconds), frame, b"")
        return await request.reply

    def data_received(self, data: bytes) -> None:
        buffer, requests = self._buffer, self.requests
        buffer += data
        if requests:
            self.last_used = time.monotonic()
        try:
            while self.alive and len(buffer) >= wire.LENGTH.size:
                if not requests:
                    raise BadFrame("nothing was asked")
                if buffer.startswith(wire.NOTHING_DONE_BYTES):
                    del buffer[:_NOTHING_BYTES]
                    requests.popleft().replied(NOTHING_DONE)
                elif (frame := self._take_frame()) is None:
                    return
                elif isinstance(frame, Tell):
                    requests[0].hear(frame)
                else:
                    requests.popleft().replied(frame)
        except BadFrame as error:
            self.stop("crash", f"the worker sent a bad frame ({error})")

    def _take_frame(self) -> Done | Failed | Ask | Tell | None:
        buffer = self._buffer
        (size,) = wire.LENGTH.unpack_from(buffer)
        if size > self.limits.answer_bytes(self.requests[0].event_size) + (self.limits.state_kib + 16) * KIB:
            raise BadFrame(f"{size} bytes is too large")
        end = wire.LENGTH.size + size
        if len(buffer) < end:
            return None
        frame = read_frame(bytes(buffer[wire.LENGTH.size : end]))
        del buffer[:end]
        return frame

    def is_running(self, request: Request) -> bool:
        return bool(self.requests) and self.requests[0] is request

    def stop(self, kind: FaultKind, message: str) -> None:
        """Ends the worker. The running call gets the fault; with none running, every call in progress does."""
        if not self.alive:
            return
        self.alive = False
        self._kill()
        if self._outbox:
            self._outbox.transport.abort()
        if not self.requests:
            self._loss = (kind, message)
        for index, request in enumerate(self.requests):
            self._loop.call_soon(request.lost, None if index else PolicyFault(kind, message))
        self.requests.clear()

    def out_of_cpu(self) -> None:
        if self.requests:
            if self.cpu_usage:
                # The watchdog does not see the end of a worker's life.
                self.cpu_usage.charge(self.requests[0].cpu_seconds / 2)
            self.stop("cpu", f"used more than its {self.requests[0].cpu_seconds * 1000:.0f} ms of CPU time")
        else:
            self.stop("cpu", "the worker used CPU time between calls")

    def out_of_memory(self) -> None:
        self.stop("memory", f"the worker used more than its {self.limits.worker_memory_mib:g} MiB of memory")

    def exited(self, code: int) -> None:
        self._exit_code = code
        if self._outbox:
            return  # its last frames may still be in the socket, whose end calls this again
        if code in (-signal.SIGPROF, wire.EXIT_OUT_OF_CPU):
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
