"""What every call from a script to the host has in common. `host_calls.py` declares them."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from sandhost.broker.addresses import Resolve, resolve_by_dns
from sandhost.broker.caller import Caller
from sandhost.config.schema import Limits
from sandhost.config.tasks import Task
from sandhost.errors import BadInput, CallFailed, PolicyFault
from sandhost.model.host_calls import HOST_CALLS, HostCall
from sandhost.model.permissions import Permissions
from sandhost.storage.shared import SharedValues
from sandhost.util import jsonio
from sandhost.util.jsonio import Json
from sandhost.util.logs import Log, log

if TYPE_CHECKING:
    from sandhost.disk.service import Disk

_Result = TypeVar("_Result")
_Resource = TypeVar("_Resource", bound="Resource")

_TYPES: dict[str, Any] = {"string": str, "number": int | float, "table": dict, "list": list, "any": object}


class Daemon(Protocol):
    http_url: str
    token: str

    async def request(self, method: str, params: Json) -> Any: ...


class Mocks:
    """Stands in for all that lies outside the host, in a test or a replay."""

    def __init__(self) -> None:
        # By call, and then by its first argument: the result.
        self.results: dict[str, Json] = {}
        self.sent: list[str] = []
        self.shared = SharedValues()


class Network(NamedTuple):
    """What lies outside the host."""

    daemon: Daemon | None = None
    resolve: Resolve = resolve_by_dns
    mocks: Mocks | None = None
    # Set by a local host.
    disk: "Disk | None" = None
    # Given a project's root.
    tasks: Callable[[str], Mapping[str, Task]] = lambda root: {}


class Resource(ABC):
    """What one kind of call keeps between a policy's calls, such as connections."""

    def __init__(self, broker: "Broker") -> None:
        self.broker = broker

    @abstractmethod
    async def close(self) -> None: ...


_class_named = cache(resolve_name)


class Broker:
    """Makes one policy's calls, within its permissions."""

    def __init__(self, policy: str, permissions: Permissions, limits: Limits, network: Network, log: Log = log) -> None:
        self.policy = policy
        self.permissions = permissions
        self.limits = limits
        self.network = network
        self.log = log
        self._resources: dict[type, Any] = {}

    def resource(self, kind: type[_Resource]) -> _Resource:
        resource: _Resource = self._resources.get(kind) or self._resources.setdefault(kind, kind(self))
        return resource

    async def call(self, name: str, given: Json, caller: Caller) -> Any:
        """Raises `PolicyFault`, or for an error that the script may catch, `BadInput` or `CallFailed`."""
        declared = HOST_CALLS[name]
        call: BrokeredCall = _class_named(declared.implementation)(self, declared, _arguments(declared, given), caller)
        if declared.is_local and self.permissions.is_hosted:
            return unavailable("a server does not use its own disk or programs for a session")
        call.check()
        if mocks := self.network.mocks:
            return call.mock(mocks)
        if declared.is_local and not (caller.on_disk and caller.root and os.path.isdir(caller.root)):
            return unavailable("the session's folder is not on this machine")
        return await call.perform()

    async def close(self) -> None:
        for resource in self._resources.values():
            await resource.close()


def unavailable(why: str) -> Json:
    """The result of a call that needs the session's own machine."""
    return {"ok": False, "unavailable": True, "error": why}


def _arguments(declared: HostCall, given: Json) -> list[Any]:
    """The worker has checked them too, but it may have been taken over."""
    arguments: list[Any] = []
    for name, kind, label, is_optional, _ in declared.parameters:
        value = given.get(name)
        # In Lua an empty list is an empty table.
        if (value is None and is_optional) or (value == {} and kind == "list"):
            value = _TYPES[kind]() if kind in ("table", "list") else None
        elif not isinstance(value, _TYPES[kind]) or (kind == "number" and isinstance(value, bool)):
            raise BadInput(f"{label} must be a {kind}")
        arguments.append(value)
    return arguments


class BrokeredCall(ABC):
    """One call. `perform` is all that a kind must add."""

    def __init__(self, broker: Broker, declared: HostCall, arguments: list[Any], caller: Caller) -> None:
        self.broker = broker
        self.arguments = arguments
        self.caller = caller
        self.session = caller.session
        self._declared = declared

    def check(self) -> None:
        """Raises `PolicyFault` unless the policy may make this call."""
        name, permissions = self._declared.name, self.broker.permissions
        needed = f"{name}:{self.arguments[0]}" if self._declared.subject else name
        if self._declared.risk and not permissions.trusted and needed not in permissions:
            raise PolicyFault("permission", permissions.refusal(needed))

    @abstractmethod
    async def perform(self) -> Any: ...

    def mock(self, mocks: Mocks) -> Any:
        """In place of `perform`."""
        mocks.sent.append(self.describe())
        return self.mocked(mocks.results.get(self._declared.name, {}))

    def describe(self) -> str:
        """What a test's `sent` is sought in."""
        words = (each if isinstance(each, str) else jsonio.encode(each).decode() for each in self.arguments)
        return " ".join([self._declared.name, *words])

    def mocked(self, results: Json) -> Any:
        if (key := str(self.arguments[0])) not in results:
            raise CallFailed(f"no result is mocked for {key}")
        return results[key]

    async def unless_aborted(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        if (abort := self.caller.abort) is None:
            return await work
        task, aborted = asyncio.create_task(work), asyncio.create_task(abort.wait())
        try:
            await asyncio.wait([task, aborted], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise CallFailed("aborted: the session closed or the host is stopping")
            return task.result()
        except asyncio.CancelledError as cancelled:
            # From Python 3.14 the frame of `wait` refers to this task, and the cycle would keep the event in memory.
            raise cancelled.with_traceback(None) from None
        finally:
            task.cancel()
            aborted.cancel()
