"""One loaded version of a policy: its worker, and the calls into it."""

import asyncio
import contextlib
import itertools
import shlex
import time
from collections.abc import Callable
from typing import NamedTuple

import cbor2

from sandhost.broker.fetch import Fetcher, Network
from sandhost.catalogue import PROMPT_PRE, TOOL_PERMISSION
from sandhost.config.roster import Entry
from sandhost.config.schema import KIB, MIB
from sandhost.decisions import HOST, Fault
from sandhost.engine.effects import CommandSpec, Effects
from sandhost.engine.manifest import Manifest, read_manifest
from sandhost.errors import FaultKind, PolicyFault
from sandhost.jail.frames import Ask, Done, Failed, check_json, read_value
from sandhost.jail.supervisor import Supervisor
from sandhost.jail.worker import Bystander, Worker
from sandhost.logs import log
from sandhost.permissions import Permissions
from sandhost.store.store import Version
from sandhost.text import byte_size, one_line
from sandhost.worker.wire import SETUP_RUNTIME

_EMPTY = cbor2.dumps({})
_STRIKES = ("cpu", "memory", "deadline", "size", "crash", "load")
_STRIKES_BEFORE_REST = 5
_LONGEST_REST = 60

_call_numbers = itertools.count(1)


class Services(NamedTuple):
    """What the host lends to its policies."""

    supervisor: Supervisor
    network: Network = Network()
    commands_changed: Callable[[], None] = lambda: None
    host_folders: tuple[str, ...] = ()


class Call(NamedTuple):
    effects: Effects
    entry: str
    name: str = ""
    runtime: int = SETUP_RUNTIME
    who: bytes = _EMPTY
    event: bytes = _EMPTY
    state: bytes = _EMPTY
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
        self.permissions = Permissions(entry.name, (), entry.grants)
        self.digest: str | None = None

    def require(self, permission: str) -> None:
        if permission not in self.permissions:
            raise PolicyFault("permission", self.permissions.refusal(permission))

    def describe(self, fault: PolicyFault) -> Fault:
        """The fault as the person reads it."""
        if self.name == HOST:
            return Fault(HOST, fault.kind, one_line(fault.message, 900))
        detail = one_line(self.problem or fault.at(self.entry.path.name), 700).rstrip(".")
        switch = shlex.join(["sandhost", "disable", self.name])
        return Fault(self.name, fault.kind, one_line(f'policy "{self.name}": {detail} (to switch it off: {switch})'))


