"""A policy that is a script: starting its worker, and starting another when that dies."""

import asyncio
import contextlib

import cbor2

from sandhost.config.entry import Entry
from sandhost.config.schema import KIB, MIB
from sandhost.config.settings import regular_expressions
from sandhost.errors import PolicyFault
from sandhost.jail.frames import Done, Failed, check_json, read_value
from sandhost.jail.worker import Worker
from sandhost.model.host_calls import signatures
from sandhost.model.languages import LANGUAGES
from sandhost.policies.call import AwaitedCall, Call
from sandhost.policies.manifest import line_of, read_manifest
from sandhost.policies.policy import LoadedPolicy, Services
from sandhost.policies.worker_run import WorkerRun, fault_of
from sandhost.storage.versions import Version
from sandhost.util.text import one_line
from sandhost.views.packing import Packed


class JailedPolicy(LoadedPolicy):
    def __init__(self, entry: Entry, version: Version, services: Services) -> None:
        super().__init__(entry, version, services)
        self._language = LANGUAGES[entry.suffix]
        self._worker: Worker | None = None
        self._starting: asyncio.Task[None] | None = None

    def run(self, call: Call) -> WorkerRun:
        run = WorkerRun(self, call, self._send)
        self._send(run)
        return run

    def _send(self, run: WorkerRun) -> None:
        worker = self._worker
        if worker and worker.alive:
            run.send_to(worker)
        elif self.is_closed:
            asyncio.get_running_loop().call_soon(run.end, PolicyFault("crash", "the host has stopped"))
        else:
            self._restart().add_done_callback(lambda started: self._send_after(started, run))

    def _send_after(self, started: asyncio.Task[None], run: WorkerRun) -> None:
        if not started.cancelled() and (error := started.exception()):
            run.end(error if isinstance(error, PolicyFault) else PolicyFault("crash", f"internal error: {error!r}"))
        elif not run.is_over:
            self._send(run)

    async def _start(self, run_setup: bool = True) -> None:
        limits = self.limits
        worker = await self.services.supervisor.spawn(self._language.name, limits, self.services.cpu_usage)
        try:
            async with asyncio.timeout(limits.wall_ms / 1000 + 5):  # the fork server may have to start first
                await self._compile(worker)
            async with asyncio.timeout(limits.wall_ms / 1000):
                if not hasattr(self, "manifest"):
                    await self._read_manifest(worker)
                worker.post(("grant", list(self.permissions.held), cbor2.dumps(self.config)))
                if self.manifest.has_setup and run_setup:
                    await self._call(worker, AwaitedCall("setup"))
        except BaseException as error:
            worker.stop("crash", "the policy did not load")
            if isinstance(error, TimeoutError):
                raise self.past_deadline() from None
            raise
        self._worker = worker

    async def _call(self, worker: Worker, call: AwaitedCall) -> Done:
        """While the policy loads, when there is no other worker to go on in."""
        run = WorkerRun(self, call, lambda run: run.end(PolicyFault("crash", "the worker died")))
        run.send_to(worker)
        return await call.result(run)

    async def _compile(self, worker: Worker) -> None:
        limits = self.limits
        policy = {
            "file": one_line(self.entry.path.name),
            "source": self.version.source,
            "modules": self.version.modules,
            "host_folders": cbor2.dumps(self.services.host_folders),
            "host_calls": cbor2.dumps(signatures()),
            "config": cbor2.dumps(self.config),
            "depth": limits.depth,
            "memory_bytes": int(limits.memory_mib * MIB),
            "worker_memory_bytes": int(limits.worker_memory_mib * MIB),
            "state_bytes": int(limits.state_kib * KIB),
            "log_bytes": int(limits.log_kib * KIB),
        }
        seconds = limits.cpu_seconds(len(self.version.source))
        if isinstance(reply := await worker.ask(("load", policy, seconds), seconds), Failed):
            raise fault_of(reply, limits)

    async def read_data(self) -> object:
        """The table that the file returns, for a file that is data and not a policy."""
        worker = await self.services.supervisor.spawn(self._language.name, self.limits)
        try:
            await self._compile(worker)
            done = await self._call(worker, AwaitedCall("data"))
        finally:
            worker.stop("crash", "the file has been read")
        value = read_value(done.answer, "the file's table", self.limits.depth)
        check_json(value, "the file's table")
        return value

    async def _read_manifest(self, worker: Worker) -> None:
        described = read_value((await self._call(worker, AwaitedCall("describe"))).answer, "the policy", 16)
        self._declare(read_manifest(described, self.version.source, self._language))
        for key, patterns in regular_expressions(self.manifest.settings, self.config).items():
            if problem := await self._syntax_problem(worker, patterns):
                raise self._misconfigured(f'the setting "{key}" is not a regular expression: {problem}')
        for hook, patterns in ((hook, list(each.values())) for hook, each in self.filters.items()):
            if problem := await self._syntax_problem(worker, patterns):
                line = line_of("match", self.version.source)
                raise PolicyFault("load", f'"match" for "{hook}" has a wrong pattern: {problem}', line)

    async def _syntax_problem(self, worker: Worker, patterns: list[str]) -> str | None:
        """Compiling takes time, which only in the worker is bounded."""
        try:
            await self._call(worker, AwaitedCall("match", Packed.of([[pattern, []] for pattern in patterns])))
        except PolicyFault as fault:
            return fault.message[:200]
        return None

    def _restart(self) -> asyncio.Task[None]:
        if self._starting is None or self._starting.done():
            self._starting = asyncio.create_task(self._start())
            # A failure is the fault of whichever calls wait for it; there may be none.
            self._starting.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._starting

    def recover(self) -> None:
        if self._worker and not self._worker.alive and not self.is_closed:
            self._restart()

    def forget(self, runtime: int) -> None:
        if self._worker and self._worker.alive:
            self._worker.post(("close", runtime))

    async def _stop(self) -> None:
        if self._starting:
            self._starting.cancel()
            with contextlib.suppress(asyncio.CancelledError, PolicyFault):
                await self._starting
        if self._worker:
            self._worker.stop("crash", "the host stopped")
