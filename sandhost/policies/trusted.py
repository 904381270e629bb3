"""A policy whose hooks are the application's own Python. It runs in the host, with no jail."""

import asyncio
import copy
import inspect
import os
import threading
import time
import traceback
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, Literal

import cbor2

from sandhost.config.entry import Entry
from sandhost.errors import BadInput, PolicyFault
from sandhost.jail.frames import Done, Tell
from sandhost.library import regex
from sandhost.model.events import Can, Project
from sandhost.model.host_calls import HOST_CALLS, signatures
from sandhost.model.permissions import Permissions
from sandhost.policies.call import NO_STATE, AwaitedCall, Call
from sandhost.policies.effects import Effects
from sandhost.policies.filters import read_filters
from sandhost.policies.manifest import Manifest
from sandhost.policies.policy import LoadedPolicy, Services
from sandhost.resources import PACKAGE
from sandhost.storage.versions import Version
from sandhost.util.jsonio import Json

_Handler = Callable[[Json, "Context"], object]


class Logger:
    def __init__(self, tell: Callable[[Literal["log"], object], None]) -> None:
        self._tell = tell

    def _line(self, level: str, words: tuple[object, ...]) -> None:
        self._tell("log", [level, " ".join(map(str, words))])

    def debug(self, *words: object) -> None:
        self._line("debug", words)

    def info(self, *words: object) -> None:
        self._line("info", words)

    def warn(self, *words: object) -> None:
        self._line("warn", words)

    def error(self, *words: object) -> None:
        self._line("error", words)


class Context:
    """A script's `ctx`, in Python's spelling. Calls to the host, such as `fetch` and `rpc`, are for async hooks."""

    def __init__(self, policy: "TrustedPolicy", call: Call, run: "_TaskRun") -> None:
        who = cbor2.loads(call.who)
        self.session_id: str | None = who.get("sessionId")
        self.cwd: str | None = who.get("cwd")
        self.home: str | None = who.get("home")
        self.agent: str | None = who.get("agent")
        self.project = Project(**who["project"])
        self.can = Can(**who["can"])
        self.config: Mapping[str, Any] = policy.config
        self.state: Json = cbor2.loads(call.state or NO_STATE)
        self.logger = Logger(self._tell)
        self._policy = policy
        self._call = call
        self._run = run
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()

    @property
    def aborted(self) -> bool:
        """True once the session closes or the host stops."""
        return bool(self._call.ended and self._call.ended.is_set())

    def _tell(self, operation: Literal["log", "notify", "emit", "command"], payload: object) -> None:
        # A plain hook runs on another thread.
        self._loop.call_soon_threadsafe(self._run.hear, Tell(operation, cbor2.dumps(payload)))

    def notify(self, level: Literal["info", "warn", "error"], text: str) -> None:
        self._tell("notify", [level, text])

    def emit(self, text: str) -> None:
        self._tell("emit", ["info", text])

    def register_command(self, verb: str, handler: _Handler, description: str = "", args_hint: str = "") -> None:
        self._policy.handlers[verb] = handler
        self._tell("command", {"verb": verb, "description": description, "argsHint": args_hint})

    def granted(self, permission: str) -> bool:
        return permission in self._policy.permissions or permission.partition(":")[0] in HOST_CALLS

    def raw(self) -> Any:
        return copy.deepcopy(self._call.raw())

    def now(self) -> float:
        return round(time.time(), 3)

    def __getattr__(self, name: str) -> Any:
        if name in HOST_CALLS:
            return partial(self._call_host, name)
        if name not in (members := signatures()):
            raise AttributeError(f"'Context' object has no attribute {name!r}")
        return SimpleNamespace(**{each: partial(self._call_host, f"{name}.{each}") for each in members[name]})

    def _call_host(self, name: str, /, *positional: Any, **keywords: Any) -> Coroutine[Any, Any, Any]:
        if threading.get_ident() != self._thread:
            raise TypeError(f"ctx.{name} must be awaited, so its hook must be an `async def`")
        parameters = HOST_CALLS[name].parameters
        if len(positional) > len(parameters):
            raise TypeError(f"ctx.{name} takes at most {len(parameters)} arguments")
        arguments = {each.name: value for each, value in zip(parameters, positional, strict=False)}
        arguments |= {each.name: keywords.pop(each.name) for each in parameters if each.name in keywords}
        if keywords and parameters[-1].type != "table":
            raise TypeError(f"ctx.{name} has no parameter {min(keywords)!r}")
        if keywords:
            arguments[parameters[-1].name] = dict(arguments.get(parameters[-1].name) or {}, **keywords)
        return self._run.effects.call_host(name, {key: _with_plain_paths(each) for key, each in arguments.items()})


