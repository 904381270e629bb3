"""Runs calls of a Starlark policy.

A call cannot be suspended. When it asks the host for something it is abandoned, and run again from the start once the
answer is there. Modules are frozen and every input is recorded, so it takes the same path, and nothing is done twice.
"""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import cbor2
import starlark

from sandhost.library import exports
from sandhost.worker.confine import Confinement
from sandhost.worker.serve import Frame, Send, limit_cpu
from sandhost.worker.starlark.modules import Modules, explain
from sandhost.worker.wire import (
    EXIT_OUT_OF_MEMORY,
    LEAST_LINE_BYTES,
    NOTHING_DONE,
    SMALL_BYTES,
    STARLARK_MEMORY_FACTOR,
    unpacking_seconds,
)

_OPTIONS = starlark.EvalOptions(max_callstack_size=200)
# A value is copied several times on its way in and out, and a small one grows most.
_ROOM_PER_BYTE = 400

_NO_STATE = cbor2.dumps({})

_Path = list[str | int]


class _Stop(Exception):
    """Unwinds the script, which cannot catch it."""


@dataclass
class _Call:
    # What the prelude's `_enter` takes.
    arguments: list[Any]
    seconds: float
    size: int
    answer_bytes: int
    state: bytes
    replies: list[dict[str, Any]] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    told: int = 0
    text_bytes: int = 0


@dataclass
class _Run:
    """How far one run of a call has come through what is recorded."""

    call: _Call
    asks: int = 0
    clocks: int = 0
    tells: int = 0


def _long_texts(value: Any, path: _Path) -> Iterator[tuple[Any, _Path]]:
    """Each with the list or dict that holds it. Tools keep their texts near the top, so the search is shallow."""
    items = value.items() if isinstance(value, dict) else enumerate(value[:8])
    for key, item in items:
        if isinstance(item, str) and len(item) > SMALL_BYTES:
            yield value, [*path, key]
        elif isinstance(item, (dict, list)) and len(path) < 3:
            yield from _long_texts(item, [*path, key])


def _take_out_repeats(event: dict[str, Any]) -> list[tuple[_Path, _Path]]:
    """`event.tool` and `event.text` repeat the event's longest text, and handing a text to Starlark is slow."""
    first: dict[str, _Path] = {}
    repeats: list[tuple[_Path, _Path]] = []
    last: list[tuple[_Path, _Path]] = []
    # A large `event.tool.input` is the call's own `rawInput`. It is put back once that is whole again.
    call = [key for key in ("toolCall", "update") if isinstance(event.get(key), dict)][:1]
    view, given = event.get("tool"), (event[call[0]] if call else event).get("rawInput")
    if isinstance(view, dict) and isinstance(given, (dict, list)) and view.get("input") is given:
        view["input"] = None
        last.append((["tool", "input"], [*call, "rawInput"]))
    for holder, path in _long_texts(event, []):
        if (origin := first.setdefault(holder[path[-1]], path)) is not path:
            holder[path[-1]] = None
            repeats.append((path, origin))
    return repeats + last


