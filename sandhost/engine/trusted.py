"""A policy whose hooks are the application's own Python. It runs in the host, with no jail."""

import asyncio
import copy
import inspect
import os
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any, Literal

import cbor2

from sandhost.broker.daemon import NO_DAEMON
from sandhost.catalogue import HOOKS
from sandhost.config.entry import Entry
from sandhost.engine.effects import Effects
from sandhost.engine.manifest import Manifest
from sandhost.engine.policy import Call, Policy, Services
from sandhost.errors import DaemonError, PolicyFault, SandhostError
from sandhost.events import Can, Project
from sandhost.jail.frames import Ask, Done, Tell
from sandhost.jsonio import Json
from sandhost.permissions import Permissions
from sandhost.store.store import Version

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
    """A script's `ctx`, in Python's spelling. `fetch` and `rpc` are for async hooks."""

    def __init__(self, policy: "TrustedPolicy", call: Call) -> None:
        who = cbor2.loads(call.who)
        self.session_id: str | None = who.get("sessionId")
        self.cwd: str | None = who.get("cwd")
        self.home: str | None = who.get("home")
        self.agent: str | None = who.get("agent")
        self.project = Project(**who["project"])
        self.can = Can(**who["can"])
        self.config: Mapping[str, Any] = policy.config
        self.state: Json = cbor2.loads(call.state)
        self.logger = Logger(self._tell)
        self._policy = policy
        self._call = call
        self._loop = asyncio.get_running_loop()

    @property
    def aborted(self) -> bool:
        """True once the session closes or the host stops."""
        return bool(self._call.ended and self._call.ended.done())

    def _tell(self, operation: Literal["log", "notify", "emit", "command"], payload: object) -> None:
        # A plain hook runs on another thread.
        self._loop.call_soon_threadsafe(self._call.effects.take, Tell(operation, cbor2.dumps(payload)))

    def notify(self, level: Literal["info", "warn", "error"], text: str) -> None:
        self._tell("notify", [level, text])

    def emit(self, text: str) -> None:
        self._tell("emit", ["info", text])

    def register_command(self, verb: str, handler: _Handler, description: str = "", args_hint: str = "") -> None:
        self._policy.handlers[verb] = handler
        self._tell("command", {"verb": verb, "description": description, "argsHint": args_hint})

    def granted(self, permission: str) -> bool:
        return permission in self._policy.permissions or permission.startswith(("fetch:", "rpc:"))

    def raw(self) -> Any:
        return copy.deepcopy(self._call.effects.raw())

    def now(self) -> float:
        return round(time.time(), 3)

    async def fetch(self, url: str, **options: Any) -> Json:
        """The options are `method`, `headers`, `body` and `wait`."""
        reply = await self._call.effects.perform(Ask("fetch", cbor2.dumps({"url": url, "options": options})))
        if "error" in reply:
            raise SandhostError(reply["error"])
        return dict(reply["value"])

    async def rpc(self, method: str, params: Json | None = None) -> Any:
        """Any method of the hydra daemon, with `params` as given."""
        if not (daemon := self._policy.services.network.daemon):
            raise DaemonError(NO_DAEMON)
        return await daemon.request(method, params or {})


class TrustedPolicy(Policy):
    def __init__(self, entry: Entry, version: Version, services: Services) -> None:
        super().__init__(entry, version, services)
        assert entry.hooks
        self._definition = entry.hooks
        self.handlers: dict[str, _Handler] = {}

    async def _start(self, run_setup: bool = True) -> None:
        hooks, setup, grants = self._definition.hooks, self._definition.setup, self.entry.grants()
        permissions = Permissions(self.name, grants, grants)
        permissions.trusted = True
        names = {name: name for name in hooks}
        self._declare(Manifest("", grants, names, setup is not None, self._definition.declared), permissions)
        if setup and run_setup:
            call = Call(Effects(self, None, []), "setup")
            try:
                async with asyncio.timeout(self.limits.wall_ms / 1000):
                    await _invoke(call, setup, Context(self, call))
            except TimeoutError:
                raise self.past_deadline() from None

    async def _run(self, call: Call) -> Done:
        function = self.handlers[call.name] if call.entry == "command" else self._definition.hooks[call.name]
        context = Context(self, call)
        result = await _invoke(call, function, cbor2.loads(call.event.data), context)
        if call.entry != "command" and not HOOKS[call.name].returns:
            result = None if result is None else True
        try:
            return Done(cbor2.dumps(result), cbor2.dumps(context.state))
        except (cbor2.CBORError, UnicodeError) as error:
            raise PolicyFault("error", f"the result or ctx.state is not JSON data: {error}") from None


async def _invoke(call: Call, function: Callable[..., object], *arguments: object) -> object:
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
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise PolicyFault("error", f"{os.path.basename(place.filename)}:{place.lineno}: {error!r}") from None
    finally:
        await asyncio.sleep(0)  # lets what the hook said be heard
    if call.effects.fault:
        raise call.effects.fault
    return result
