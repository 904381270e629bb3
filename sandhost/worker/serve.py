"""A worker's life in the jail: one policy, its runtimes, and one frame at a time."""

import os
from collections import OrderedDict
from signal import ITIMER_PROF, setitimer
from time import process_time
from typing import Any

import cbor2

from sandhost.worker.lua import CompileError, Frame, Prelude, Program, Runtime
from sandhost.worker.wire import EXIT_OUT_OF_MEMORY, LENGTH, LENGTHS, SETUP_RUNTIME, unpacking_seconds

# What a Lua state takes before its script allocates anything.
_RUNTIME_OVERHEAD = 40 << 10
_SHORTEST_TIMER = 0.001


class _Worker:
    def __init__(self, descriptor: int, prelude: Prelude) -> None:
        self._descriptor = descriptor
        self._prelude = prelude
        # Least recently used first.
        self._runtimes: OrderedDict[int, Runtime] = OrderedDict()
        self._used = 0
        # By waiting call: its runtime's number, and the CPU seconds it has left.
        self._waiting: dict[int, tuple[int, float]] = {}
        self._command_runtimes: dict[bytes, int] = {}
        self._running = SETUP_RUNTIME

    def send(self, frame: Frame) -> None:
        body = cbor2.dumps(frame)
        data = memoryview(LENGTH.pack(len(body)) + body)
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError:
            os._exit(0)

    def _tell(self, operation: bytes, payload: bytes, verb: bytes | None = None) -> None:
        try:
            if verb:
                self._command_runtimes[verb] = self._running
            self.send(("tell", operation.decode(), payload))
        except MemoryError:
            # Raised into Lua, the exception would be a Python object in the script's hands.
            os._exit(EXIT_OUT_OF_MEMORY)

    def load(self, policy: dict[str, Any], seconds: float) -> Frame:
        # Half, because the allocator's own overhead and the running call need room too.
        self._idle_memory: int = policy["worker_memory_bytes"] // 2
        setitimer(ITIMER_PROF, seconds)
        try:
            self._program = Program(self._prelude, policy, self._tell)
        except CompileError as error:
            return ("fault", "error", error.message[:2000], error.line)
        return ("done", cbor2.dumps(None), None)

    def grant(self, held: list[str]) -> None:
        self._program.held = {permission.encode() for permission in held}

    def call(self, call: int, number: int, seconds: float, entry: str, name: str, *data: Any) -> Frame:
        if entry == "command":
            number = self._command_runtimes.get(name.encode(), SETUP_RUNTIME)
        started = process_time()
        runtime = self._runtimes.get(number)
        if runtime is None:
            runtime = self._runtimes[number] = Runtime(self._program)
            self._used += _RUNTIME_OVERHEAD + runtime.used
        else:
            self._runtimes.move_to_end(number)
        runtime.begin(call, entry, name, *data)
        # An event of many small values is slow to pack again, through no fault of the script.
        return self._advance(call, number, seconds + 4 * (process_time() - started))

    def resume(self, call: int, reply: bytes) -> Frame:
        number, seconds = self._waiting.pop(call)
        self._runtimes[number].feed(call, reply)
        return self._advance(call, number, seconds)

    def _advance(self, call: int, number: int, seconds: float) -> Frame:
        runtime = self._runtimes[number]
        self._running = number
        self._used -= runtime.used
        started = process_time()
        # The default action of this timer's signal ends the process, even inside a long C call.
        setitimer(ITIMER_PROF, max(seconds, _SHORTEST_TIMER))
        frame = runtime.advance(call)
        self._used += runtime.used
        if frame[0] == "ask":
            self._waiting[call] = (number, seconds - (process_time() - started))
        else:
            self._end(call, number, finished=frame[0] == "done", tainted=frame[0] == "fault" and frame[1] != "error")
        return frame

    def drop(self, call: int) -> None:
        if waiting := self._waiting.pop(call, None):
            self._end(call, waiting[0], finished=False, tainted=True)

    def _end(self, call: int, number: int, finished: bool, tainted: bool) -> None:
        runtime = self._runtimes[number]
        self._used -= runtime.used
        runtime.end(call, finished)
        self._used += runtime.used
        if tainted and number != SETUP_RUNTIME and not runtime.calls:
            self._discard(number)

    def close(self, number: int) -> None:
        if number in self._runtimes and self._is_spare(number):
            self._discard(number)

    def _is_spare(self, number: int) -> bool:
        in_use = number == SETUP_RUNTIME or self._runtimes[number].calls or number in self._command_runtimes.values()
        return not in_use

    def _discard(self, number: int) -> None:
        runtime = self._runtimes.pop(number)
        self._used -= _RUNTIME_OVERHEAD + runtime.used
        runtime.close()

    def evict(self) -> None:
        while self._used and self._used > self._idle_memory:
            oldest = next(filter(self._is_spare, self._runtimes), None)
            if oldest is None:
                return
            self._discard(oldest)


def serve(descriptor: int, jail_problem: str | None, prelude: Prelude) -> None:
    worker = _Worker(descriptor, prelude)
    operations: dict[str, Any] = {
        name: getattr(worker, name) for name in ("load", "grant", "call", "resume", "drop", "close")
    }
    with open(descriptor, "rb", buffering=1 << 16, closefd=False) as socket:
        while header := socket.read(LENGTHS.size):
            size, value_size = LENGTHS.unpack(header)
            operation, *arguments = cbor2.loads(socket.read(size))
            if value_size:
                arguments.append(socket.read(value_size))
            if jail_problem:
                worker.send(("fault", "load", f"no policy runs, because the jail does not work: {jail_problem}", None))
                return
            if value_size > 4096:
                setitimer(ITIMER_PROF, unpacking_seconds(value_size))
            frame = operations[operation](*arguments)
            setitimer(ITIMER_PROF, 0)
            if frame:
                worker.send(frame)
            del arguments, frame
            worker.evict()