def _with_plain_paths(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class TrustedPolicy(LoadedPolicy):
    def __init__(self, entry: Entry, version: Version, services: Services) -> None:
        super().__init__(entry, version, services)
        assert entry.hooks
        self.definition = entry.hooks
        self.handlers: dict[str, _Handler] = {}
        self.tasks: set[asyncio.Task[None]] = set()

    async def _start(self, run_setup: bool = True) -> None:
        definition, grants = self.definition, self.entry.grants()
        permissions = Permissions(self.name, grants, grants)
        permissions.trusted = True
        try:
            filters = read_filters(definition.match, definition.hooks)
            regex.all_match([[pattern, []] for each in filters.values() for pattern in each.values()])
        except (BadInput, ValueError) as error:
            raise PolicyFault("load", str(error)) from None
        names = {name: name for name in definition.hooks}
        self._declare(Manifest("", grants, names, bool(definition.setup), definition.declared, filters), permissions)
        if definition.setup and run_setup:
            try:
                async with asyncio.timeout(self.limits.wall_ms / 1000):
                    await (call := AwaitedCall("setup")).result(self.run(call))
            except TimeoutError:
                raise self.past_deadline() from None

    def run(self, call: Call) -> "_TaskRun":
        return _TaskRun(self, call)


class _TaskRun:
    def __init__(self, policy: TrustedPolicy, call: Call) -> None:
        self._policy = policy
        self._call = call
        self.effects = Effects(policy, call)
        self.again()

    def again(self) -> None:
        self._is_over = False
        self._task = asyncio.create_task(self._finish())
        self._policy.tasks.add(self._task)
        self._task.add_done_callback(self._policy.tasks.discard)

    def abandon(self) -> None:
        self._is_over = True
        self._task.cancel()

    def hear(self, tell: Tell) -> None:
        if not self._is_over:
            self.effects.take(tell)

    async def _finish(self) -> None:
        outcome: Done | PolicyFault
        try:
            outcome = await self._run()
        except Exception as error:
            outcome = self._policy.as_fault(error)
        if not self._is_over:
            self._is_over = True
            self._call.finished(outcome)

    async def _run(self) -> Done:
        policy, call, argument = self._policy, self._call, cbor2.loads(self._call.packed.data)
        if call.entry == "match":
            return Done(cbor2.dumps(regex.all_match(argument) or None), None)
        if call.entry == "split":
            from sandhost.library.shell.pieces import pieces_of

            return Done(cbor2.dumps(await asyncio.to_thread(pieces_of, *argument)), None)
        context = Context(policy, call, self)
        if call.entry == "setup":
            assert policy.definition.setup
            await self._invoke(policy.definition.setup, context)
            return Done(cbor2.dumps(None), None)
        functions = policy.handlers if call.entry == "command" else policy.definition.hooks
        result = await self._invoke(functions[call.name], argument, context)
        if call.entry == "observe":
            result = None if result is None else True
        try:
            return Done(cbor2.dumps(result), cbor2.dumps(context.state))
        except (cbor2.CBORError, UnicodeError) as error:
            raise PolicyFault("error", f"the result or ctx.state is not JSON data: {error}") from None

    async def _invoke(self, function: Callable[..., object], *arguments: object) -> object:
        try:
            # On a thread, so that a plain hook which blocks holds up no other session.
            result = (
                function(*arguments)
                if inspect.iscoroutinefunction(function)
                else await asyncio.to_thread(function, *arguments)
            )
            result = await result if inspect.isawaitable(result) else result
        except PolicyFault:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = next((each for each in reversed(frames) if not each.filename.startswith(f"{PACKAGE}/")), frames[-1])
            raise PolicyFault("error", f"{os.path.basename(place.filename)}:{place.lineno}: {error!r}") from None
        finally:
            await asyncio.sleep(0)  # lets what the hook said be heard
        if self.effects.fault:
            raise self.effects.fault
        return result
