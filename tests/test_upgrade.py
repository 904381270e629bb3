"""The first release is installed and used, and then this checkout takes its place under the running host."""

import asyncio
import compileall
import contextlib
import io
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

import asyncpg
import psutil
import pytest

from sandhost.home import Home
from tests.agents.calls import SHELL_CALLS, is_denial
from tests.agents.setups import call_installed, failures
from tests.secrets.fakes import fake
from tests.server import conftest as hosting
from tests.server.conftest import postgres  # noqa: F401
from tests.sharing.conftest import Repository
from tests.support.events import eventually
from tests.support.home import ROOT, lua_policy, sandhost

RELEASE = "bb5356d"
SHIPPED = ("sandhost", "stdlib_lua", "scripts")
COUNTS_AND_REFUSES = lua_policy(
    "ctx.state.n = (ctx.state.n or 0) + 1 return { block = true, reason = 'call ' .. ctx.state.n }"
)


class Environment:
    """A virtual environment with the layout of a wheel. It borrows this one's libraries."""

    def __init__(self, folder):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        (self._packages,) = folder.glob("lib/*/site-packages")
        (self._packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
        self.program = [str(folder / "bin/python"), "-P", "-m", "sandhost"]

    def install(self, source):
        package = self._packages / "sandhost"
        shutil.rmtree(package, ignore_errors=True)
        for name in SHIPPED:
            target = package if name == "sandhost" else package / name
            # With its bytecode, but not any that another test's process is in the middle of writing.
            shutil.copytree(source / name, target, ignore=shutil.ignore_patterns("*.pyc.*"))

    def __call__(self, *arguments, **options):
        done = sandhost(*arguments, program=self.program, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    if subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"the git history that holds the release {RELEASE} is not installed")
    archive = subprocess.run(["git", "archive", RELEASE, *SHIPPED], cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder := tmp_path_factory.mktemp("release"), filter="data")
    compileall.compile_dir(folder / "sandhost", quiet=1)
    return folder


@pytest.fixture
def released(release, tmp_path):
    environment = Environment(tmp_path / "venv")
    environment.install(release)
    return environment


def counted(agent, project=None):
    """The count in the refusal that the agent's hook gives."""
    # Without its root session, which the first release did not read, a call of Cline's belongs to its task.
    answer = call_installed(agent, project, Path.home(), sessionContext={})
    assert is_denial(answer, agent)
    return int(re.search(r"call (\d+)", json.dumps(answer))[1])


def test_hooks_still_guard_and_a_users_data_opens(home, released, tmp_path):
    pack, project = Repository(tmp_path / "pack"), Repository(tmp_path / "project").folder
    pack.commit({"shared.lua": lua_policy("", ["context"])})
    home.write("counter", COUNTS_AND_REFUSES)
    home.write("approver", lua_policy("", ["approve"]))
    released("grant", "approver", "approve")
    released("add", pack.url, "--yes", "--allow", "context")
    places = [(agent, project if agent in ("codex", "sypha") else None) for agent in SHELL_CALLS]
    for agent, folder in places:
        released("install", agent, *["--project"] * bool(folder), cwd=project)
    assert [counted(*place) for place in places] == [1] * len(places)
    old_host = psutil.Process(json.loads(released("status", "--json"))["pid"])
    listed, lock = json.loads(released("list", "--json")), (home.root / "sandhost.lock").read_text()

    released.install(ROOT)

    assert old_host.is_running()
    assert [counted(*place) for place in places] == [2] * len(places)
    assert json.loads(released("status", "--json"))["pid"] != old_host.pid
    report = sandhost("doctor", program=released.program, cwd=project)
    assert failures(report) == []
    assert "the ConfigChange hook, which is new, is missing" in report.stdout
    assert report.stdout.count("name one machine's paths") == 2

    released("stop")
    records = [json.loads(line) for line in released("log", "--json", "--policy", "counter").splitlines()]
    logged = [(record["agent"], record["reason"]) for record in records]
    assert sorted(logged) == sorted((agent, f"call {count}") for agent in SHELL_CALLS for count in (1, 2))
    now = {policy["name"]: policy for policy in json.loads(released("list", "--json"))}
    for before in (policy for policy in listed if policy["origin"] != "bundled"):
        assert now[before["name"]].items() >= before.items()
    assert {"counter", "approver", "shared"} <= now.keys()
    assert (home.root / "sandhost.lock").read_text() == lock

    released("install", "codex", "--project", cwd=project)
    released("uninstall", "sypha", "--project", cwd=project)
    (left,) = (path for path in project.glob(".[cs]*/**/*") if path.is_file())
    assert (left.name, str(tmp_path) in left.read_text()) == ("hooks.json", False)


async def test_a_tenant_and_the_link_to_its_server_still_work(home, released, tmp_path):
    database = ["--database", str(tmp_path / "server.db")]
    tokens = json.loads(released("tenant", "add", "acme", *database))
    server = hosting.Server(tmp_path / "old.log", database, released.program)
    try:
        await server.ready()
        await hosting.Client(server, tokens).put("counter", COUNTS_AND_REFUSES, grants=["explain"])
        released("install", "claude", "--server", server.url, "--token", tokens["token"])
        assert counted("claude") == 1
        await server.stop()

        released.install(ROOT)

        server = hosting.Server(
            tmp_path / "new.log", [*database, "--listen", f"127.0.0.1:{server.port}"], released.program
        )
        await server.ready()
        assert counted("claude") == 2
        await server.stop()
        server = hosting.Server(tmp_path / "again.log", database, released.program)
        await server.ready()
        acme = hosting.Client(server, tokens)
        records = (await acme.ok("GET", "/v1/decisions?agent=claude"))["decisions"]
        assert sorted(record["reason"] for record in records) == ["call 1", "call 2"]
        await acme.put("counter", hosting.blocking("new"))
        assert (await acme.ok("POST", "/v1/rollback"))["release"] == 3
        assert await acme.ok("GET", "/v1/policies/counter.lua") == COUNTS_AND_REFUSES
    finally:
        await server.stop()


SECRET = fake("password")
# The first release's detector does not know the first.
COMMANDS = [f"psql -c \"ALTER USER app PASSWORD '{SECRET}'\"", "ls"]
MASKED = [command.replace(SECRET, "[masked]") for command in COMMANDS]
PRINTS_AND_REFUSES = lua_policy("print(event.tool.command) return { block = true, reason = event.tool.command }")


def holding_secret(files):
    try:
        return [file.name for file in files if file.is_file() and SECRET.encode() in file.read_bytes()]
    except FileNotFoundError as error:
        return [f"perhaps {error.filename}, which is being replaced"]


async def test_secrets_that_a_users_logs_hold_are_erased(home, released):
    home.write("printer", PRINTS_AND_REFUSES)
    released("install", "claude")
    for command in COMMANDS:
        call_installed("claude", None, Path.home(), tool_input={"command": command})
    released("stop")
    paths = Home.locate(home.root)
    shutil.copy(paths.host_log, f"{paths.host_log}.1")
    with contextlib.closing(sqlite3.connect(paths.database, isolation_level=None)) as store:
        # More rows than are read at once, and expired ones whose bytes are still in the file.
        store.execute("PRAGMA secure_delete = OFF")
        columns = "time, agent, session, hook, verdict, policy, record"
        for _ in range(11):
            store.execute(f"INSERT INTO decisions ({columns}) SELECT {columns} FROM decisions")
        store.execute("DELETE FROM decisions WHERE id BETWEEN 1001 AND 3000")
    assert sorted(holding_secret(paths.data.iterdir())) == ["host.log", "host.log.1", "sandhost.db"]

    released.install(ROOT)

    assert is_denial(call_installed("claude", None, Path.home(), tool_input={"command": "pwd"}), "claude")
    await eventually(lambda: not holding_secret(paths.data.iterdir()), 120)
    records = map(json.loads, released("log", "--json", "-n", "5000").splitlines())
    assert [record["reason"] for record in records] == [*MASKED * 1048, "pwd"]
    assert MASKED[0] in Path(f"{paths.host_log}.1").read_text()


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
async def test_secrets_that_a_servers_log_holds_are_erased(kind, released, tmp_path, request):
    cluster = request.getfixturevalue("postgres") if kind == "postgres" else None
    database = ["--database", cluster.url if cluster else str(tmp_path / "server.db")]

    async def files():
        if not cluster:
            return tmp_path.glob("server.db*")
        connection = await asyncpg.connect(cluster.url)
        await connection.execute("CHECKPOINT")
        folder = Path(await connection.fetchval("SHOW data_directory"))
        number = await connection.fetchval("SELECT oid FROM pg_database WHERE datname = current_database()")
        await connection.close()
        return folder.glob(f"base/{number}/*")

    async def is_erased():
        await asyncio.sleep(0.2)  # each look reads the whole database
        return not holding_secret(await files())

    tokens = json.loads(released("tenant", "add", "acme", *database))
    server = hosting.Server(tmp_path / "old.log", database, released.program)
    try:
        await server.ready()
        await hosting.Client(server, tokens).put("printer", PRINTS_AND_REFUSES)
        for command in COMMANDS:
            await hosting.Client(server, tokens).decide(command)
        await server.stop()
        assert not await is_erased()

        released.install(ROOT)

        server = hosting.Server(tmp_path / "new.log", database, released.program)
        await server.ready()
        await eventually(is_erased, 120)
        records = (await hosting.Client(server, tokens).ok("GET", "/v1/decisions"))["decisions"][::-1]
        assert [(record["reason"], *record["tool"]["commands"]) for record in records] == [
            (each,) * 2 for each in MASKED
        ]
    finally:
        await server.stop()
