"""A policy that is a script: its worker, and the calls into it."""

import asyncio
import contextlib
import itertools

import cbor2

from sandhost.config.entry import Entry
from sandhost.config.schema import KIB, MIB
from sandhost.config.settings import regular_expressions
from sandhost.engine.effects import Effects
from sandhost.engine.manifest import read_manifest
from sandhost.engine.policy import Call, Policy, Services
from sandhost.errors import PolicyFault
from sandhost.jail.frames import Ask, Done, Failed, check_json, read_value
from sandhost.jail.worker import Bystander, Worker
from sandhost.languages import LANGUAGES
from sandhost.store.store import Version
from sandhost.text import byte_size, one_line

_call_numbers = itertools.count(1)


class JailedPolicy(Policy):
    def __init__(self, entry: Entry, version: Version, services: Services) -> None:
        super().__init__(entry, version, services)
        self._language = LANGUAGES[entry.suffix]
        self._worker: Worker | None = None
        self._starting: asyncio.Task[None] | None = None

    async def _start(self, run_setup: bool = True) -> None:
        limits = self.limits
        worker = await self.services.supervisor.spawn(self._language.name, limits, self.services.share)
        try:
            async with asyncio.timeout(limits.wall_ms / 1000 + 5):  # the fork server may have to start first
                await self._compile(worker)
            async with asyncio.timeout(limits.wall_ms / 1000):
                if not hasattr(self, "manifest"):
                    await self._read_manifest(worker)
                worker.post(("grant", list(self.permissions.held), cbor2.dumps(self.config)))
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
            "config": cbor2.dumps(self.config),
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
        worker = await self.services.supervisor.spawn(self._language.name, self.limits)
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
        described = read_value(done.answer, "the policy", 16)
        self._declare(read_manifest(described, self.version.source, self._language))
        for key, patterns in regular_expressions(self.manifest.settings, self.config).items():
            # In the worker, because compiling takes time that only there is bounded.
            seconds = self.limits.cpu_seconds(0)
            if isinstance(reply := await worker.request(("compile", patterns, seconds), b"", seconds, 0), Failed):
                raise self._misconfigured(f'the setting "{key}" is not a regular expression: {reply.message[:200]}')

    async def _run(self, call: Call) -> Done:
        while True:
            worker = self._worker
            if worker is None or not worker.alive:
                await asyncio.shield(self._restart())
            else:
                try:
                    return await self._converse(worker, call)
                except Bystander as loss:
                    loss.__traceback__ = None  # a cycle that holds the event
                    call.effects.rewind()
            self._check_running()

    async def _converse(self, worker: Worker, call: Call) -> Done:
        effects, number, size = call.effects, next(_call_numbers), call.event.size
        # Running the top level of a long file, and unpacking a large state, are part of the call.
        seconds = self.limits.cpu_seconds(size + len(call.state))
        aborted = bool(call.ended and call.ended.done())
        data = (call.who, call.state, aborted, self.limits.answer_bytes(size), size)
        frame = ("call", number, call.runtime, seconds, call.entry, call.name, *data)
        turn = worker.request(frame, call.event.data, seconds, size, effects.hear)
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

    def _restart(self) -> asyncio.Task[None]:
        if self._starting is None or self._starting.done():
            self._starting = asyncio.create_task(self._start())
            # A failure is the fault of whichever calls wait for it; there may be none.
            self._starting.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._starting

    def recover(self) -> None:
        if self._worker and not self._worker.alive and not self._closed:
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
