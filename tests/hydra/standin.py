"""Stands in for the hydra-acp daemon, with the behaviour recorded from it: it fails open, and its turns can stick."""

import asyncio
import contextlib
import itertools
import json
import os

from aiohttp import web

from tests.hydra.agent import Agent
from tests.hydra.rpc import Peer, RpcError, serve_websocket

STATE_UPDATES = ("current_mode_update", "available_commands_update", "usage_update")


class LiveSession:
    def __init__(self, session_id, cwd):
        self.id = session_id
        self.cwd = cwd
        # The transformer's peer and intercepts, as they were when it joined.
        self.transformer = (None, ())
        self.clients = []
        self.history = []
        self.busy = self.finished_a_turn = self.prompted = False
        self.not_stuck = asyncio.Event()
        self.not_stuck.set()
        self.turn = asyncio.Lock()
        self._edited = set()
        self._kinds = {}
        self.agent = Peer(lambda text: agent.peer.receive(text), self._from_agent)
        agent = Agent(self.agent.receive)

    def event(self, name, payload=None):
        peer, intercepts = self.transformer
        if f"lifecycle:{name}" in intercepts:
            extra = {} if payload is None else {"payload": payload}
            peer.notify("hydra-acp/transformer/session_event", {"event": name, "sessionId": self.id, **extra})

    async def chain(self, phase, method, envelope):
        """Returns whether the transformer stopped the message, and the payload."""
        peer, intercepts = self.transformer
        reply = {}
        if f"{phase}:{method}" in intercepts:
            message = {"token": "t_1", "phase": phase, "method": method, "direction": "client→agent"}
            with contextlib.suppress(RpcError):
                reply = await peer.request(
                    "hydra-acp/transformer/message", {**message, "sessionId": self.id, "envelope": envelope}
                )
        assert reply.get("action") != "processing"
        stopped = reply.get("action") == "stop"
        return stopped, reply.get("payload", None if stopped else envelope)

    def broadcast(self, update):
        for client in self.clients:
            client.notify("session/update", {"sessionId": self.id, "update": update})

    def release(self, update):
        if "_claude/origin" in update.get("_meta", {}):
            self.not_stuck.set()
        elif update["sessionUpdate"] not in STATE_UPDATES and self.finished_a_turn and not self.busy:
            self.not_stuck.clear()
        self.history.append(update)
        self.broadcast(update)

    async def _from_agent(self, method, params):
        if method == "session/update":
            self._tool_edges(params["update"])
            stopped, envelope = await self.chain("response", method, params)
            return None if stopped else self.release(envelope["update"])
        stopped, payload = await self.chain("request", method, params)
        outcome = (payload or {"outcome": {"outcome": "cancelled"}}) if stopped else await self._ask(method, payload)
        replied = {"toolCallId": params["toolCall"]["toolCallId"], "outcome": outcome, "sourceWasTransformer": stopped}
        self.event("permission.replied", replied)
        return outcome

    async def _ask(self, method, params):
        answers = [client.request(method, params | {"sessionId": self.id}) for client in self.clients]
        for answer in await asyncio.gather(*answers, return_exceptions=True):
            if isinstance(answer, dict):
                return answer
        raise RpcError(-32011, "no client handled permission request")

    def _tool_edges(self, update):
        call_id = update.get("toolCallId")
        kind = self._kinds[call_id] = update.get("kind", self._kinds.get(call_id))
        for location in update.get("locations", []) if kind == "edit" else []:
            if location["path"] not in self._edited:
                self._edited.add(location["path"])
                self.event("file.edited", {**location, "toolCallId": call_id})
        if update["sessionUpdate"] == "tool_call_update" and update.get("status") in ("completed", "failed"):
            kept = {key: update[key] for key in ("toolCallId", "status", "content") if key in update}
            self.event("tool.completed", {**kept, "kind": kind})

    async def forward(self, method, params):
        stopped, payload = await self.chain("request", method, params | {"sessionId": "agent-session"})
        if stopped:
            return payload or {"stopReason": "stopped"}
        return await self.agent.request(method, payload)

    async def prompt(self, sender, params):
        """With no sender it is the transformer's own, and is not shown to it."""
        async with self.turn:
            await self.not_stuck.wait()
            others = [client for client in self.clients if client is not sender]
            echo = {"content": params["prompt"][0], "_meta": {"hydra-acp": {"compatFor": "prompt_received"}}}
            for client in others:
                update = {"sessionUpdate": "user_message_chunk", **echo}
                client.notify("session/update", {"sessionId": self.id, "update": update})
            self.history.append(echo)
            self.busy = self.prompted = True
            result = {"stopReason": "error"}
            try:
                result = await (self.forward if sender else self.agent.request)("session/prompt", params)
            finally:
                self.busy, self.finished_a_turn = False, True
                for client in (client for client in self.clients if client is not sender):
                    update = {"sessionUpdate": "turn_complete", "stopReason": result["stopReason"]}
                    client.notify("session/update", {"sessionId": self.id, "update": update})
            return result

    def describe(self):
        fields = {"status": "warm", "busy": self.busy, "attachedClients": len(self.clients)}
        return {"sessionId": self.id, "cwd": self.cwd, "interactive": self.prompted, **fields}