class StarlarkEngine:
    def __init__(self, send: Send, confinement: Confinement) -> None:
        self._send = send
        self._confinement = confinement
        self._held: set[str] = set()
        self._main: starlark.FrozenModule | None = None
        self._waiting: dict[int, _Call] = {}
        # By verb: the call that registered it.
        self._origins: dict[str, _Call] = {}
        self._largest = 0
        self._memory = 0
        self._outcome: Frame | None = None

    def make_room(self, size: int) -> None:
        """Starlark has no cap of its own, so the process's is used. It never shrinks, as freed memory may stay."""
        self._largest = max(self._largest, size)
        if self._memory:
            self._confinement.limit_memory(self._memory + _ROOM_PER_BYTE * self._largest)

    def tidy(self) -> None:
        """No runtime is kept for a session."""

    def close(self, number: int) -> None:
        """No runtime is kept for a session."""

    def load(self, policy: dict[str, Any], seconds: float) -> Frame:
        self._policy = policy
        self._memory = min(STARLARK_MEMORY_FACTOR * policy["memory_bytes"], policy["worker_memory_bytes"])
        self.make_room(0)
        return NOTHING_DONE

    def grant(self, held: list[str], config: bytes) -> None:
        self._held = set(held)
        if config != self._policy["config"]:
            # It was compiled to read the settings, without their defaults.
            self._policy["config"], self._main = config, None

    def call(
        self,
        number: int,
        runtime: int,
        seconds: float,
        entry: str,
        name: str,
        who: bytes,
        state: bytes | None,
        aborted: bool,
        answer_bytes: int,
        size: int,
        packed: bytes,
    ) -> Frame:
        # With none, the script's code does not name it.
        event, state = cbor2.loads(packed), state or _NO_STATE
        repeats = _take_out_repeats(event) if len(packed) > SMALL_BYTES else []
        arguments = [entry, name, cbor2.loads(who), event, repeats, cbor2.loads(state), aborted]
        return self._attempt(number, _Call(arguments, seconds, size + len(state), answer_bytes, state))

    def resume(self, number: int, packed: bytes) -> Frame:
        call = self._waiting.pop(number)
        call.replies.append(cbor2.loads(packed))
        call.size += len(packed)
        call.arguments[-1] = call.replies[-1]["aborted"]
        return self._attempt(number, call)

    def drop(self, number: int) -> None:
        self._waiting.pop(number, None)

    def _attempt(self, number: int, call: _Call) -> Frame:
        entry, name = call.arguments[:2]
        origin = self._origins.get(name) if entry == "command" else None
        if entry == "command" and origin is None:
            return ("fault", "error", "the command is gone with its session; register it in setup", None)
        self._call, self._outcome = call, None
        self._run = _Run(origin or call)
        is_large = call.size > SMALL_BYTES
        # Each run repeats the work of the last, so each gets the whole budget.
        limit_cpu(call.seconds + (4 * unpacking_seconds(call.size) if is_large else 0))
        try:
            main = self._main = self._main or self._compile("cases" if entry == "data" else "policy")
            result: Any = main.call_with(_OPTIONS, "main", call.arguments, origin and origin.arguments, is_large).value
        except starlark.StarlarkError as error:
            message, line = explain(error, self._policy["file"])
            if self._outcome is None:
                return ("fault", "error", _about_results(message), line)
            if self._outcome[0] == "ask":
                self._waiting[number] = call
            return self._outcome
        except BaseException as error:
            # Starlark panics when an allocation fails, and is not to be trusted afterwards.
            is_memory = isinstance(error, MemoryError) or "memory" in str(error) or "capacity" in str(error)
            os._exit(EXIT_OUT_OF_MEMORY if is_memory else 1)
        answer, state = map(cbor2.dumps, result)
        sizes = (("the result", answer, call.answer_bytes), ("ctx.state", state, self._policy["state_bytes"]))
        for what, data, limit in sizes:
            if len(data) > limit:
                return ("fault", "size", f"{what} is larger than the limit of {limit} bytes", None)
        return ("done", answer, None if state == call.state else state)

    def _compile(self, symbol: str) -> starlark.FrozenModule:
        policy = self._policy
        values = {name.upper(): cbor2.loads(policy[name]) for name in ("config", "host_folders", "host_calls")}
        host = {name: getattr(self, name) for name in dir(self) if name.startswith("host_")}
        main = Modules(policy["modules"], values, host).entry_point(policy["file"], policy["source"], symbol)
        # The top level runs once, so what it printed must not count when the call is run again.
        self._run.tells = self._call.told = 0
        return main

    # The prelude calls the rest.

    def host_unpacked(self) -> None:
        limit_cpu(self._call.seconds + len(self._call.replies) * 0.01)

    def host_finished(self) -> None:
        limit_cpu(4 * unpacking_seconds(self._call.size))

    def host_recalled(self) -> None:
        self._run = _Run(self._call)

    def _is_new(self) -> bool:
        run = self._run
        run.tells += 1
        is_new = run.tells > run.call.told
        run.call.told += is_new
        return is_new

    def host_say(self, operation: str, level: str, text: str) -> None:
        call = self._run.call
        room = self._policy["log_bytes"] - call.text_bytes
        if self._is_new() and room >= 0:
            call.text_bytes += max(len(text[: room + 1].encode()), LEAST_LINE_BYTES)
            self._send(("tell", operation, cbor2.dumps([level, text[: room + 1]])))

    def host_register(self, spec: dict[str, Any]) -> None:
        if self._is_new():
            if self._call.arguments[0] == "command":
                raise ValueError("in Starlark, a command cannot register a command")
            self._origins[spec["verb"]] = self._call
            self._send(("tell", "command", cbor2.dumps(spec)))

    def host_ask(self, operation: str, request: dict[str, Any]) -> Any:
        run = self._run
        if run.asks == len(run.call.replies):
            payload = cbor2.dumps(request)
            too_large = (
                "fault",
                "size",
                f"{operation} is larger than the limit of {run.call.answer_bytes} bytes",
                None,
            )
            self._outcome = ("ask", operation, payload) if len(payload) <= run.call.answer_bytes else too_large
            raise _Stop
        reply = run.call.replies[run.asks]
        run.asks += 1
        if "error" in reply:
            raise ValueError(reply["error"])
        return reply["value"]

    def host_now(self) -> float:
        run = self._run
        if run.clocks == len(run.call.times):
            run.call.times.append(round(time.time(), 3))
        run.clocks += 1
        return run.call.times[run.clocks - 1]

    def host_holds(self, permission: object) -> bool:
        return isinstance(permission, str) and permission in self._held

    def host_library(self, module: str, function: str, *arguments: Any) -> Any:
        try:
            return exports.call(module, function, arguments)
        except MemoryError:
            os._exit(EXIT_OUT_OF_MEMORY)


def _about_results(message: str) -> str:
    if "serde::serialize" in message or message.startswith("Cycle detected while converting"):
        return f"the result or ctx.state is not JSON data: {message}"
    return message