class Policy(Slot):
    manifest: Manifest
    fetcher: Fetcher

    def __init__(self, entry: Entry, version: Version, services: Services) -> None:
        super().__init__(entry)
        self.version = version
        self.digest = version.digest
        self.services = services
        self.commands: dict[str, CommandSpec] = {}
        self._worker: Worker | None = None
        self._starting: asyncio.Task[None] | None = None
        self._strikes = 0
        self._last_strike: FaultKind = "crash"
        self._resting_until = 0.0
        self._users = 0
        self._unused: asyncio.Future[None] | None = None

    async def load(self, run_setup: bool = True) -> None:
        """Raises `PolicyFault`, and leaves nothing running, if the policy does not load."""
        try:
            await self._start(run_setup)
        except BaseException:
            await self._close_fetcher()
            raise

    async def _start(self, run_setup: bool = True) -> None:
        limits = self.limits
        worker = await self.services.supervisor.spawn(limits)
        try:
            async with asyncio.timeout(limits.wall_ms / 1000 + 5):  # the fork server may have to start first
                await self._compile(worker)
            async with asyncio.timeout(limits.wall_ms / 1000):
                if not hasattr(self, "manifest"):
                    await self._read_manifest(worker)
                worker.post(("grant", list(self.permissions.held)))
                if self.manifest.has_setup and run_setup:
                    await self._converse(worker, Call(Effects(self, None, []), "setup"))
        except BaseException as error:
            worker.stop("crash", "the policy did not load")
            if isinstance(error, TimeoutError):
                raise self.past_deadline() from None
            raise
        self._worker = worker

    async def _compile(self, worker: Worker) -> None:
        limits = self.limits
        policy = {
            "file": one_line(self.entry.path.name),
            "source": self.version.source,
            "modules": self.version.modules,
            "host_folders": cbor2.dumps(self.services.host_folders),
            "config": cbor2.dumps(self.version.config),
            "depth": limits.depth,
            "memory_bytes": int(limits.memory_mib * MIB),
            "worker_memory_bytes": int(limits.worker_memory_mib * MIB),
            "state_bytes": int(limits.state_kib * KIB),
            "log_bytes": int(limits.log_kib * KIB),
        }
        seconds = limits.cpu_seconds(len(self.version.source))
        reply = await worker.request(("load", policy, seconds), b"", seconds, 0)
        if isinstance(reply, Failed):
            raise self._failure(reply)

    async def read_data(self) -> object:
        """The table that the file returns, for a file that is data and not a policy."""
        worker = await self.services.supervisor.spawn(self.limits)
        try:
            await self._compile(worker)
            done = await self._converse(worker, Call(Effects(self, None, []), "data"))
        finally:
            worker.stop("crash", "the file has been read")
        value = read_value(done.answer, "the file's table", self.limits.depth)
        check_json(value, "the file's table")
        return value

    async def _read_manifest(self, worker: Worker) -> None:
        done = await self._converse(worker, Call(Effects(self, None, []), "describe"))
        self.manifest = read_manifest(read_value(done.answer, "the policy", 8), self.version.source)
        self.hooks = self.manifest.hooks
        self.permissions = Permissions(self.name, self.manifest.permissions, self.entry.grants)
        self.fetcher = Fetcher(self.name, self.permissions, self.limits, self.services.network)

    async def call(self, call: Call) -> Done:
        """The caller sets the deadline, by cancelling, and reports the outcome to `record`."""
        while True:
            worker = self._worker
            if self._strikes >= _STRIKES_BEFORE_REST and (left := self._resting_until - time.monotonic()) > 0:
                raise PolicyFault(
                    self._last_strike, f"is resting for {left:.1f} s more, after {self._strikes} faults in a row"
                )
            if worker is None or not worker.alive:
                await asyncio.shield(self._restart())
                continue
            try:
                return await self._converse(worker, call)
            except Bystander:
                call.effects.rewind()

    async def _converse(self, worker: Worker, call: Call) -> Done:
        effects, number, size = call.effects, next(_call_numbers), len(call.event)
        # Running the top level of a long file, and unpacking a large state, are part of the call.
        seconds = self.limits.cpu_seconds(size + len(call.state))
        aborted = bool(call.ended and call.ended.done())
        data = (call.who, call.state, aborted, self.limits.answer_bytes(size))
        frame = ("call", number, call.runtime, seconds, call.entry, call.name, *data)
        turn = worker.request(frame, call.event, seconds, size, effects.hear)
        try:
            while isinstance(reply := await turn, Ask) and not effects.fault:
                answer = await effects.reply(reply, call.ended)
                turn = worker.request(("resume", number), answer, seconds, size, effects.hear)
            if effects.fault:
                raise effects.fault
        except BaseException:
            if worker.is_running(turn):
                worker.stop("deadline", "the call was abandoned")
            worker.post(("drop", number))
            raise
        if isinstance(reply, Failed):
            raise self._failure(reply)
        assert isinstance(reply, Done)
        return reply

    def _failure(self, failed: Failed) -> PolicyFault:
        if failed.kind == "memory":
            limit = byte_size(int(self.limits.memory_mib * MIB))
            return PolicyFault("memory", f"used more than its {limit} of memory", failed.line)
        return PolicyFault(failed.kind, failed.message[:2000], failed.line and max(0, min(failed.line, 1 << 31)))

    def past_deadline(self) -> PolicyFault:
        return PolicyFault("deadline", f"did not answer within {self.limits.wall_ms / 1000:g} s")

    def _restart(self) -> asyncio.Task[None]:
        if self._starting is None or self._starting.done():
            self._starting = asyncio.create_task(self._start())
            # A failure is the fault of whichever calls wait for it; there may be none.
            self._starting.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._starting

    def record(self, fault: PolicyFault | None) -> None:
        """Counts limits and crashes in a row, and rests the policy after too many."""
        now = time.monotonic()
        if now < self._resting_until:
            return
        if fault is None or fault.kind not in _STRIKES:
            self._strikes = 0
            return
        self._strikes += 1
        self._last_strike = fault.kind
        if self._strikes >= _STRIKES_BEFORE_REST:
            seconds = min(2 ** min(self._strikes - _STRIKES_BEFORE_REST, 10), _LONGEST_REST)
            self._resting_until = now + seconds
            log.warning("[%s] resting for %d s after %d faults in a row", self.name, seconds, self._strikes)
        elif self._worker and not self._worker.alive:
            self._restart()

    def register(self, command: CommandSpec) -> None:
        if self.commands.get(command.verb) != command:
            self.commands[command.verb] = command
            self.services.commands_changed()

    def forget(self, runtime: int) -> None:
        if self._worker and self._worker.alive:
            self._worker.post(("close", runtime))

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
            if self._starting:
                self._starting.cancel()
                with contextlib.suppress(asyncio.CancelledError, PolicyFault):
                    await self._starting
            self._strikes, self._resting_until = _STRIKES_BEFORE_REST, float("inf")
            if self._worker:
                self._worker.stop("crash", "the host stopped")
            await self._close_fetcher()

    async def _close_fetcher(self) -> None:
        if hasattr(self, "fetcher"):
            await self.fetcher.close()
