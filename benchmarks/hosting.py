"""`sandhost serve`: each database's throughput, a quiet tenant beside a hostile one, and the memory of many tenants."""

import asyncio

import psutil

from benchmarks import inputs, load
from benchmarks.common import POLICIES, family_mib, milliseconds, percentile, scratch, table
from benchmarks.interfaces import Http
from benchmarks.throughput import events
from sandhost.server.accounts import Accounts
from sandhost.storage.connect import open_database
from tests.support.postgres import INITDB, Postgres

HOGS = 8
TENANTS, SESSIONS = 200, 10_000
SECONDS = 5


def copies(policy: str, count: int = 1) -> dict[str, str]:
    return {f"p{number}.lua": (POLICIES / policy).read_text() for number in range(count)}


async def rates(database: str | None) -> list[float]:
    lines = events()
    with scratch("rule.lua") as home:
        async with Http(home, database) as server:
            rule, counter = server.tokens["token"], (await server.add_tenant("counter", copies("counter.lua")))["token"]
            return [
                (await send(f"{server.url}/v1/{route}", token, lines, SECONDS)).per_second(0.1 * (token == rule))
                for token in (rule, counter)
                for send, route in ((load.over_http, "events"), (load.over_the_stream, "stream"))
            ]


async def neighbours(server: Http) -> None:
    hostile = await server.add_tenant("hostile", copies("hog.lua", HOGS))

    async def latencies() -> list[float]:
        samples = []
        psutil.cpu_percent()
        for command in inputs.harmless(1500):
            samples.append(await milliseconds(server.ask(command)))
            await asyncio.sleep(0.004)
        return [percentile(samples, 0.5), percentile(samples, 0.99), psutil.cpu_percent()]

    async def pester(session: int) -> None:
        while True:
            await server.post(inputs.event_line("ls", str(session)), hostile)

    alone = await latencies()
    pestering = [asyncio.create_task(pester(session)) for session in range(4)]
    await asyncio.sleep(1)
    beside = await latencies()
    for task in pestering:
        task.cancel()
    rows = [["Alone", *alone], [f"Beside {HOGS} spinning policies", *beside]]
    table(["A quiet tenant", "p50 ms", "p99 ms", "Machine busy, %"], rows)


async def crowd(server: Http) -> None:
    rows = [("An empty server", family_mib(server.pid))]
    # `sandhost tenant add` would start a process for each.
    database = open_database(server.database)
    tenants = [await Accounts(database).add(f"t{number}") for number in range(TENANTS)]
    await database.close()
    await asyncio.sleep(1)  # for the server to learn of them
    for tokens in tenants:
        await server.upload(copies("counter.lua"), tokens)
    rows.append((f"{TENANTS} tenants, with one policy each", family_mib(server.pid)))
    for number in range(3 * SESSIONS):
        answer = await server.post(inputs.event_line("ls", str(number % SESSIONS)), tenants[number % TENANTS])
        assert answer.verdict == "continue"
    rows.append((f"The same with {SESSIONS:,} sessions in all, three calls each", family_mib(server.pid)))
    table(["Memory", "MiB"], rows)


async def main() -> None:
    rows = [["SQLite", *await rates(None)]]
    if INITDB:
        with Postgres() as cluster:
            rows.append(["PostgreSQL", *await rates(cluster.url)])
    table(["Decisions a second", "One rule: HTTP", "Stream", "Saving state: HTTP", "Stream"], rows)
    for measure, policies in ((neighbours, ["rule.lua"]), (crowd, [])):
        with scratch(*policies) as home:
            async with Http(home) as server:
                await measure(server)
