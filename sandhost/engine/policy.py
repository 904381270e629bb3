"""What every policy has, script or not: permissions, commands, rest after faults, and a life across reloads."""

import asyncio
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import NamedTuple

import cbor2
import msgspec

from sandhost.broker.fetch import Fetcher, Network
from sandhost.catalogue import PROMPT_PRE, TOOL_PERMISSION
from sandhost.config.entry import Entry
from sandhost.config.settings import WrongSetting, configured
from sandhost.decisions import HOST, Fault
from sandhost.engine.effects import CommandSpec, Effects
from sandhost.engine.manifest import Manifest
from sandhost.errors import ConfigFault, PolicyFault
from sandhost.events import Can
from sandhost.jail.frames import Done
from sandhost.jail.share import Share
from sandhost.jail.supervisor import Supervisor
from sandhost.permissions import Permissions
from sandhost.store.store import Version
from sandhost.text import one_line
from sandhost.views.packing import Packed
from sandhost.worker.wire import SETUP_RUNTIME

NO_STATE = cbor2.dumps({})

_MENTIONS_STATE = re.compile(r"""\.state\b|["']state["']""")
_NOBODY = cbor2.dumps({"project": {}, "can": Can()._asdict()})


class Services(NamedTuple):
    """What the host lends to its policies."""

    supervisor: Supervisor
    network: Network = Network()
    commands_changed: Callable[[], None] = lambda: None
    host_folders: tuple[str, ...] = ()
    share: Share | None = None


class Call(msgspec.Struct):
    effects: Effects
    entry: str
    name: str = ""
    runtime: int = SETUP_RUNTIME
    who: bytes = _NOBODY
    event: Packed = Packed.of({})
    state: bytes = NO_STATE
    # Behind `ctx.signal.aborted`.
    ended: asyncio.Future[None] | None = None


class Slot:
    """A policy's place in the order. On its own it stands for one that did not load, and faults on the gates."""

    def __init__(self, entry: Entry, problem: str | None = None) -> None:
        self.entry = entry
        self.name = entry.name
        self.limits = entry.settings.limits
        self.audited = entry.settings.mode == "audit"
        self.problem = problem
        self.hooks = {hook.name: hook.name for hook in (TOOL_PERMISSION, PROMPT_PRE)}
        self.permissions = Permissions(entry.name, (), entry.grants())
        self.digest: str | None = None

    def require(self, permission: str) -> None:
        if permission not in self.permissions:
            raise PolicyFault("permission", self.permissions.refusal(permission))

    def describe(self, fault: PolicyFault) -> Fault:
        """The fault as the person reads it."""
        if self.name == HOST:
            return Fault(HOST, fault.kind, one_line(fault.message, 900))
        detail = one_line(self.problem or fault.at(self.entry.path.name), 700).rstrip(".")
        if self.entry.origin in ("embedded", "tenant"):
            return Fault(self.name, fault.kind, one_line(f'policy "{self.name}": {detail}'))
        switch = shlex.join(["sandhost", "disable", self.name])
        return Fault(self.name, fault.kind, one_line(f'policy "{self.name}": {detail} (to switch it off: {switch})'))


class Policy(Slot, ABC):
    """One loaded version of a policy."""

    manifest: Manifest
    fetcher: Fetcher

    def __init__(self, entry: Entry, version: Version, services: Services) -> None:
        super().__init__(entry)
        self.version = version
        # With the defaults, once the policy has declared them.
        self.config = version.config
        self.digest = version.digest
        self.services = services
        self.commands: dict[str, CommandSpec] = {}
        self._closed = False
        self._users = 0
        self._unused: asyncio.Future[None] | None = None

    @cached_property
    def may_use_state(self) -> bool:
        sources = (self.version.source, *self.version.modules.values())
        return self.entry.hooks is not None or any(map(_MENTIONS_STATE.search, sources))

    async def load(self, run_setup: bool = True) -> None:
        """Raises `PolicyFault`, and leaves nothing running, if the policy does not load."""
        try:
            await self._start(run_setup)
        except BaseException:
            await self._close_fetcher()
            raise

    @abstractmethod
    async def _start(self, run_setup: bool = True) -> None:
        """Calls `_declare`, then runs `setup`."""

    @abstractmethod
    async def _run(self, call: Call) -> Done: ...

    def recover(self) -> None:
        """Gets ready for the next call after a limit or a crash."""

    def forget(self, runtime: int) -> None:
        """Frees what was kept for a session."""

    async def _stop(self) -> None:
        """Frees everything."""

    def _declare(self, manifest: Manifest, permissions: Permissions | None = None) -> None:
        try:
            self.config = configured(manifest.settings, self.version.config)
        except WrongSetting as error:
            raise self._misconfigured(str(error)) from None
        self.manifest, self.hooks = manifest, manifest.hooks
        grants, is_hosted = self.entry.grants(self.digest), self.entry.origin == "tenant"
        self.permissions = permissions or Permissions(self.name, manifest.permissions, grants, is_hosted)
        self.fetcher = Fetcher(self.name, self.permissions, self.limits, self.services.network)

    def _misconfigured(self, message: str) -> PolicyFault:
        in_file = self.entry.origin not in ("embedded", "tenant")
        return ConfigFault("load", f"{'config.toml: ' * in_file}policies.{self.name}.config: {message}")

    def call(self, call: Call) -> Awaitable[Done]:
        """The caller sets the deadline, by cancelling."""
        self._check_running()
        return self._run(call)

    def _check_running(self) -> None:
        if self._closed:
            raise PolicyFault("crash", "the host has stopped")

    def past_deadline(self) -> PolicyFault:
        return PolicyFault("deadline", f"did not answer within {self.limits.wall_ms / 1000:g} s")

    def register(self, command: CommandSpec) -> None:
        if self.commands.get(command.verb) != command:
            self.commands[command.verb] = command
            self.services.commands_changed()

    def hold(self) -> None:
        """Keeps this version running, through a reload, until `release`."""
        self._users += 1

    def release(self) -> None:
        self._users -= 1
        if not self._users and self._unused and not self._unused.done():
            self._unused.set_result(None)

    async def close(self) -> None:
        """Lets calls in flight and background requests finish. If cancelled, ends them."""
        try:
            if self._users:
                self._unused = asyncio.get_running_loop().create_future()
                await self._unused
        finally:
            self._closed = True
            await self._stop()
            await self._close_fetcher()

    async def _close_fetcher(self) -> None:
        if hasattr(self, "fetcher"):
            await self.fetcher.close()
