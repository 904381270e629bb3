"""The connection to the daemon: JSON-RPC over its WebSocket, and its REST API."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from websockets.exceptions import InvalidHandshake, InvalidStatus, InvalidURI
from websockets.uri import parse_uri

from sandhost import __version__
from sandhost.adapters.hydra.websocket import WebSocket
from sandhost.errors import BadInput, DaemonError
from sandhost.util import jsonio
from sandhost.util.jsonio import Json, as_object, as_text
from sandhost.util.logs import log

if TYPE_CHECKING:
    from aiohttp import ClientSession

_ANSWER_SECONDS = 5
_CLOSE_CODE_BAD_TOKEN = 4401
# Where the bulk of each kind of frame starts, and how many objects down.
_BULK = (("envelope", 2), ("update", 2), ("payload", 2), ("params", 1), ("result", 1))


class TokenRefused(DaemonError):
    def __init__(self) -> None:
        super().__init__("the daemon refused HYDRA_ACP_TOKEN; it gives a transformer a new token at each start")


class Incoming(NamedTuple):
    """A request or notification from the daemon."""

    socket: WebSocket
    id: Any
    method: str
    params: Json
    # The frame was too large or deep, and `params` holds only what came before its bulk.
    past_limit: bool

    def answer(self, result: Json) -> None:
        self.socket.send(jsonio.encode({"jsonrpc": "2.0", "id": self.id, "result": result}))

    def decline(self) -> None:
        error = {"code": -32601, "message": "not handled"}
        self.socket.send(jsonio.encode({"jsonrpc": "2.0", "id": self.id, "error": error}))


class DaemonLink:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.name = environment.get("HYDRA_ACP_TRANSFORMER_NAME") or "sandhost"
        self.token = environment.get("HYDRA_ACP_TOKEN", "")
        self.http_url = (environment.get("HYDRA_ACP_DAEMON_URL") or "http://127.0.0.1:55514").rstrip("/")
        self._url = environment.get("HYDRA_ACP_WS_URL") or f"ws{self.http_url.removeprefix('http')}/acp"
        if not self.token:
            raise BadInput("HYDRA_ACP_TOKEN is not set; the daemon sets it when it starts a transformer")
        try:
            parse_uri(self._url)
        except (InvalidURI, ValueError):
            raise BadInput("HYDRA_ACP_WS_URL or HYDRA_ACP_DAEMON_URL is not a valid URL") from None
        self.receive: Callable[[Incoming], None] = lambda _: None
        self.size_limit = 1 << 26
        self.connected = asyncio.Event()
        self._socket: WebSocket | None = None
        self._ids = itertools.count(1)
        self._pending: dict[int, asyncio.Future[Any]] = {}
        self._http: ClientSession | None = None

    async def serve_once(self, on_connect: Callable[[], None]) -> None:
        """Connects, and returns when the connection ends."""
        try:
            socket = await WebSocket.connect(self._url, ["acp.v1", f"hydra-acp-token.{self.token}"], self._take)
        except (OSError, InvalidHandshake) as error:
            if isinstance(error, InvalidStatus) and error.response.status_code in (401, 403):
                raise TokenRefused from None
            raise DaemonError(f"cannot connect to the daemon: {str(error) or 'it did not answer'}") from None
        self._socket = socket
        try:
            client = {"name": self.name, "version": __version__}
            self._send(
                "initialize", {"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client}, next(self._ids)
            )
            self.connected.set()
            on_connect()
            await socket.closed
        finally:
            self.connected.clear()
            self._socket = None
            socket.close()
            for reply in self._pending.values():
                if not reply.done():
                    reply.set_exception(DaemonError("the connection to the daemon closed"))
        if socket.protocol.close_code == _CLOSE_CODE_BAD_TOKEN:
            raise TokenRefused

    def _send(self, method: str, params: Json, request_id: int | None = None) -> None:
        frame = {"jsonrpc": "2.0", "method": method, "params": params}
        if self._socket:
            self._socket.send(jsonio.encode(frame if request_id is None else {"id": request_id, **frame}))

    def notify(self, method: str, params: Json) -> None:
        self._send(method, params)

    async def request(self, method: str, params: Json) -> Any:
        """Waits as long as the daemon takes."""
        if not self._socket:
            # `setup` may call before the first connection is up.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.connected.wait(), 1)
        return await self._ask(method, params)

    def _ask(self, method: str, params: Json) -> asyncio.Future[Any]:
        request_id = next(self._ids)
        reply = self._pending[request_id] = asyncio.get_running_loop().create_future()
        reply.add_done_callback(lambda _: self._pending.pop(request_id))
        if self._socket:
            self._send(method, params, request_id)
        else:
            reply.set_exception(DaemonError("not connected to the daemon"))
        return reply

    def attempt(self, method: str, params: Json) -> asyncio.Future[bool]:
        """For the adapter's own calls: sent at once, never raising, and soon done. The result is whether it worked."""
        loop = asyncio.get_running_loop()
        worked: asyncio.Future[bool] = loop.create_future()
        reply = self._ask(method, params)
        timer = loop.call_later(_ANSWER_SECONDS, reply.cancel)

        def finish(_: object) -> None:
            timer.cancel()
            problem = "no answer" if reply.cancelled() else reply.exception()
            if problem:
                log.warning("%s failed: %s", method, problem)
            if not worked.done():
                worked.set_result(not problem)

        reply.add_done_callback(finish)
        return worked

    async def get(self, path: str) -> Json | None:
        http = await asyncio.to_thread(import_module, "sandhost.broker.http")
        self._http = self._http or http.new_session()
        try:
            async with (
                asyncio.timeout(_ANSWER_SECONDS),
                self._http.get(
                    self.http_url + path, headers={"authorization": f"Bearer {self.token}"}, allow_redirects=False
                ) as response,
            ):
                return as_object(jsonio.decode(await response.read())) if response.status == 200 else None
        except (http.aiohttp.ClientError, OSError, BadInput) as error:
            log.debug("GET %s failed: %s", path, error)
            return None

    async def close(self) -> None:
        if self._http:
            await self._http.close()

    def _take(self, socket: WebSocket, data: bytes) -> None:
        frame, past_limit = self._read(data)
        if "method" in frame:
            params = as_object(frame.get("params"))
            self.receive(Incoming(socket, frame.get("id"), as_text(frame["method"]), params, past_limit))
        elif type(frame.get("id")) is int and (reply := self._pending.get(frame["id"])) and not reply.done():
            if past_limit or "error" in frame:
                problem = as_text(as_object(frame.get("error")).get("message"))
                reply.set_exception(DaemonError(problem.replace(self.token, "[masked]") or "an unreadable answer"))
            else:
                reply.set_result(frame.get("result"))

    def _read(self, data: bytes) -> tuple[Json, bool]:
        problem = "it is past the size limit"
        if len(data) <= self.size_limit:
            try:
                return as_object(jsonio.decode(data)), False
            except BadInput as error:
                problem = str(error)
        for key, depth in _BULK:
            with contextlib.suppress(BadInput):
                return as_object(jsonio.decode_head(data, key, depth)), True
        log.warning("a frame of %d bytes from the daemon was ignored: %s", len(data), problem)
        return {}, False
