"""Lua runtimes, through lupa."""

import os
import re
import time
from collections.abc import Callable
from typing import Any, NoReturn

import cbor2
from lupa import lua54

from sandhost.library import exports
from sandhost.resources import STDLIB_LUA
from sandhost.worker.serve import Frame
from sandhost.worker.wire import EXIT_OUT_OF_MEMORY, LEAST_LINE_BYTES

_PARTS = ("cbor", "faults", "sandbox", "context", "library", "runtime")
# After a call that left this much garbage, an idle runtime should not sit on it.
_COLLECT_AFTER_BYTES = 256 << 10
_HANDOVER_BYTES = 64 << 10


class CompileError(Exception):
    def __init__(self, message: str, line: int | None) -> None:
        self.message = message
        self.line = line


def _refuse_attribute(*_: object) -> NoReturn:
    raise AttributeError


def _interpreter(max_memory: int = 0) -> Any:
    return lua54.LuaRuntime(
        encoding=None,
        register_eval=False,
        register_builtins=False,
        attribute_handlers=(_refuse_attribute, _refuse_attribute),
        max_memory=max_memory,
    )


def _now() -> float:
    return round(time.time(), 3)


def _library_reply(module: str, function: str, packed: bytes) -> list[Any]:
    """`[result]`, or `[None, problem]`."""
    try:
        # Arguments are keyed by position, and text that is not UTF-8 arrives as bytes.
        given = cbor2.loads(packed)
        arguments = [given.get(str(index)) for index in range(1, max(map(int, given), default=0) + 1)]
        arguments = [each.decode(errors="replace") if isinstance(each, bytes) else each for each in arguments]
        return [exports.call(module, function, arguments)]
    except (exports.LibraryError, cbor2.CBORError) as error:
        return [None, str(error)]


class Prelude:
    """`stdlib_lua/`, compiled in the fork server while files can still be read."""

    def __init__(self) -> None:
        self._compiler = (STDLIB_LUA / "compile.lua").read_bytes()
        self.exports = cbor2.dumps({name: list(functions) for name, functions in exports.MODULES.items()})
        self.boot, *self.parts = (
            self.compile((STDLIB_LUA / f"{name}.lua").read_bytes(), name, strip=True) for name in ("boot", *_PARTS)
        )

    def compile(self, source: bytes, name: str, strip: bool = False) -> bytes:
        bytecode, problem = _interpreter().execute(self._compiler)(source, name.encode(), strip)
        if bytecode is None:
            message = problem.decode(errors="replace")
            if placed := re.match(r"[^\n]*?:(\d+): (.*)", message, re.DOTALL):
                raise CompileError(placed[2], int(placed[1]))
            raise CompileError(message, None)
        return bytes(bytecode)


class Program:
    """A compiled policy, and what all its runtimes share."""

    def __init__(self, prelude: Prelude, policy: dict[str, Any], tell: Callable[..., None]) -> None:
        self.prelude = prelude
        self.memory: int = policy["memory_bytes"]
        self.held: set[bytes] = set()
        self.modules = {name.encode(): self._compile_module(name, source) for name, source in policy["modules"].items()}
        self.host = {
            b"exports": prelude.exports,
            b"calls": policy["host_calls"],
            b"hostFolders": policy["host_folders"],
            b"script": prelude.compile(policy["source"].encode(), policy["file"]),
            b"config": policy["config"],
            b"depth": policy["depth"],
            b"state_bytes": policy["state_bytes"],
            b"log_bytes": policy["log_bytes"],
            b"least_line_bytes": LEAST_LINE_BYTES,
            # These run under the memory cap, where lupa cannot allocate safely. So none may raise or return a string.
            b"tell": tell,
            b"now": _now,
            b"holds": lambda permission: type(permission) is bytes and permission in self.held,
        }

    def _compile_module(self, name: str, source: str) -> bytes:
        file = f"lib/{name.replace('.', '/')}.lua"
        try:
            return self.prelude.compile(source.encode(), file)
        except CompileError as error:
            raise CompileError(f"{file}:{error.line}: {error.message}", None) from None


class Runtime:
    """One Lua state. The memory cap is on only while script code runs, as lupa aborts if it meets the cap."""

    def __init__(self, program: Program) -> None:
        self._lua = lua = _interpreter()
        own = {
            b"seed": int.from_bytes(os.urandom(7)),
            b"library": self._call_library,
            b"restore_cap": self._restore_cap,
        }
        host = lua.table_from({**program.host, **own, b"modules": lua.table_from(program.modules)})
        api = lua.execute(program.prelude.boot, host, *program.prelude.parts)
        self._begin, self._feed, self._advance = api[b"begin"], api[b"feed"], api[b"advance"]
        self._api = api
        self._limit = program.memory
        # By call in progress: the memory that its data needs, on top of the limit.
        self.calls: dict[int, int] = {}
        self._collect()

    def begin(
        self,
        call: int,
        entry: str,
        name: str,
        who: bytes,
        state: bytes | None,
        aborted: bool,
        answer_bytes: int,
        size: int,
        event: bytes,
    ) -> None:
        self._begin(call, entry.encode(), name.encode(), who, event, state, aborted, answer_bytes)
        self.calls[call] = 0
        self._allow_for(call, 2 * size - len(event))  # a shared text takes room once it is changed

    def feed(self, call: int, reply: bytes) -> None:
        self._feed(call, reply)
        self._allow_for(call, len(reply))

    def _allow_for(self, call: int, size: int) -> None:
        # Room for the data itself, for a changed copy, and for packing it again.
        unpacked = max(0, self._lua.get_memory_used() - self.used)
        self.calls[call] += 4 * unpacked + 4 * size

    def _restore_cap(self) -> None:
        self._lua.set_max_memory(self._limit + sum(self.calls.values()))

    def _call_library(self, module: bytes, function: bytes, arguments: bytes) -> bytes:
        try:
            result = cbor2.dumps(_library_reply(module.decode(), function.decode(), arguments))
        except BaseException as error:
            # Raised into Lua, the exception would be a Python object in the script's hands.
            os._exit(EXIT_OUT_OF_MEMORY if isinstance(error, MemoryError) else 1)
        # Room for lupa to hand the result over; the prelude puts the cap back at once.
        needed = self._lua.get_memory_used() + len(result) + _HANDOVER_BYTES
        self._lua.set_max_memory(max(needed, self._lua.get_max_memory()))
        return result

    def advance(self, call: int) -> Frame:
        """Runs the script until it ends, fails, or asks the host for something."""
        lua = self._lua
        self._restore_cap()
        try:
            outcome, first, second = self._advance(call)
        except lua54.LuaMemoryError:
            return ("fault", "memory", "", None)
        finally:
            lua.set_max_memory(0)
        self.used: int = lua.get_memory_used()
        if outcome == b"ask":
            return ("ask", first.decode(), second)
        if outcome == b"done":
            return ("done", first, second)
        kind, message, line = self._api[b"explain"](call)
        return ("fault", kind.decode(), message.decode(errors="replace"), line or None)

    def end(self, call: int, finished: bool) -> None:
        del self.calls[call]
        if not finished:
            self._api[b"drop"](call)
        if self.used > self._live + _COLLECT_AFTER_BYTES:
            self._collect()

    def _collect(self) -> None:
        self._api[b"collect"]()
        self.used = self._live = self._lua.get_memory_used()

    def close(self) -> None:
        """Frees the Lua state now; the references to it form a cycle."""
        self.__dict__.clear()
