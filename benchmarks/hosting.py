"""`sandhost serve`: its throughput, a quiet tenant beside a hostile one, and the memory of many tenants."""

import asyncio
import contextlib
import json
import re
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import aiohttp
import psutil
import uvloop

from benchmarks.common import POLICIES, family_memory, percentile, permission_request, scratch_home
from sandhost.server.accounts import Accounts
from sandhost.server.database import open_database
from tests.support.postgres import INITDB, Postgres

IN_FLIGHT = 16
HOGS = 8
TENANTS, SESSIONS = 200, 10_000


def event(session: object, command: str = "git status") -> dict:
    return {"hook": "tool:permission", "session": str(session), "event": permission_request(command)}


class Server:
    def __init__(self, pid: int, http: aiohttp.ClientSession, accounts: Accounts) -> None:
        self.pid, self.http, self._accounts = pid, http, accounts

    async def tenant(self, name: str, *policies: str) -> dict[str, str]:
        """Returns the headers of its agents."""
        tokens = await self._accounts.add(name)
        await asyncio.sleep(0.02)
        for number, policy in enumerate(policies):
            source, admin = (
                (POLICIES / f"{policy}.lua").read_text(),
                {"authorization": f"Bearer {tokens['admin_token']}"},
            )
            (await self.http.put(f"/v1/policies/{policy}{number}.lua", data=source, headers=admin)).raise_for_status()
        return {"authorization": f"Bearer {tokens['token']}"}

    async def decide(self, headers: dict[str, str], body: dict) -> dict:
        async with self.http.post("/v1/events", json=body, headers=headers) as response:
            return await response.json()


@contextlib.asynccontextmanager
async def server(url: str | None = None) -> AsyncIterator[Server]:
    with scratch_home() as environment:
        folder = Path(environment["SANDHOST_HOME"])
        url, log = url or str(folder / "server.db"), folder / "log"
        command = [sys.executable, "-P", "-m", "sandhost", "serve", "--listen", "127.0.0.1:0", "--database", url]
        with log.open("wb") as file:
            process = await asyncio.create_subprocess_exec(*command, env=environment, stderr=file)
        database = open_database(url)
        try:
            async with asyncio.timeout(30):
                while not (found := re.search(r"listening on (\S+)", log.read_text())):
                    await asyncio.sleep(0.05)
            async with aiohttp.ClientSession(found[1]) as http:
                yield Server(process.pid, http, Accounts(database))
        finally:
            process.terminate()
            await process.wait()
            await database.close()


async def per_second(count: int, one: Callable[[int, int], Awaitable[None]]) -> float:
    """`one` gets the number of the client and that of the event."""
    numbers = iter(range(count))

    async def client(index: int) -> None:
        for number in numbers:
            await one(index, number)

    started = time.perf_counter()
    await asyncio.gather(*map(client, range(IN_FLIGHT)))
    return count / (time.perf_counter() - started)


async def throughput(title: str, url: str | None = None) -> None:
    async with server(url) as running:
        rule, counter = await running.tenant("rule", "rule"), await running.tenant("counter", "counter")

        def mixed(number: int) -> dict:
            return event(number % 100, "rm -rf build" if number % 10 == 0 else "git status")

        async def over_http(_: int, number: int) -> None:
            assert (await running.decide(rule, mixed(number)))["verdict"] == ("continue" if number % 10 else "block")

        async def saving(_: int, number: int) -> None:
            assert await running.decide(counter, event(number % 100)) == {"verdict": "continue"}

        async with running.http.ws_connect("/v1/stream", headers=rule) as stream:
            receiving = asyncio.Lock()

            async def over_the_stream(_: int, number: int) -> None:
                await stream.send_str(json.dumps(mixed(number)))
                async with receiving:
                    assert "status" not in await stream.receive_json()

            rates = [await per_second(6000, each) for each in (over_http, over_the_stream, saving)]
        print("{:10} a second: {:.0f} over HTTP, {:.0f} over the stream, {:.0f} that save state".format(title, *rates))


async def neighbours() -> None:
    async with server() as running:
        quiet, hostile = await running.tenant("quiet", "rule"), await running.tenant("hostile", *["hog"] * HOGS)

        async def latencies() -> tuple[float, float]:
            samples = []
            for _ in range(1500):
                started = time.perf_counter()
                assert await running.decide(quiet, event("s")) == {"verdict": "continue"}
                samples.append(1000 * (time.perf_counter() - started))
                await asyncio.sleep(0.004)
            return percentile(samples, 0.5), percentile(samples, 0.99)

        async def pester(session: int) -> None:
            while True:
                await running.decide(hostile, event(session))

        alone = await latencies()
        pestering = [asyncio.create_task(pester(session)) for session in range(4)]
        await asyncio.sleep(1)
        psutil.cpu_percent()
        beside = (*await latencies(), psutil.cpu_percent())
        for task in pestering:
            task.cancel()
        print("a quiet tenant: p50 {:.2f} ms, p99 {:.2f} ms".format(*alone))
        print("beside {} spinning policies: p50 {:.2f} ms, p99 {:.2f} ms, machine {:.0f}% busy".format(HOGS, *beside))


async def crowd() -> None:
    async with server() as running:
        sizes = [family_memory(running.pid)]
        tenants = [await running.tenant(f"t{number}", "counter") for number in range(TENANTS)]
        sizes.append(family_memory(running.pid))

        async def call(_: int, number: int) -> None:
            assert await running.decide(tenants[number % TENANTS], event(number % SESSIONS)) == {"verdict": "continue"}

        await per_second(3 * SESSIONS, call)
        empty, loaded, used = (size / 2**20 for size in (*sizes, family_memory(running.pid)))
        print(
            f"memory: {empty:.0f} MiB empty, {loaded:.0f} with {TENANTS} tenants, {used:.0f} with {SESSIONS} sessions"
        )


def main() -> None:
    uvloop.run(throughput("SQLite"))
    if INITDB:
        with Postgres() as cluster:
            uvloop.run(throughput("PostgreSQL", cluster.url))
    uvloop.run(neighbours())
    uvloop.run(crowd())
