"""The log as a server's users read it."""

import asyncio
import contextlib
import itertools
import json
import sqlite3
import subprocess

import asyncpg
import pytest

from sandhost import Host
from sandhost.errors import StoreError
from sandhost.storage.log import builder_process
from sandhost.storage.postgres import _Channel
from tests.log.conftest import write
from tests.log.test_cutting import PUSH, TOKEN, document
from tests.log.test_search import found, plain
from tests.server.conftest import Client, line, with_constants
from tests.support.events import eventually, shell
from tests.support.home import SANDHOST, lua_policy, sandhost

NO_PUSH = 'if (event.tool.command or ""):find("push") then return { block = true, rule = "no.push" } end'
REWRITE = f"""if event.tool.command == "make" then
  event.tool.command = "make KEY=" .. "{TOKEN[:4]}" .. "{TOKEN[4:]}" return {{ transform = event }} end"""


async def decisions(client, query=""):
    return (await client.ok("GET", f"/v1/decisions?{query}"))["decisions"]


async def exported(*arguments):
    done = await asyncio.to_thread(sandhost, "log", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return [json.loads(each) for each in done.stdout.splitlines()]


async def test_faults_audits_rewrites_and_long_commands_are_told_truly(serve):
    server = await serve()
    acme, other = server.tenant(), server.tenant("other")
    await acme.put("flaky", lua_policy({"tool:post": "error('broken')"}))
    await acme.put("trial", lua_policy('return { block = true, reason = "would not" }'), mode="audit")
    await acme.put("guard", lua_policy(NO_PUSH))
    await acme.put("mender", lua_policy(REWRITE, ["transform"]), grants=["transform"])
    for session in "abcde":
        await acme.decide(session=session, hook="tool:post")
    await acme.decide(document(12_000) + PUSH)
    await acme.decide("make")
    call = {"name": "mcp__tracker__create_issue", "kind": "other", "rawInput": {"title": "private words"}}
    await acme.decide(event={"toolCall": call})
    await other.decide("whoami")
    for _ in range(8):
        await asyncio.gather(*(acme.decide("echo " + "long " * 1600, f"s{number}") for number in range(65)))

    async def health(name):
        return (await acme.ok("GET", "/v1/stats"))["policies"][name]

    flaky, faults = await health("flaky"), await decisions(acme, "policy=flaky")
    assert (flaky["faults"], flaky["current_faults"], len(faults)) == (5, 5, 5)
    assert (flaky["last_fault"]["id"], "broken" in flaky["last_fault"]["message"]) == (faults[0]["id"], True)
    await acme.put("flaky", lua_policy({"tool:post": ""}))
    flaky = await health("flaky")
    assert (flaky["current_faults"], flaky["older_faults"], "last_fault" in flaky) == (0, 5, False)
    assert ((await health("trial"))["audit"], (await health("guard"))["rules"]) == ({"block": 523}, {"no.push": 1})
    assert len(await decisions(acme, "policy=trial&verdict=block&limit=7")) == 7

    (stop,) = await decisions(acme, "verdict=block,ask")
    assert (stop["tool"]["commands"][0].endswith(PUSH), stop["tool"]["cut"], stop["user"]) == (True, True, "token")
    assert await acme.ok("GET", f"/v1/decisions/{stop['id']}") == stop
    assert (await other.call("GET", f"/v1/decisions/{stop['id']}"))[0] == 404
    (rewrite,) = await decisions(acme, "text=make+key")
    assert (rewrite["tool"]["commands"], rewrite["rewritten_tool"]["commands"]) == (["make"], ["make KEY=[masked]"])
    (mcp,) = await decisions(acme, "text=tracker")
    assert mcp["tool"] == {"name": call["name"], "kind": "other", "server": "tracker", "server_tool": "create_issue"}

    link = ("--server", server.url, "--token", await acme.new_token("audit", "reader"))
    assert [each["session"] for each in await exported(*link, "--faults", "--session=b", "--session=d")] == ["b", "d"]
    assert [each["session"] for each in await exported(*link, "--policy=flaky", "--after=3", "-n4")] == ["d", "e"]
    assert "--user needs a value" in sandhost("log", *link, "--user", "").stderr
    table = sandhost("log", *link, "--rule", "no.push").stdout
    assert ("[token] cat > notes.md" in table, PUSH in table) == (True, True)
    refused = sandhost("log", "--follow", "--server", server.url, "--token", acme.tokens["token"])
    assert (refused.returncode > 0, "reader" in refused.stderr) == (True, True)
    everything = await exported("--all-tenants")
    assert [(each["id"], each["tenant"]) for each in everything] == [
        (number, "other" if number == 9 else "acme") for number in range(1, 530)
    ]
    assert [each["tool"]["commands"] for each in await exported("--tenant", "other")] == [["whoami"]]


@contextlib.contextmanager
def following(path, *arguments):
    with path.open("wb") as output:
        process = subprocess.Popen([*SANDHOST, "log", "--follow", "--json", *arguments], stdout=output)
    try:
        yield lambda: [json.loads(each) for each in path.read_text().split("\n")[:-1]]
        assert process.poll() is None
    finally:
        process.kill()
        process.wait()


async def test_exporters_get_each_record_of_two_replicas_once_through_a_restart(cluster, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("SANDHOST_DATABASE", url := cluster.new_database())
    first, second = await asyncio.gather(serve(workers=2), serve())
    acme = first.tenant()
    await acme.put("guard", lua_policy(NO_PUSH))
    clients, numbers, judged, is_done = [acme, Client(second, acme.tokens)], itertools.count(), [], False

    async def work(client):
        while not is_done:
            number = next(numbers)
            event = line(f"{'push' if number % 2 else 'ls'} {number}", str(number))
            status, answer = await client.call("POST", "/v1/events", event, "token")
            if status == 200 and not answer.get("faults"):
                judged.append(str(number))
            await asyncio.sleep(0.02)

    with (
        following(tmp_path / "tenant", "--server", first.url, "--token", acme.tokens["admin_token"]) as by_token,
        following(tmp_path / "operator", "--database", url) as by_database,
    ):
        async with asyncio.TaskGroup() as traffic:
            for client in clients * 3:
                traffic.create_task(work(client))
            await eventually(lambda: by_token() and by_database(), 60)
            await asyncio.to_thread(cluster.stop)
            await eventually(lambda: "refused until it is back" in second.log)
            await asyncio.to_thread(cluster.start)
            before = len(judged)
            await eventually(lambda: len(judged) > before + 100, 60)
            is_done = True
        for client in clients:
            await eventually(lambda client=client: _can_read(client))
        stored = await exported("--database", url)
        await eventually(lambda: len(by_token()) >= len(stored) <= len(by_database()), 60)
        assert by_database() == stored == [{"tenant": "acme", **each} for each in by_token()]
    sessions = [each["session"] for each in stored]
    assert (len(set(sessions)), set(judged) - set(sessions)) == (len(sessions), set())


async def _can_read(client):
    """A replica writes all that it holds before it answers."""
    return (await client.call("GET", "/v1/decisions?limit=1"))[0] == 200


@pytest.mark.parametrize("storage", ["postgres"], indirect=True)
async def test_an_export_waits_for_a_lower_id_that_is_committed_later(storage):
    await write(storage, [plain("first")])
    database, columns = storage.backend.database, ", ".join(storage.tables.log_columns)
    slow = await asyncpg.connect(database.url)
    async with slow.transaction():
        await slow.execute(f"INSERT INTO decisions ({columns}) SELECT {columns} FROM decisions")
        await write(storage, [plain("third")])
        export = asyncio.create_task(found(storage, {}))
        assert [each["id"] for each in await found(storage, {}, "before")] == [1, 3]
        # Nor does the export hold up those who write.
        await write(storage, [plain("fourth")])
    await slow.close()
    assert [each["id"] for each in await export][:3] == [1, 2, 3]


@pytest.mark.parametrize("storage", ["postgres"], indirect=True)
async def test_a_batch_whose_reply_is_lost_is_stored_once(storage, monkeypatch):
    call = _Channel.call

    async def without_reply(*arguments):
        await call(*arguments)
        raise StoreError("the connection was lost")

    with monkeypatch.context() as patch:
        patch.setattr(_Channel, "call", without_reply)
        for command in ("one", "two"):
            with pytest.raises(StoreError):
                await write(storage, [plain(command)])
    await write(storage, [plain("three")])
    assert [each["tool"]["commands"] for each in await found(storage, {})] == [["one"], ["two"], ["three"]]


def count(path, statement):
    with contextlib.closing(sqlite3.connect(path, timeout=30)) as database, database:
        return database.execute(statement).fetchone()


def grow(path):
    """Its one record becomes 5,000."""
    with contextlib.closing(sqlite3.connect(path, timeout=30)) as database, database:
        columns = ", ".join(name for _, name, *_ in database.execute("PRAGMA table_info(decisions)") if name != "id")
        numbers = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT 4999)"
        database.execute(f"{numbers} INSERT INTO decisions ({columns}) SELECT {columns} FROM decisions, numbers")


async def test_a_server_indexes_while_it_is_busy_and_its_figures_follow_the_quota(serve, home):
    eager = {"sandhost.storage.log.builder_process": {"_NICENESS": 0}}
    server, path = await serve(command=with_constants(eager)), home.root / "server.db"
    acme = server.tenant()
    await acme.decide("make")
    await decisions(acme)
    grow(path)
    async with acme.stream() as stream:
        while count(path, "SELECT records FROM log_segments") != (4096,):
            for _ in range(100):
                await stream.send_json(line())
            for _ in range(100):
                await stream.receive_json()
    await server.stop()
    home.configure(quotas={"log_mib": 0.5})
    acme = Client(await serve(), acme.tokens)
    await decisions(acme)
    await eventually(lambda: count(path, "SELECT sum(size) FROM decisions") <= (1 << 19,))
    figures = await acme.ok("GET", "/v1/stats")
    assert (sum(sum(each.values()) for each in figures["verdicts"]),) == count(path, "SELECT count(*) FROM decisions")


async def test_a_host_indexes_its_store_and_again_after_a_repair(home, monkeypatch):
    monkeypatch.setattr(builder_process, "_NICENESS", 0)
    path = home.root / "sandhost.db"
    home.policy("guard", NO_PUSH)
    async with Host() as host:
        await host.decide(shell(PUSH))
    grow(path)
    for _ in range(2):
        assert count(path, "SELECT 1 FROM log_segments") is None
        async with Host():
            await eventually(lambda: count(path, "SELECT records FROM log_segments") == (4096,))
        assert [each["id"] for each in await exported("--text", "force", "--after=4094")] == list(range(4095, 5001))
        assert sandhost("repair", "--force").returncode == 0
