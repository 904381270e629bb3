"""One interface's part of the soak."""

import asyncio
import contextlib
import random
import sqlite3
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import psutil

from benchmarks.common import family, family_mib, is_jailed, scratch
from benchmarks.interfaces import Client
from benchmarks.soak.agent import Agent, Findings
from benchmarks.soak.mishaps import Mishaps
from tests.support.postgres import Postgres

# A policy that was rested is back within a minute.
_RECOVERY_SECONDS = 90
_MOST_GROWTH_MIB = 12


class Reading(NamedTuple):
    host_mib: float
    all_mib: float
    descriptors: int
    processes: int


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
            self._agents = [Agent(f"a{number}", client, self.findings, self._seed) for number in range(self._count)]
            async with Mishaps(client, self._seed, cluster) as mishaps:
                await self._recover()  # a policy must load once, to have a good version
                await self._phase(0.35, [mishaps.kill_host, *mishaps.kinds])
                for end, kinds in ((0.5, mishaps.kinds), (0.85, mishaps.kinds), (0.9, []), (1, [])):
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

    async def _recover(self) -> None:
        """Refusing everything would pass the other checks."""
        end = time.time() + _RECOVERY_SECONDS
        while not all([await agent.step_everywhere() for agent in self._agents]):
            if time.time() > end:
                self.findings.violations.append(f"it did not recover: {self.findings.last_refusal}")
                return
            await asyncio.sleep(0.5)

    async def _read(self) -> Reading:
        """The least of a few, as a reload or a request of the host's own may be under way."""
        readings = []
        while len(readings) < 4:
            await asyncio.sleep(0.3)
            with contextlib.suppress(psutil.NoSuchProcess):
                processes = family(self._client.pid)
                host_mib = max(each.memory_info().rss for each in processes if not is_jailed(each)) / 2**20
                descriptors = sum(each.num_fds() for each in processes)
                readings.append((host_mib, family_mib(self._client.pid), descriptors, len(processes)))
        return Reading(*map(min, zip(*readings, strict=True)))

    @property
    def change(self) -> tuple[Reading, Reading]:
        """From the middle to the end; for the workers' memory, from when they were last replaced."""
        first, _, calm, last = self.readings
        return first._replace(all_mib=calm.all_mib), last

    async def _check_the_end(self) -> None:
        counts, violations, (first, last) = self.findings.counts, self.findings.violations, self.change
        if self._client.strays:
            violations.append(f"{self._client.strays} answers came twice, or unasked")
        if last.host_mib > first.host_mib + _MOST_GROWTH_MIB or last.all_mib > first.all_mib + 2 * _MOST_GROWTH_MIB:
            violations.append(f"memory grew from {first} to {last}")
        # A server has a connection for each request that was ever under way at once.
        if last.descriptors > first.descriptors + 4 or last.processes > first.processes:
            violations.append(f"descriptors or processes grew from {first} to {last}")
        if (logged := len(await self._client.records(verdict="approve"))) < counts["approved"]:
            violations.append(f"the log has {logged} of {counts['approved']} approvals")
        if not self._on_postgres:
            (path,) = self._client.home.data.glob("*.db")
            with contextlib.closing(sqlite3.connect(path)) as database:
                if (health := database.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
                    violations.append(f"the store is damaged: {health}")
        for log in (self._client.log, self._client.home.data / "host.log"):
            if log.exists() and "Traceback" in (text := log.read_text()):
                violations.append(f"{log.name} has a traceback: {text[text.index('Traceback') :][:3000]}")
