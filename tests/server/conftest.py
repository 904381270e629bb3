import asyncio
import contextlib
import itertools
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest

from sandhost.server.accounts import Accounts
from sandhost.storage.connect import open_database
from tests.support.events import eventually, shell_call
from tests.support.home import SANDHOST, UserHome, lua_policy
from tests.support.postgres import INITDB, Postgres

METRICS_TOKEN = "metrics-token"
COUNTER = lua_policy("ctx.state.n = (ctx.state.n or 0) + 1 ctx.notify('info', tostring(ctx.state.n))")


def blocking(reason):
    return lua_policy(f'return {{ block = true, reason = "{reason}" }}')


def line(command="ls", session="s1", **fields):
    return {"hook": "tool:permission", "session": session, "event": {"toolCall": shell_call(command)}, **fields}


def count_in(decision):
    return int(decision["messages"][0]["text"])


def with_constants(modules):
    """The command of a sandhost whose modules have other values for these constants, such as shorter time-outs."""
    lines = [f"import {name}; vars({name}).update({values})" for name, values in modules.items()]
    return [sys.executable, "-P", "-c", "\n".join([*lines, "from sandhost.cli import main; main()"])]


class Client:
    """One tenant, at one replica."""

    def __init__(self, server, tokens):
        self.server = server
        self.tokens = tokens

    async def call(self, method, path, body=None, role="admin_token"):
        data = body if isinstance(body, (bytes, str, type(None))) else json.dumps(body)
        headers = {"authorization": f"Bearer {self.tokens.get(role, role)}"}
        async with self.server.http.request(method, path, data=data, headers=headers) as response:
            self.headers = response.headers
            is_json = response.content_type == "application/json"
            return response.status, await (response.json() if is_json else response.text())

    async def ok(self, *arguments, **options):
        status, answer = await self.call(*arguments, **options)
        assert status == 200, answer
        return answer

    async def put(self, name, source, **settings):
        if settings:
            await self.ok("PUT", f"/v1/policies/{name}/settings", settings)
        return await self.ok("PUT", f"/v1/policies/{name}.lua", source)

    async def new_token(self, name, role="agent"):
        return (await self.ok("POST", "/v1/tokens", {"name": name, "role": role}))["token"]

    def send(self, *arguments, **fields):
        return self.call("POST", "/v1/events", line(*arguments, **fields), "token")

    def decide(self, *arguments, **fields):
        return self.ok("POST", "/v1/events", line(*arguments, **fields), "token")

    def stream(self):
        return self.server.http.ws_connect("/v1/stream", headers={"authorization": f"Bearer {self.tokens['token']}"})


class Server:
    def __init__(self, path, arguments, command, **environment):
        self._path = path
        environment = os.environ | {"SANDHOST_METRICS_TOKEN": METRICS_TOKEN} | environment
        self.database = environment.get("SANDHOST_DATABASE") or f"{environment.get('SANDHOST_HOME')}/server.db"
        with path.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "serve", "--listen", "127.0.0.1:0", *arguments], stderr=log, env=environment
            )

    @property
    def log(self):
        return self._path.read_text()

    async def ready(self):
        await eventually(lambda: "listening on" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.url = re.search(r"listening on (\S+)", self.log)[1]
        self.port = int(self.url.rpartition(":")[2])
        self.http = aiohttp.ClientSession(self.url)

    def tenant(self, name="acme"):
        """What `sandhost tenant add` does, without the time that a command takes to start."""

        async def add():
            async with self.accounts() as accounts:
                return await accounts.add(name)

        with ThreadPoolExecutor() as thread:
            return Client(self, thread.submit(asyncio.run, add()).result())

    @contextlib.asynccontextmanager
    async def accounts(self):
        database = open_database(self.database)
        try:
            yield Accounts(database)
        finally:
            await database.close()

    async def stop(self):
        if hasattr(self, "http"):
            await self.http.close()
        await asyncio.to_thread(self.end)

    def end(self):
        self.process.terminate()
        self.process.wait()
        print(self.log[-3000:])
        assert "Traceback" not in self.log
        assert "gave up on" not in self.log


def _new_cluster():
    if not INITDB:
        pytest.skip("PostgreSQL is not installed (Debian: apt install postgresql)")
    return Postgres()


@pytest.fixture
def postgres(monkeypatch):
    """A cluster for one test, which may stop it."""
    with _new_cluster() as cluster:
        monkeypatch.setenv("SANDHOST_DATABASE", cluster.url)
        yield cluster


@pytest.fixture(scope="package")
def cluster():
    with _new_cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def each_database(request):
    """Of the test's servers."""
    return request.param


def _is_on_postgres(request):
    return "each_database" in request.fixturenames and request.getfixturevalue("each_database") == "postgres"


@pytest.fixture
async def serve(request, tmp_path, monkeypatch):
    """Starts a server for this test alone, by default with one process."""
    numbers = itertools.count()
    if _is_on_postgres(request):
        monkeypatch.setenv("SANDHOST_DATABASE", request.getfixturevalue("cluster").new_database())
    async with contextlib.AsyncExitStack() as stack:

        async def serve(*arguments, workers=1, command=SANDHOST, **environment):
            arguments += ("--workers", str(workers)) if workers else ()
            server = Server(tmp_path / f"server-{next(numbers)}.log", arguments, command, **environment)
            stack.push_async_callback(server.stop)
            await server.ready()
            return server

        yield serve


@pytest.fixture(scope="package")
def shared_servers():
    """By database and number of processes: each with its operator's home."""
    servers = {}
    yield servers
    with contextlib.ExitStack() as stack:
        for server, _ in servers.values():
            server.process.terminate()
            stack.callback(server.end)


@pytest.fixture
async def shared(request, shared_servers, tmp_path_factory, monkeypatch):
    """Lends a running server that has no tenants, with these tables as its `config.toml`."""
    cluster, lent = _is_on_postgres(request) and request.getfixturevalue("cluster"), []

    async def shared(workers=1, **config):
        if (key := (bool(cluster), workers)) not in shared_servers:
            home = UserHome(tmp_path_factory.mktemp("operator"))
            home.configure(**config)
            place = {"SANDHOST_HOME": str(home.root), "SANDHOST_DATABASE": cluster.new_database() if cluster else ""}
            shared_servers[key] = Server(home.user / "log", ["--workers", str(workers)], SANDHOST, **place), home
        server, home = shared_servers[key]
        await server.ready()
        lent.append((server, len(server.log)))
        monkeypatch.setenv("SANDHOST_DATABASE", server.database)
        if home.config != config:
            home.config, start = {}, len(server.log)
            home.configure(**config)
            await eventually(lambda: "reloaded the operator's" in server.log[start:])
        return server

    yield shared
    for server, start in lent:
        await server.http.close()
        async with server.accounts() as accounts:
            for account in await accounts.all():
                await accounts.remove(account.name)
        print(said := server.log[start:])
        assert "Traceback" not in said


@pytest.fixture
async def acme(shared):
    return (await shared()).tenant()
