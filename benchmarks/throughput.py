"""Decisions a second of `sandhost serve`, in turns with OPA's server. Both have one rule, and log each decision.

For a quick comparison, set BENCH_ROUNDS and BENCH_SECONDS. BENCH_WORKERS is given to `serve --workers`.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from statistics import median
from typing import NamedTuple

from benchmarks import inputs, load, peers
from benchmarks.common import POLICIES, Scratch, cpu_seconds, family, is_jailed, scratch, table
from benchmarks.interfaces import Http
from tests.support.postgres import INITDB, Postgres, free_port

ROUNDS = int(os.environ.get("BENCH_ROUNDS") or 5)
SECONDS = int(os.environ.get("BENCH_SECONDS") or 3)
WORKERS = int(os.environ.get("BENCH_WORKERS") or 0)
SESSIONS = 100


class Rival(NamedTuple):
    # Takes the seconds for which to send.
    send: Callable[[int], Awaitable[load.Load]]
    pid: int
    database_pid: int | None = None

    def cpu_seconds(self) -> list[float]:
        """So far: of the server's own processes, of its policies' workers, and of PostgreSQL."""
        processes = family(self.pid)
        jailed = list(filter(is_jailed, processes))
        database = family(self.database_pid) if self.database_pid else []
        return [cpu_seconds(each) for each in (set(processes) - set(jailed), jailed, database)]

    async def measure(self) -> list[float]:
        """Decisions a second, and then each of `cpu_seconds` in microseconds a decision."""
        before = self.cpu_seconds()
        sent = await self.send(SECONDS)
        costs = (1e6 * (now - then) / sent.answers for then, now in zip(before, self.cpu_seconds(), strict=True))
        return [sent.per_second(0.1), *costs]


def events() -> list[dict]:
    return [inputs.event_line(command, f"s{number % SESSIONS}") for number, command in enumerate(inputs.mixed(2000))]


@contextlib.asynccontextmanager
async def opa(home: Scratch, lines: list[dict]) -> AsyncIterator[Rival]:
    port = free_port()
    options = ["--server", f"--addr=127.0.0.1:{port}", "--skip-version-check", "--log-level=error"]
    with (home.folder / "opa.log").open("wb") as log:
        process = await asyncio.create_subprocess_exec(
            *(peers.OPA, "run", *options, "--set=decision_logs.console=true", POLICIES / "rule.rego"),
            env=home.environment,
            stderr=log,
        )
    try:
        await asyncio.sleep(2)
        url = f"http://127.0.0.1:{port}/v1/data/rule/decision"
        yield Rival(partial(load.over_http, url, "none", [{"input": line} for line in lines]), process.pid)
        assert b"no recursive deletes" in (home.folder / "opa.log").open("rb").read(1 << 20)
    finally:
        process.terminate()
        await process.wait()


async def main() -> None:
    lines = events()
    async with contextlib.AsyncExitStack() as stack:
        rivals = {"OPA, HTTP": await stack.enter_async_context(opa(stack.enter_context(scratch()), lines))}
        servers = [("Lua", "rule.lua", None), ("Lua behind a filter", "filtered.lua", None)]
        if INITDB:
            servers.append(("Lua on PostgreSQL", "rule.lua", stack.enter_context(Postgres())))
        for name, policy, cluster in [*servers, ("Starlark", "rule.star", None)]:
            server = Http(stack.enter_context(scratch(policy)), cluster and cluster.url, WORKERS)
            await stack.enter_async_context(server)
            for way, send, route in (("stream", load.over_the_stream, "stream"), ("HTTP", load.over_http, "events")):
                sending = partial(send, f"{server.url}/v1/{route}", server.tokens["token"], lines)
                rivals[f"{name}, {way}"] = Rival(sending, server.pid, cluster and cluster.pid)
            # Each process loads the policy, and builds its sessions' runtimes.
            await sending(1)
        rounds = [{name: await rival.measure() for name, rival in rivals.items()} for _ in range(ROUNDS)]
    medians = {name: list(map(median, zip(*(each[name] for each in rounds), strict=True))) for name in rivals}
    theirs = medians["OPA, HTTP"][0]
    table(
        ["Server", "Decisions a second", "Of OPA's", "CPU µs a decision: server", "Policy workers", "PostgreSQL"],
        [(name, rate, rate / theirs, *(cost or "" for cost in costs)) for name, (rate, *costs) in medians.items()],
    )
