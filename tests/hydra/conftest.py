import asyncio
import contextlib
import json
import os
import signal
import socket
import sys

import aiohttp
import pytest

from sandhost.config.schema import DEFAULT_GUARDS
from tests.hydra.rpc import Peer, serve_websocket
from tests.hydra.standin import RealDaemon, StandIn
from tests.support.events import eventually
from tests.support.home import ROOT, SANDHOST, sandhost

OFF = {"enabled": False}


class Wire:
    """A relay between sandhost and the daemon, which a test can cut."""

    def __init__(self, port):
        self._port = port
        self._writers = []
        self.connections = 0
        self.is_up = True

    async def start(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        return f"ws://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/acp"

    async def _relay(self, reader, writer):
        async def copy(source, sink):
            with contextlib.closing(sink), contextlib.suppress(OSError):
                while data := await source.read(1 << 20):
                    sink.write(data)
                    await sink.drain()

        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            if self.is_up:
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
                self.connections += 1
                self._writers += [writer, far_writer]
                await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    def cut(self):
        while self._writers:
            self._writers.pop().close()

    def stop(self):
        self.cut()
        self._server.close()


class Chat:
    """One session, as a person's client sees it. Asked for permission, the person allows it always."""

    def __init__(self, hydra, session_id):
        self._hydra = hydra
        self.id = session_id
        self.updates = []
        self.asked = []

    @property
    def shown(self):
        chunks = (update for update in self.updates if update["sessionUpdate"] == "agent_message_chunk")
        return "".join(update["content"].get("text", "") for update in chunks)

    def request(self, method, **params):
        return self._hydra.peer.request(method, {"sessionId": self.id, **params})

    async def watched(self):
        """Waits for sandhost to attach. A scripted agent, unlike a model, can finish a turn before that."""

        async def is_attached():
            async with self._hydra.http.get(f"/v1/sessions/{self.id}") as response:
                return (await response.json())["attachedClients"] == 2

        await eventually(is_attached)

    def cancel(self):
        self._hydra.peer.notify("session/cancel", {"sessionId": self.id})

    async def say(self, text):
        """Returns the agent's report of the turn, and the stop reason."""
        async with asyncio.timeout(30):
            result = await self.request("session/prompt", prompt=[{"type": "text", "text": text}])
        await asyncio.sleep(0)
        return result.get("_meta", {}).get("agent", {}) | {"stopReason": result["stopReason"]}

    async def play(self, *steps):
        return await self.say(json.dumps(steps))


class Hydra:
    def __init__(self, kind, home):
        self._kind = kind
        self._home = home
        self.folder = home.user / ".hydra-acp"
        self.project = home.user / "project"
        self._chats = {}
        self._stack = contextlib.AsyncExitStack()

    async def start(self, default=True, program=SANDHOST, command=None):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.wire = Wire(port)
        self.folder.mkdir(exist_ok=True)
        self.project.mkdir()
        agent = {"command": sys.executable, "args": ["-m", "tests.hydra.agent"], "env": {"PYTHONPATH": str(ROOT)}}
        config = {
            "daemon": {"port": port},
            "registry": {"url": f"{self.url}/no-registry", "pinned": True},
            "agents": {"scripted": agent},
            "defaultAgent": "scripted",
            "transformers": {"sandhost": {"env": {"HYDRA_ACP_WS_URL": await self.wire.start()}}},
        }
        self._stack.callback(self.wire.stop)
        path = self.folder / "config.json"
        path.write_text(json.dumps(config))
        self._home.configure(policies=dict.fromkeys(DEFAULT_GUARDS, OFF) | self._home.config.get("policies", {}))
        assert sandhost("install", "hydra", program=program).returncode == 0
        config = json.loads(path.read_text())
        config["transformers"]["sandhost"] |= {"command": command} if command else {}
        path.write_text(json.dumps(config if default else config | {"defaultTransformers": []}))

        self.daemon = self._kind(self.folder, port)
        quiet = {"NO_UPDATE_NOTIFIER": "1", "HYDRA_ACP_SKIP_NPM_PREFETCH": "1"}
        await self.daemon.start({"PATH": os.environ["PATH"], "HOME": str(self._home.user), **quiet})
        self._stack.push_async_callback(self.daemon.stop)
        await self.logged("subscribed to")
        await self._connect()

    async def _connect(self):
        token = self.daemon.token
        self.http = aiohttp.ClientSession(self.url, headers={"Authorization": f"Bearer {token}"})
        await self._stack.enter_async_context(self.http)
        websocket = await self.http.ws_connect("/acp", protocols=["acp.v1", f"hydra-acp-token.{token}"], max_msg_size=0)

        def make_peer(send):
            self.peer = Peer(send, self._handle)
            return self.peer

        self._stack.callback(asyncio.create_task(serve_websocket(websocket, make_peer)).cancel)
        await asyncio.sleep(0)
        await self.peer.request("initialize", {"protocolVersion": 1, "clientInfo": {"name": "tests", "version": "1"}})

    async def _handle(self, method, params):
        chat = self._chat(params.get("sessionId"))
        if method == "session/update":
            chat.updates.append(params["update"])
        elif method == "session/request_permission":
            chat.asked.append(params["toolCall"])
            return {"outcome": {"outcome": "selected", "optionId": "yes-always"}}
        return None

    def _chat(self, session_id):
        return self._chats.setdefault(session_id, Chat(self, session_id))

    async def chat(self, **params):
        opened = await self.peer.request("session/new", {"cwd": str(self.project), "mcpServers": [], **params})
        return self._chat(opened["sessionId"])

    async def chat_made_over_rest(self):
        async with self.http.post("/v1/sessions", json={"cwd": str(self.project)}) as response:
            chat = self._chat((await response.json())["sessionId"])
        await chat.request("session/attach", historyPolicy="none")
        return chat

    async def kill(self, chat):
        async with self.http.post(f"/v1/sessions/{chat.id}/kill", json={}) as response:
            assert response.ok

    @property
    def pid(self):
        return int((self.folder / "transformers/sandhost/transformer.pid").read_text())

    @property
    def log(self):
        path = self.folder / "transformers/sandhost/current.log"
        return path.read_text() if path.exists() else ""

    @property
    def intercepts(self):
        return set(self.log.rpartition("subscribed to: ")[2].splitlines()[0].split(", "))

    async def logged(self, text, times=1):
        await eventually(lambda: self.log.count(text) >= times)

    def hang_up(self):
        os.kill(self.pid, signal.SIGHUP)

    async def stop(self):
        await self._stack.aclose()
        print(self.log)
        assert "Traceback" not in self.log


@contextlib.asynccontextmanager
async def _running(kind, home):
    hydra = Hydra(kind, home)
    try:
        yield hydra
    finally:
        await hydra.stop()


_needs_daemon = pytest.mark.skipif(not os.environ.get("HYDRA_ACP_BIN"), reason="HYDRA_ACP_BIN names no daemon")


@pytest.fixture(params=[pytest.param(StandIn, id="standin"), pytest.param(RealDaemon, id="real", marks=_needs_daemon)])
async def hydra(request, home):
    async with _running(request.param, home) as running:
        yield running


@pytest.fixture
async def standin(home):
    """For what the real daemon cannot be made to send."""
    async with _running(StandIn, home) as running:
        yield running
