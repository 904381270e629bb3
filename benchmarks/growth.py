"""How time and memory grow with the size of an event, the number of sessions and the rows of the log."""

import asyncio
import os
import time
from itertools import pairwise
from pathlib import Path

from benchmarks import inputs, interfaces
from benchmarks.common import SANDHOST, family, family_mib, in_turns, milliseconds, scratch, table
from benchmarks.interfaces.hook import run
from sandhost.config.edit import enable_default_guards
from sandhost.home import Home
from sandhost.server.accounts import Accounts
from sandhost.server.database import open_database
from sandhost.server.ledger import Ledger
from sandhost.store.decisions import DecisionLog, LoggedTool, Record
from sandhost.store.store import Store

SIZES = (200, 10**4, 10**5, 10**6, 10**7)
SESSIONS = (100, 1000, 10_000)
ROWS = (10**4, 10**5, 10**6)


def steepest(figures: list[float]) -> float:
    """The worst ratio between two neighbours, the second of which is for ten times the input."""
    return max(larger / smaller for smaller, larger in pairwise(figures))


def peak_mib(pid: int) -> float:
    """The sum of the most that each process of the family has ever held."""
    lines = (line for each in family(pid) for line in Path(f"/proc/{each.pid}/status").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


async def by_size(kind: type[interfaces.Client], policy: str | None) -> list[float]:
    times, peaks = [], []
    with scratch(*filter(None, [policy])) as home:
        if not policy:
            enable_default_guards(Home(home.settings, home.data))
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


def records(start: int, end: int) -> list[Record]:
    commands, now = inputs.harmless(end - start), time.time()
    return [
        Record(
            now,
            "claude",
            f"s{number % 1000}",
            "tool:permission",
            "continue",
            1,
            tool=LoggedTool("Bash", "execute", [command]),
        )
        for number, command in enumerate(commands)
    ]


async def by_rows() -> list[list[object]]:
    times: dict[str, list[float]] = {}
    with scratch("rule.lua") as home:
        async with interfaces.Hook(home) as hook, interfaces.Http(home) as server:
            local, database = DecisionLog(Store(home.data / "sandhost.db")), open_database(server.database)
            ledger, (account,) = Ledger(database), await Accounts(database).all()

            async def command(*arguments: str) -> None:
                await asyncio.to_thread(run, home, [*SANDHOST, *arguments])

            async def get(path: str) -> None:
                headers = {"authorization": f"Bearer {server.tokens['admin_token']}"}
                await (await server.http.get(path, headers=headers, raise_for_status=True)).read()

            work = {
                "A call that the installed hook blocks": lambda _: hook.ask("rm -rf ~"),
                "A call that the server blocks": lambda _: server.ask("rm -rf ~"),
                "`sandhost log`": lambda _: command("log"),
                "`sandhost log`, for a session that has no row": lambda _: command("log", "--session", "none"),
                "`GET /v1/decisions`": lambda _: get("/v1/decisions"),
                "`GET /v1/stats`": lambda _: get("/v1/stats"),
            }
            for start, end in pairwise((0, *ROWS)):
                for first in range(start, end, 5000):
                    for record in records(first, first + 5000):
                        local.add(record)
                        ledger.add(account.id, record)
                    local.flush()
                    await ledger.flush()
                os.sync()
                for name, taken in (await in_turns(work, [""] * 5)).items():
                    times.setdefault(name, []).append(taken)
            await ledger.close()
            await database.close()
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
