"""A worker's Lua runtimes: which call runs in which, and which are evicted."""

import os
from collections import OrderedDict
from time import process_time
from typing import Any

from sandhost.worker.lua.runtime import CompileError, Prelude, Program, Runtime
from sandhost.worker.serve import Frame, Send, limit_cpu
from sandhost.worker.wire import (
    EXIT_OUT_OF_CPU,
    EXIT_OUT_OF_MEMORY,
    NEEDS_STATE,
    NOTHING_DONE,
    SETUP_RUNTIME,
    SMALL_BYTES,
)

# What a Lua state takes before its script allocates anything.
_RUNTIME_OVERHEAD = 40 << 10


class LuaEngine:
    def __init__(self, send: Send, prelude: Prelude) -> None:
        self._send = send
        self._prelude = prelude
        # Least recently used first.
        self._runtimes: OrderedDict[int, Runtime] = OrderedDict()
        self._used = 0
        # By waiting call: its runtime's number, and the CPU seconds it has left.
        self._waiting: dict[int, tuple[int, float]] = {}
        self._command_runtimes: dict[bytes, int] = {}
        self._running = SETUP_RUNTIME
        # Once sessions come, a runtime for the next one is built ahead, while the host has the last answer.
        self._ahead: Runtime | None = None
        self._has_sessions = False

    def _tell(self, operation: bytes, payload: bytes, verb: bytes | None = None) -> None:
        try:
            if verb:
                self._command_runtimes[verb] = self._running
            self._send(("tell", operation.decode(), payload))
        except MemoryError:
            # Raised into Lua, the exception would be a Python object in the script's hands.
            os._exit(EXIT_OUT_OF_MEMORY)

    def make_room(self, size: int) -> None:
        """Each runtime has its own cap, which `call` sets."""

    def load(self, policy: dict[str, Any], seconds: float) -> Frame:
        # Half, because the allocator's own overhead and the running call need room too.
        self._idle_memory: int = policy["worker_memory_bytes"] // 2
        limit_cpu(seconds)
        try:
            self._program = Program(self._prelude, policy, self._tell)
        except CompileError as error:
            return ("fault", "error", error.message[:2000], error.line)
        return NOTHING_DONE

    def grant(self, held: list[str], config: bytes) -> None:
        self._program.held = {permission.encode() for permission in held}
        if config != self._program.host[b"config"]:
            self._program.host[b"config"] = config
            self._discard(SETUP_RUNTIME)  # it was built to read the settings, without their defaults

    def call(self, call: int, number: int, seconds: float, entry: str, name: str, *data: Any) -> Frame:
        if entry == "command":
            number = self._command_runtimes.get(name.encode(), SETUP_RUNTIME)
        runtime = self._runtimes.get(number)
        if runtime is None:
            runtime = self._runtimes[number] = self._ahead or Runtime(self._program)
            self._ahead, self._has_sessions = None, number != SETUP_RUNTIME
            self._used += _RUNTIME_OVERHEAD + runtime.used
        else:
            self._runtimes.move_to_end(number)
        started = process_time() if len(data[-1]) > SMALL_BYTES else None
        runtime.begin(call, entry, name, *data)
        # An event of many small values is slow to pack again, through no fault of the script.
        return self._advance(call, number, seconds if started is None else seconds + 4 * (process_time() - started))

    def resume(self, call: int, reply: bytes) -> Frame:
        number, seconds = self._waiting.pop(call)
        self._runtimes[number].feed(call, reply)
        return self._advance(call, number, seconds)

    def _advance(self, call: int, number: int, seconds: float) -> Frame:
        runtime = self._runtimes[number]
        self._running = number
        self._used -= runtime.used
        started = process_time()
        limit_cpu(seconds)
        frame = runtime.advance(call)
        self._used += runtime.used
        if frame[0] == "ask":
            # The timer is checked only at the kernel's ticks, which a run of short turns could always miss.
            if (left := seconds - (process_time() - started)) <= 0:
                os._exit(EXIT_OUT_OF_CPU)
            self._waiting[call] = (number, left)
        else:
            self._end(call, number, finished=frame[0] == "done", tainted=frame[0] == "fault" and frame[1] != "error")
        return NEEDS_STATE if frame[1] == "state" else frame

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

    def tidy(self) -> None:
        if self._has_sessions and not self._ahead:
            self._ahead = Runtime(self._program)
        while self._used and self._used > self._idle_memory:
            oldest = next(filter(self._is_spare, self._runtimes), None)
            if oldest is None:
                return
            self._discard(oldest)
