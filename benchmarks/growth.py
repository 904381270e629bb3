"""How time and memory grow with the size of an event, the number of sessions and the rows of the log."""

import asyncio
import contextlib
import os
import sqlite3
from itertools import pairwise
from pathlib import Path

from benchmarks import inputs, interfaces
from benchmarks.common import family_mib, in_turns, milliseconds, peak_mib, scratch, table

SIZES = (200, 10**4, 10**5, 10**6, 10**7)
SESSIONS = (100, 1000, 10_000)
ROWS = (10**4, 10**5, 10**6)


def steepest(figures: list[float]) -> float:
    """The worst ratio between two neighbours, the second of which is for ten times the input."""
    return max(larger / smaller for smaller, larger in pairwise(figures))


async def by_size(kind: type[interfaces.Client], policy: str | None) -> list[float]:
    times, peaks = [], []
    with scratch(*filter(None, [policy])) as home:
        async with kind(home) as client:
            for size in SIZES:
                command = inputs.document(size)
                assert (await client.ask(command)).verdict == "continue"
                times += (await in_turns({"": client.ask}, [command] * (7 if size > 10**6 else 25))).values()
                peaks.append(peak_mib(client.pid))
    return [*times, steepest(times[1:]), steepest(peaks[1:])]


async def by_sessions(kind: type[interfaces.Client], policy: str) -> list[float]:
    """The new sessions take turns, make three calls each, and save state."""
    totals, sizes, done, taken = [], [], 0, 0.0
    with scratch(policy) as home:
        async with kind(home) as client:
            await client.ask("ls")
            for count in SESSIONS[: 2 if kind is interfaces.Hook else None]:
                for session in [*range(done, count)] * 3:
                    taken += await milliseconds(client.ask("git status", f"s{session}"))
                done = count
                totals.append(taken)
                sizes.append(family_mib(client.pid))
    return [done, taken / done / 3, sizes[-1], steepest(totals), steepest(sizes)]


def grow_log(path: Path, rows: int) -> None:
    """Copies the log's own records until it has that many."""
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as database:
        columns = ", ".join(name for _, name, *_ in database.execute("PRAGMA table_info(decisions)") if name != "id")
        while (missing := rows - database.execute("SELECT count(*) FROM decisions").fetchone()[0]) > 0:
            copy = f"INSERT INTO decisions ({columns}) SELECT {columns} FROM decisions LIMIT ?"
            with database:
                database.execute(copy, [min(missing, 50_000)])
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


async def by_rows() -> list[list[object]]:
    times: dict[str, list[float]] = {}
    with scratch("rule.lua") as home:
        async with interfaces.Hook(home) as hook, interfaces.Http(home) as server:
            async with interfaces.Api(home) as api:
                for number, command in enumerate(inputs.harmless(1000)):
                    await asyncio.gather(api.ask(command, f"s{number}"), server.ask(command, f"s{number}"))

            async def get(path: str) -> None:
                status, fields = await server.request("GET", path, server.tokens["admin_token"])
                assert status == 200, fields

            work = {
                "A call that the installed hook blocks": lambda _: hook.ask("rm -rf ~"),
                "A call that the server blocks": lambda _: server.ask("rm -rf ~"),
                "`sandhost log`": lambda _: home.sandhost("log"),
                "`sandhost log`, for a session that has no row": lambda _: home.sandhost("log", "--session", "none"),
                "`GET /v1/decisions`": lambda _: get("/v1/decisions"),
                "`GET /v1/stats`": lambda _: get("/v1/stats"),
            }
            for rows in ROWS:
                for path in home.data.glob("*.db"):
                    grow_log(path, rows)
                os.sync()
                for name, taken in (await in_turns(work, [""] * 5)).items():
                    times.setdefault(name, []).append(taken)
    return [[name, *each, steepest(each)] for name, each in times.items()]


async def main() -> None:
    cases = [(name, kind, "rule.lua") for name, kind in interfaces.ALL.items()]
    cases += [("Python API, Starlark", interfaces.Api, "rule.star"), ("Installed hook, guards", interfaces.Hook, None)]
    table(
        ["ms for a command of", "200 B", "10 kB", "100 kB", "1 MB", "10 MB", "Steepest step: time", "Peak memory"],
        [[name, *await by_size(kind, policy)] for name, kind, policy in cases],
    )
    cases = [(name, kind, "counter.lua") for name, kind in interfaces.ALL.items() if kind is not interfaces.Api]
    cases.append(("Stream, Starlark", interfaces.Stream, "counter.star"))
    table(
        ["Interface", "Sessions", "ms a call", "MiB", "Steepest step: time", "Memory"],
        [[name, *await by_sessions(kind, policy)] for name, kind, policy in cases],
    )
    table(["ms with a log of", "10,000 rows", "100,000", "1,000,000", "Steepest step"], await by_rows())
