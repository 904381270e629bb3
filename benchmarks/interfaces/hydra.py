"""Just enough of a daemon to drive a transformer. It adds little time of its own, which would flatter a ratio."""

import asyncio
import contextlib

from aiohttp import WSMsgType, web
from msgspec.json import decode, encode

from benchmarks.common import SANDHOST
from benchmarks.inputs import permission_request, prompt_request
from benchmarks.interfaces.acp import Conversation
from benchmarks.interfaces.client import Answer


class Hydra(Conversation):
    command = SANDHOST

    async def start(self) -> None:
        self._subscribed = asyncio.Event()
        self._runner = web.ServerRunner(web.Server(self._serve, access_log=None), shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        variables = {"HYDRA_ACP_DAEMON_URL": url, "HYDRA_ACP_TOKEN": "token", "HYDRA_ACP_TRANSFORMER_NAME": "sandhost"}
        await self._spawn(self.command, variables)
        await asyncio.wait_for(self._subscribed.wait(), 60)

    async def stop(self) -> None:
        await super().stop()
        await self._runner.cleanup()

    def drop_socket(self) -> None:
        if self._transport:
            self._transport.abort()

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path != "/acp":
            return web.json_response({"cwd": str(self.home.project), "sessions": []})
        self._transport = request.transport
        self._socket = socket = web.WebSocketResponse(protocols=["acp.v1"], max_msg_size=0, compress=False)
        await socket.prepare(request)
        try:
            with contextlib.suppress(ConnectionError):
                async for message in socket:
                    if message.type is WSMsgType.TEXT:
                        await self._take(decode(message.data))
        finally:
            self._hung_up()
        return socket

    async def _take(self, frame: dict) -> None:
        if "method" not in frame:
            self._answered(frame["id"], frame["result"].get("payload", {}))
            return
        if frame["method"] == "hydra-acp/transformer/initialize":
            self._is_connected = True
            self._subscribed.set()
        elif frame["method"] == "hydra-acp/message/emit":
            envelope = frame["params"]["envelope"]
            self._prompts.get(frame["params"]["sessionId"], []).extend(
                each["text"] for each in envelope.get("prompt", [])
            )
            self._hear(frame["params"]["sessionId"], envelope.get("update", envelope))
        await self._send(id=frame["id"], result={"ok": True})

    async def _send(self, **members: object) -> None:
        await self._socket.send_frame(encode({"jsonrpc": "2.0", **members}), WSMsgType.TEXT)

    async def _intercept(self, method: str, envelope: dict) -> Answer:
        session = envelope["sessionId"]
        params = {"token": "t", "phase": "request", "method": method, "sessionId": session, "envelope": envelope}
        self._said.pop(session, None)
        result = await self._exchange(
            lambda number: self._send(id=number, method="hydra-acp/transformer/message", params=params)
        )
        return self._read_result(session, result)

    async def ask(self, command: str, session: str = "s", **arguments: object) -> Answer:
        return await self._intercept("session/request_permission", permission_request(command, session, **arguments))

    async def prompt(self, text: str, session: str = "s") -> Answer:
        return await self._intercept("session/prompt", prompt_request(text, session))

    async def end_turn(self, session: str) -> str | None:
        """The daemon gets no answer to this, so a policy must say something at the end of each turn."""
        self._said.pop(session, None)
        self._prompts[session] = []
        update = {"sessionUpdate": "turn_complete", "stopReason": "end_turn"}
        await self._send(method="session/update", params={"sessionId": session, "update": update})
        while session not in self._said:
            await asyncio.sleep(0.005)
        await self.ask("ls", session)  # answered after all that goes with it
        return next(iter(self._prompts.pop(session)), None)

    async def close_session(self, session: str) -> None:
        params = {"event": "session.closed", "sessionId": session}
        await self._send(method="hydra-acp/transformer/session_event", params=params)
