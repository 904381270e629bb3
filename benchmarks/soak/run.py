"""One interface's part of the soak."""

import asyncio
import contextlib
import random
import sqlite3
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import psutil

from benchmarks.common import family, is_jailed, scratch
from benchmarks.interfaces import Client
from benchmarks.interfaces.hosted import Hosted
from benchmarks.soak.agent import Agent
from benchmarks.soak.checks import Checks
from benchmarks.soak.findings import Findings
from benchmarks.soak.mishaps import Mishaps, is_reader
from benchmarks.soak.releases import Releases
from sandhost.broker import reaper
from sandhost.storage.log import building
from tests.support.postgres import Postgres

# A policy that was rested is back within a minute.
_RECOVERY_SECONDS = 90
_READING_SECONDS = 30
_MOST_GROWTH_MIB = 12
_MOST_IDLE_READERS = 2


class Reading(NamedTuple):
    host_mib: float
    all_mib: float
    descriptors: int
    processes: int
    # Those that read the disk come and go, so they count apart. Reapers and the index's builder are left out.
    reader_mib: float


class SoakRun:
    def __init__(self, kind: type[Client], agents: int, pause: float, seed: int, on_postgres: bool = False) -> None:
        """Each of the agents pauses for that many seconds after an answer."""
        self.findings = Findings()
        self.readings: list[Reading] = []
        self._kind, self._count, self._pause, self._seed = kind, agents, pause, seed
        self._on_postgres = on_postgres

    async def run(self, progress: Callable[[], float]) -> None:
        """`progress` goes from 0 to 1. A kill hides a leak, so first the host is spared, and then the workers too."""
        self._progress = progress
        with scratch() as home, Postgres() if self._on_postgres else contextlib.nullcontext() as cluster:
            self._client = client = self._kind(home, cluster.url) if cluster else self._kind(home)
            releases = Releases(client, self.findings, self._seed) if isinstance(client, Hosted) else None
            self._checks = checks = Checks(client, self.findings, releases)
            # The witness acts only between mishaps.
            self._witness, *self._agents = (
                Agent(f"a{number}", client, self.findings, checks.kinds, self._seed)
                for number in range(self._count + 1)
            )
            async with Mishaps(client, self._seed, cluster) as mishaps:
                all_kinds = mishaps.kinds
                if releases:
                    assert await releases.push(), self.findings.last_refusal
                    all_kinds = [*all_kinds, releases.push, releases.push_broken, releases.roll_back]
                await self._recover()  # a policy must load once, to have a good version
                await self._phase(0.35, [mishaps.kill_host, *all_kinds])
                await self._witness.warm_up()
                for end, kinds in ((0.5, all_kinds), (0.85, all_kinds), (0.9, []), (1, [])):
                    await self._phase(end, kinds)
                    await self._recover()
                    self.readings.append(await self._read())
                await self._check_the_end()

    async def _phase(self, end: float, kinds: list) -> None:
        """Each kind of mishap happens at least once."""
        chance, is_over = random.Random(f"{self._seed} {self._kind.__name__} {end}"), False

        async def keep_acting(agent: Agent) -> None:
            while not is_over:
                await agent.act(may_fault=bool(kinds))
                await asyncio.sleep(self._pause)

        async with asyncio.TaskGroup() as tasks:
            for agent in self._agents:
                tasks.create_task(keep_acting(agent))
            for mishap in chance.sample(kinds, len(kinds)):
                await self._after(chance.uniform(0, 0.5), mishap)
            await asyncio.sleep(1)
            while self._progress() < end:
                await self._after(chance.uniform(0, 2), chance.choice(kinds or [None]))
            is_over = True

    async def _after(self, seconds: float, mishap: Callable[[], Awaitable[bool]] | None) -> None:
        await asyncio.sleep(seconds)
        if mishap:
            self.findings.counts[mishap.__name__] += await mishap()
            if mishap.__name__ == "fill_disk":
                # What a local host could not save is only in its memory until its next try, so a kill would lose it.
                await self._until(self._witness.step_everywhere)

    async def _recover(self) -> None:
        """Refusing everything would pass the other checks."""
        for attempt in (*(agent.step_everywhere for agent in self._agents), self._witness.check_everything):
            await self._until(attempt)

    async def _until(self, attempt: Callable[[], Awaitable[bool]]) -> None:
        end = time.time() + _RECOVERY_SECONDS
        # After a violation, such as lost state, it may never be served again.
        while not (self.findings.violations or await attempt()):
            if time.time() > end:
                self.findings.violate(f"it did not recover: {self.findings.last_refusal}")
            await asyncio.sleep(0.5)

    async def _read(self) -> Reading:
        """The least of a few, as a reload or a request of the host's own may be under way."""
        readings, counts, end = [], [], time.time() + _READING_SECONDS
        while len(readings) < 4:
            if time.time() > end:
                self.findings.violate("the host has ended, or has left a zombie")
                return Reading(0, 0, 0, 0, 0)
            await asyncio.sleep(0.3)
            with contextlib.suppress(psutil.NoSuchProcess):
                everyone = family(self._client.pid)
                readers = list(filter(is_reader, everyone))
                reapers = [each for each in everyone if reaper.__file__ in each.cmdline()]
                builders = [each for each in everyone if building.__name__ in each.cmdline()]
                processes = [each for each in everyone if each not in readers + reapers + builders]
                host_mib = max(each.memory_info().rss for each in processes if not is_jailed(each)) / 2**20
                all_mib = sum(each.memory_full_info().pss for each in processes) / 2**20
                descriptors = sum(each.num_fds() for each in processes)
                reader_mib = max((each.memory_info().rss for each in readers), default=0) / 2**20
                readings.append((host_mib, all_mib, descriptors, len(processes), reader_mib))
                counts.append((len(readers), len(reapers)))
        idle_readers, idle_reapers = map(min, zip(*counts, strict=True))
        if idle_readers > _MOST_IDLE_READERS or idle_reapers > 1:
            self.findings.violate(f"{idle_readers} readers of the disk and {idle_reapers} reapers are left")
        return Reading(*map(min, zip(*readings, strict=True)))

    @property
    def change(self) -> tuple[Reading, Reading]:
        """From the middle to the end; for the workers' and readers' memory, from when they were last replaced."""
        first, _, calm, last = self.readings
        return first._replace(all_mib=calm.all_mib, reader_mib=calm.reader_mib), last

    async def _check_the_end(self) -> None:
        counts, violations, (first, last) = self.findings.counts, self.findings.violations, self.change
        if self._client.strays:
            violations.append(f"{self._client.strays} answers came twice, or unasked")
        await self._checks.check_the_end()
        own_growth = max(last.host_mib - first.host_mib, last.reader_mib - first.reader_mib)
        if own_growth > _MOST_GROWTH_MIB or last.all_mib > first.all_mib + 2 * _MOST_GROWTH_MIB:
            violations.append(f"memory grew from {first} to {last}")
        # A server has a connection for each request that was ever under way at once.
        if last.descriptors > first.descriptors + 4 or last.processes > first.processes:
            violations.append(f"descriptors or processes grew from {first} to {last}")
        if (logged := len(await self._client.records(verdict="approve"))) < counts["approved"]:
            violations.append(f"the log has {logged} of {counts['approved']} approvals")
        for path in self._client.home.data.glob("*.db"):
            with contextlib.closing(sqlite3.connect(path)) as database:
                if (health := database.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
                    violations.append(f"{path.name} is damaged: {health}")
        for log in (self._client.log, self._client.home.data / "host.log"):
            if log.exists() and "Traceback" in (text := log.read_text()):
                violations.append(f"{log.name} has a traceback: {text[text.index('Traceback') :][:3000]}")