class StandIn:
    token = "client-token"
    transformer_token = "transformer-token-3f9a"

    def __init__(self, folder, port):
        self._folder = folder
        self._port = port
        self.sessions = {}
        self._numbers = itertools.count(1)
        self._transformer = (None, ())
        self._commands = []
        self.send_to_transformer = None

    async def start(self, environment):
        self._config = json.loads((self._folder / "config.json").read_text())
        app = web.Application(middlewares=[self._authorise])
        app.router.add_get("/acp", self._socket)
        app.router.add_get("/v1/sessions", self._list)
        app.router.add_post("/v1/sessions", self._create)
        app.router.add_get("/v1/sessions/{id}", self._get)
        app.router.add_post("/v1/sessions/{id}/kill", self._kill)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()

        entry = self._config["transformers"]["sandhost"]
        environment = environment | {
            "HYDRA_ACP_TOKEN": self.transformer_token,
            "HYDRA_ACP_DAEMON_URL": f"http://127.0.0.1:{self._port}",
            "HYDRA_ACP_TRANSFORMER_NAME": "sandhost",
            **entry["env"],
        }
        files = self._folder / "transformers" / "sandhost"
        files.mkdir(parents=True, exist_ok=True)
        with open(files / "current.log", "wb") as log:
            self.process = await asyncio.create_subprocess_exec(
                *entry["command"], env=environment, stdin=asyncio.subprocess.DEVNULL, stdout=log, stderr=log
            )
        (files / "transformer.pid").write_text(str(self.process.pid))

    def history(self, session_id):
        return json.dumps(self.sessions[session_id].history)

    async def stop(self):
        if self.process.returncode is None:
            self.process.terminate()
        await self.process.wait()
        await self._runner.cleanup()

    @web.middleware
    async def _authorise(self, request, handler):
        given = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if request.path != "/acp" and given not in (self.token, self.transformer_token):
            raise web.HTTPForbidden
        return await handler(request)

    async def _list(self, _):
        return web.json_response({"sessions": [session.describe() for session in self.sessions.values()]})

    async def _get(self, request):
        if request.match_info["id"] not in self.sessions:
            raise web.HTTPNotFound
        return web.json_response(self.sessions[request.match_info["id"]].describe())

    async def _create(self, request):
        return web.json_response({"sessionId": self._new_session((await request.json())["cwd"]).id}, status=201)

    async def _kill(self, request):
        self.sessions.pop(request.match_info["id"]).event("session.closed", {})
        return web.json_response({})

    def _new_session(self, cwd):
        session = LiveSession(f"hydra_session_{next(self._numbers)}", cwd)
        self.sessions[session.id] = session
        return session

    async def _socket(self, request):
        socket = web.WebSocketResponse(protocols=["acp.v1"], max_msg_size=100 << 20, compress=False)
        await socket.prepare(request)
        token = request.headers["Sec-WebSocket-Protocol"].partition("hydra-acp-token.")[2]
        if token not in (self.token, self.transformer_token):
            await socket.close(code=4401)
            return socket
        peer = None

        def make_peer(send):
            nonlocal peer
            peer = Peer(send, lambda method, params: self._handle(peer, method, params))
            if token == self.transformer_token:
                self.send_to_transformer = send
            return peer

        await serve_websocket(socket, make_peer)
        if self._transformer[0] is peer:
            self._transformer, self._commands = (None, ()), []
        for session in self.sessions.values():
            session.clients = [client for client in session.clients if client is not peer]
        return socket

    def _join(self, session):
        session.transformer = self._transformer
        session.event("session.opened")

    async def _handle(self, peer, method, params):
        match method.removeprefix("hydra-acp/"):
            case "initialize" | "connection/keep_alive":
                return {"protocolVersion": 1}
            case "agents/list":
                return {"agents": [{"id": "scripted"}]}
            case "transformer/initialize":
                self._transformer = (peer, params["intercepts"])
                for session in self.sessions.values() if "sandhost" in self._config["defaultTransformers"] else ():
                    self._join(session)
                return {"ack": True}
            case "commands/register":
                self._commands = [command["verb"] for command in params["commands"]]
                return {"ok": True}
            case "session/new":
                return await self._open(peer, params)
        if params.get("sessionId") not in self.sessions:
            raise RpcError(-32001, "no such session")
        return await self._handle_in(self.sessions[params["sessionId"]], peer, method, params)

    async def _open(self, client, params):
        transformer, intercepts = self._transformer
        chosen = params.get("_meta", {}).get("hydra-acp", {}).get("transformers", self._config["defaultTransformers"])
        if chosen and "agent:initialize" in intercepts:
            message = {"phase": "response", "method": "initialize", "sessionId": "(pre-session)"}
            await transformer.request("hydra-acp/transformer/message", {**message, "envelope": {"loadSession": True}})
        session = self._new_session(params["cwd"])
        session.clients.append(client)
        if chosen:
            self._join(session)
        if "lifecycle:session.starting" in intercepts:
            starting = {"event": "session.starting", "sessionId": session.id}
            transformer.notify("hydra-acp/transformer/session_event", starting)
        return {"sessionId": session.id}

    async def _handle_in(self, session, peer, method, params):
        match method.removeprefix("hydra-acp/"), params:
            case "transformer/attach", _:
                self._join(session)
            case "session/attach", _:
                session.clients = [*(client for client in session.clients if client is not peer), peer]
            case "session/detach", _:
                session.clients.remove(peer)
            case "message/emit", {"route": "client_broadcast"}:
                session.broadcast(params["envelope"])
            case "message/emit", {"route": "chain", "method": "session/update"}:
                session.release(params["envelope"]["update"])
            case "message/emit", {"route": "chain", "method": "session/prompt"}:
                return {"ok": True, "response": await session.agent.request("session/prompt", params["envelope"])}
            case "message/emit", {"route": "queue", "method": "session/prompt"}:
                return {"ok": True, "response": await session.prompt(None, params["envelope"])}
            case "session/prompt", {"prompt": [{"text": text}]} if text.startswith("/hydra sandhost "):
                return await self._command(session, *text.split(" ", 3)[2:])
            case "session/prompt", _:
                return await session.prompt(peer, params)
            case "session/set_mode" | "session/cancel", _:
                await session.forward(method, params)
            case _:
                raise RpcError(-32601, method)
        return {"ok": True}

    async def _command(self, session, verb, arguments=""):
        text = f"unknown verb {verb}"
        if verb in self._commands:
            invocation = {"sessionId": session.id, "verb": verb, "args": arguments, "messageId": "m_1"}
            text = (await self._transformer[0].request("hydra-acp/commands/invoke", invocation)).get("text", "")
        content = {"type": "text", "text": f"\n{text}\n"}
        meta = {"hydra-acp": {"synthetic": True}}
        session.broadcast({"sessionUpdate": "agent_message_chunk", "content": content, "_meta": meta})
        return {"stopReason": "end_turn"}


class RealDaemon:
    """The daemon that `HYDRA_ACP_BIN` names."""

    def __init__(self, folder, port):
        self._folder = folder

    async def start(self, environment):
        with open(self._folder / "daemon.out", "wb") as log:
            self._process = await asyncio.create_subprocess_exec(
                *(os.environ["HYDRA_ACP_BIN"], "daemon", "start", "--foreground"),
                env=environment,
                cwd=self._folder,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def token(self):
        return (self._folder / "auth-token").read_text().strip()

    def history(self, session_id):
        return (self._folder / "sessions" / session_id / "history.jsonl").read_text()

    async def stop(self):
        self._process.terminate()
        await self._process.wait()
