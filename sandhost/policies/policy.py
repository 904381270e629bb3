"""What every policy has, script or not: permissions, settings, filters, commands, and a life across reloads."""

import asyncio
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from sandhost.broker.call import Broker, Network
from sandhost.config.entry import Entry
from sandhost.config.settings import WrongSetting, configured, named_permissions
from sandhost.errors import ConfigFault, PolicyFault
from sandhost.jail.cpu_usage import CpuUsage
from sandhost.jail.supervisor import Supervisor
from sandhost.model.catalogue import PROMPT_PRE, TOOL_PERMISSION
from sandhost.model.decisions import HOST, Fault
from sandhost.model.permissions import Permissions
from sandhost.policies.call import Call, Run
from sandhost.policies.filters import Filter
from sandhost.policies.manifest import Manifest
from sandhost.storage.versions import Version
from sandhost.util.logs import Log, log
from sandhost.util.text import one_line


class Services(NamedTuple):
    """What the host provides to its policies."""

    supervisor: Supervisor
    network: Network = Network()
    commands_changed: Callable[[], None] = lambda: None
    host_folders: tuple[str, ...] = ()
    cpu_usage: CpuUsage | None = None
    log: Log = log


class CommandSpec(msgspec.Struct, forbid_unknown_fields=True, rename="camel", omit_defaults=True):
    verb: str
    description: str = ""
    args_hint: str = ""


class Policy:
    """One active policy. Unless it is a `LoadedPolicy`, it did not load, and faults on tool calls and prompts."""

    def __init__(self, entry: Entry, problem: str | None = None) -> None:
        self.entry = entry
        self.name = entry.name
        self.limits = entry.settings.limits
        self.audited = entry.settings.mode == "audit"
        self.problem = problem
        self.hooks = {hook.name: hook.name for hook in (TOOL_PERMISSION, PROMPT_PRE)}
        self.filters: dict[str, Filter] = {}
        self.permissions = Permissions(entry.name, (), entry.grants())
        self.digest: str | None = None
        self.wall_seconds = self.limits.wall_ms / 1000
        self.uses_state = self.uses_project = False
        # The events that are being judged with it. A reload does not stop it until they are done.
        self.users = 0

    def run(self, call: Call) -> Run:
        """The caller sets the deadline."""
        raise PolicyFault("load", self.problem or "")

    def recover(self) -> None:
        """Gets ready for the next call after a limit or a crash."""

    def mentions(self, member: str) -> bool:
        """Whether its code names this member of `ctx`. Only running every hook could tell for sure that it uses it."""
        return False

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

    def past_deadline(self) -> PolicyFault:
        return PolicyFault("deadline", f"did not answer within {self.wall_seconds:g} s")

    def as_fault(self, error: Exception) -> PolicyFault:
        if isinstance(error, PolicyFault):
            # Its frames hold the event and the fault itself, a cycle that only a rare collection would free.
            return error.with_traceback(None)
        # A bug in the host must not let the call through either.
        log.error("[%s] internal error", self.name, exc_info=error)
        return PolicyFault("crash", f"internal error in sandhost: {error!r}")


class LoadedPolicy(Policy, ABC):
    """One version of a policy's code."""

    manifest: Manifest
    broker: Broker

    def __init__(self, entry: Entry, version: Version, services: Services) -> None:
        super().__init__(entry)
        self.version = version
        # With the defaults, once the policy has declared them.
        self.config = version.config
        self.digest = version.digest
        self.services = services
        self.commands: dict[str, CommandSpec] = {}
        self.is_closed = False
        # Known from its code, so that a policy which keeps no state costs no lock and no read.
        self.uses_state, self.uses_project = self.mentions("state"), self.mentions("project")

    def mentions(self, member: str) -> bool:
        # Apart, as `re` finds a pattern many times faster when it starts with a plain character.
        patterns = (rf"\.\s*{member}\b", f'"{member}"', f"'{member}'", rf"\[\[{member}\]\]", r"getattr(?<!\wgetattr)\b")
        sources = (self.version.source, *self.version.modules.values())
        return self.entry.hooks is not None or any(re.search(each, text) for each in patterns for text in sources)

    async def load(self, run_setup: bool = True) -> None:
        """Raises `PolicyFault`, and leaves nothing running, if the policy does not load."""
        try:
            await self._start(run_setup)
        except BaseException:
            await self._close_broker()
            raise

    @abstractmethod
    async def _start(self, run_setup: bool = True) -> None:
        """Calls `_declare`, then runs `setup`."""

    def forget(self, runtime: int) -> None:
        """Frees what was kept for a session."""

    async def _stop(self) -> None:
        """Frees everything."""

    def _declare(self, manifest: Manifest, permissions: Permissions | None = None) -> None:
        try:
            self.config = configured(manifest.settings, self.version.config)
        except WrongSetting as error:
            raise self._misconfigured(str(error)) from None
        self.manifest, self.hooks, self.filters = manifest, manifest.hooks, manifest.filters
        grants, is_hosted = self.entry.grants(self.digest), self.entry.origin == "tenant"
        named = named_permissions(manifest.settings, self.config)
        self.permissions = permissions or Permissions(
            self.name, manifest.permissions, grants, is_hosted, named, self.entry.untrusted_grants
        )
        self.broker = Broker(self.name, self.permissions, self.limits, self.services.network, self.services.log)

    def _misconfigured(self, message: str) -> PolicyFault:
        places = " or ".join(table.source for table in self.entry.tables if "config" in table.keys) or "config.toml"
        place = "" if self.entry.origin in ("embedded", "tenant") else f"{places}: "
        return ConfigFault("load", f"{place}policies.{self.name}.config: {message}")

    def register(self, command: CommandSpec) -> None:
        if self.commands.get(command.verb) != command:
            self.commands[command.verb] = command
            self.services.commands_changed()

    async def close(self) -> None:
        """Lets calls in flight and background requests finish. If cancelled, ends them."""
        try:
            # Polled, so that the end of an event need not look whether anyone waits for it.
            while self.users:
                await asyncio.sleep(0.005)
        finally:
            self.is_closed = True
            await self._stop()
            await self._close_broker()

    async def _close_broker(self) -> None:
        if hasattr(self, "broker"):
            await self.broker.close()
