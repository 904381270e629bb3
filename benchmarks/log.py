"""Each view and filter of the page and of `sandhost log`, on a log of a million records, in each store."""

import asyncio
import contextlib
import os
import random
import sqlite3
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import asyncpg

from benchmarks import inputs, interfaces
from benchmarks.common import Scratch, in_turns, scratch, table
from sandhost.model.decisions import Audit, Fault
from sandhost.storage import reports
from sandhost.storage.log.indexer import SEGMENT_RECORDS, Indexer
from sandhost.storage.records import LoggedTool, Record
from sandhost.storage.sqlite import Sqlite
from sandhost.storage.storage import Backend, Storage
from sandhost.storage.tables import UserTables
from sandhost.storage.user_file import UserFile
from sandhost.util import jsonio
from tests.support.postgres import INITDB, Postgres

# One short of a further segment, so that the most records are outside the index.
ROWS = 245 * SEGMENT_RECORDS - 1
DAYS = 29
POLICIES = ("shell-guard", "protect-files", "secrets", "team-rules")
RUNS = 5

# Takes a path of the page's API.
Get = Callable[[str], Awaitable[object]]


def views(now: float) -> dict[str, str]:
    """The same filters are options of `sandhost log`."""
    return {
        "The newest": "",
        "A verdict": "verdict=block",
        "A user": "user=laptop-17",
        "A user with 3 records": "user=visitor",
        "A session with none": "session=none",
        "A policy": "policy=secrets",
        "A rule with 3 records": "rule=rare.rule",
        "Audit results": "audit=1",
        "Faults": "faults=1",
        "Two common values that never meet": "agent=codex&user=laptop-17",
        "An hour, three weeks ago": f"since={now - 21 * 86400:.0f}&until={now - 21 * 86400 + 3600:.0f}",
        "Before the first record": f"until={now - 40 * 86400:.0f}",
        "Text: common": "text=git",
        "Text: in 3 records": "text=terraform+destroy",
        "Text: absent": "text=kubernetes",
        "Text: absent, two letters": "text=%2B%2B",
        "Text: absent, of common words": "text=git+status+pytest+origin",
        "Text: an absent hash": "text=3fa9c07be1d4",
    }


