import asyncio
import contextlib
import itertools
import json
import os
import re
import subprocess

import aiohttp
import pytest

from tests.support.events import eventually, shell_call
from tests.support.home import SANDHOST, lua_policy, sandhost
from tests.support.postgres import INITDB, Postgres

METRICS_TOKEN = "metrics-token"
COUNTER = lua_policy("ctx.state.n = (ctx.state.n or 0) + 1 ctx.notify('info', tostring(ctx.state.n))")


def blocking(reason):
    return lua_policy(f'return {{ block = true, reason = "{reason}" }}')


def line(command="ls", session="s1", **fields):
    return {"hook": "tool:permission", "session": session, "event": {"toolCall": shell_call(command)}, **fields}


def count_in(decision):
    return int(decision["messages"][0]["text"])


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
    def __init__(self, path, arguments, command):
        self._path = path
        environment = os.environ | {"SANDHOST_METRICS_TOKEN": METRICS_TOKEN}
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
        return Client(self, json.loads(sandhost("tenant", "add", name).stdout))

    async def stop(self):
        if hasattr(self, "http"):
            await self.http.close()
        self.process.terminate()
        await asyncio.to_thread(self.process.wait)
        print(self.log[-3000:])
        assert "Traceback" not in self.log
        assert "gave up on" not in self.log


@pytest.fixture
def postgres(monkeypatch):
    if not INITDB:
        pytest.skip("PostgreSQL is not installed (Debian: apt install postgresql)")
    with Postgres() as cluster:
        monkeypatch.setenv("SANDHOST_DATABASE", cluster.url)
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def each_database(request):
    if request.param == "postgres":
        request.getfixturevalue("postgres")


@pytest.fixture
async def serve(tmp_path):
    numbers = itertools.count()
    async with contextlib.AsyncExitStack() as stack:

        async def serve(*arguments, command=SANDHOST):
            server = Server(tmp_path / f"server-{next(numbers)}.log", arguments, command)
            stack.push_async_callback(server.stop)
            await server.ready()
            return server

        yield serve