def records(now: float) -> Iterator[Record]:
    """A team's month: 200 users, sessions of about 150 calls, a file or hash of its own in most, 2% stops."""
    chance, commands = random.Random(inputs.SEED), inputs.harmless(2000)
    sessions, user = [""] * 200, 0
    for number in range(ROWS):
        user = chance.randrange(200) if number % 50 == 0 else user
        if not sessions[user] or chance.random() < 1 / 150:
            sessions[user] = str(uuid.UUID(int=chance.getrandbits(128)))
        root, kind = f"/home/user{user}/src/project{user % 12}", chance.random()
        if kind < 0.4:
            tool = LoggedTool("Read", "read", paths=[f"{root}/lib/module_{chance.randrange(20_000)}.py"])
        else:
            command = f"git show {chance.getrandbits(48):012x}" if kind < 0.5 else chance.choice(commands)
            tool = LoggedTool("Bash", "execute", [command])
        moment, agent = now - DAYS * 86400 * (1 - number / ROWS), ("claude", "codex", "gemini")[user % 3]
        record = Record(moment, agent, sessions[user], "tool:permission", "continue", 0.9, root, tool=tool)
        record.user = f"laptop-{user}"
        record.policy_ms = {name: round(chance.lognormvariate(-1.5, 0.7), 3) for name in POLICIES}
        if (outcome := chance.random()) < 0.02:
            record.verdict, record.policy = chance.choice(("block", "ask")), chance.choice(POLICIES)
            record.rule, record.reason = f"rule.{chance.randrange(30)}", "this would lose work. Ask the user first."
        elif outcome < 0.025:
            record.audit = [Audit("team-rules", "block", "not on a Friday", "team.friday")]
        elif outcome < 0.026:
            record.faults = [Fault("team-rules", "error", "team-rules.lua:7: attempt to index a nil value")]
        if number in (1000, ROWS // 3, ROWS // 2):
            record.tool, record.user = LoggedTool("Bash", "execute", ["terraform destroy"]), "visitor"
            record.verdict, record.policy, record.rule = "block", "shell-guard", "rare.rule"
        yield record


def own_storage(path: Path) -> Storage:
    return Storage(Backend(Sqlite(UserFile(path)), is_required=False), UserTables())


async def fill(path: Path, now: float) -> None:
    storage = own_storage(path)
    backend, columns = storage.backend, ", ".join(storage.tables.log_columns)
    rows = (
        (each.time, each.agent, each.session, each.hook, each.verdict, each.policy, jsonio.encode(each).decode())
        for each in records(now)
    )
    await backend.database.write_each(f"INSERT INTO decisions ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    size, started = path.stat().st_size, sum(os.times()[:4])
    await Indexer(backend.database).fill_gaps(storage.tables, ROWS)
    await backend.close()
    seconds, growth = sum(os.times()[:4]) - started, path.stat().st_size - size
    print(
        f"\n{ROWS:,} records take {size >> 20} MiB. Their index takes {growth >> 20} MiB, and {seconds:.0f} s of CPU."
    )


# An index is the same in each store, so the server's are copies. `?1` is the tenant.
COPIES = {
    "decisions": "SELECT id, ?1, length(record), time, agent, session, hook, verdict, policy, record FROM decisions",
    "log_segments": "SELECT id, ?1, after_id, last_id, records, earliest, latest FROM log_segments",
    "log_parts": "SELECT * FROM log_parts WHERE ?1 NOT NULL",
}


async def copy(source: Path, url: str) -> None:
    with contextlib.closing(sqlite3.connect(source)) as own:
        if url.startswith("postgresql:"):
            database = await asyncpg.connect(url)
            tenant = await database.fetchval("SELECT id FROM tenants")
            for name, select in COPIES.items():
                await database.copy_records_to_table(name, records=own.execute(select, [tenant]))
            await database.execute("VACUUM ANALYZE")
            await database.close()
            return
        own.execute("ATTACH ? AS server", [url])
        with own:
            for name, select in COPIES.items():
                own.execute(f"INSERT INTO server.{name} {select}", own.execute("SELECT id FROM tenants").fetchone())


async def page_times(get: Get, now: float) -> dict[str, float]:
    paths = {name: f"/v1/decisions?limit=50&{query}" for name, query in views(now).items()}
    paths["An export's 1,000 records"] = f"/v1/decisions?limit=1000&after={ROWS // 2}"
    paths["One decision"] = f"/v1/decisions/{ROWS // 2}"
    paths |= {"Figures of 24 hours": "/v1/stats?hours=24", "Figures of 30 days": "/v1/stats?hours=720"}
    return await in_turns({name: lambda _, path=path: get(path) for name, path in paths.items()}, [""] * RUNS)


async def command_times(home: Scratch, now: float, *place: str) -> dict[str, float]:
    """Beyond the time of the same command when it has nothing to search."""

    def option(name: str, value: str) -> list[str]:
        if name in ("since", "until"):
            value = f"{now - float(value):.0f}s"
        return [f"--{name}"] if name in ("audit", "faults") else [f"--{name}", value]

    options = {"": ["--after", str(ROWS)]} | {
        name: [word for field, (value,) in parse_qs(query).items() for word in option(field, value)]
        for name, query in views(now).items()
    }
    work = {name: lambda _, each=each: home.sandhost("log", *place, *each) for name, each in options.items()}
    times = await in_turns(work, [""] * RUNS)
    return {name: max(0.0, taken - times[""]) for name, taken in times.items()}


async def on_laptop(home: Scratch, now: float) -> list[dict[str, float]]:
    storage = own_storage(home.data / "sandhost.db")

    async def get(path: str) -> bytes:
        """As `sandhost ui` answers."""
        url = urlsplit(path)
        if url.path == "/v1/stats":
            return jsonio.encode(await reports.stats(storage, parse_qs(url.query), {}))
        if url.query:
            return jsonio.encode(await reports.decisions(storage, parse_qs(url.query)))
        return jsonio.encode(await reports.decision(storage, path.rpartition("/")[2]))

    times = await page_times(get, now)
    await storage.backend.close()
    return [times, await command_times(home, now)]


async def on_server(home: Scratch, now: float, url: str) -> list[dict[str, float]]:
    async with interfaces.Http(home, url, workers=1) as server:
        token = server.tokens["admin_token"]

        async def get(path: str) -> None:
            status, fields = await server.request("GET", path, token)
            assert status == 200, fields

        await copy(home.data / "sandhost.db", url)
        await asyncio.to_thread(os.sync)
        assert len(await server.records(text="terraform destroy")) == 3
        return [await page_times(get, now), await command_times(home, now, "--server", server.url, "--token", token)]


async def main() -> None:
    now = time.time()
    with scratch() as home:
        await fill(home.data / "sandhost.db", now)
        stores = {"Laptop": await on_laptop(home, now)}
        stores["SQLite"] = await on_server(home, now, str(home.data / "server.db"))
        if INITDB:
            with Postgres() as cluster:
                stores["PostgreSQL"] = await on_server(home, now, cluster.url)
    columns = [times for pair in stores.values() for times in pair]
    table(
        ["ms", *(f"{name}: {way}" for name in stores for way in ("page", "`log`"))],
        [[name, *(times.get(name, "") for times in columns)] for name in columns[0]],
    )
