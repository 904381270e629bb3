"""`/v1/stream`: many events at once, over one WebSocket."""

import asyncio
import codecs
import time
from collections import deque
from functools import partial

import msgspec
from websockets import http11
from websockets.datastructures import Headers
from websockets.exceptions import InvalidHandshake
from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import State
from websockets.server import ServerProtocol

from sandhost.model.decisions import HOST
from sandhost.server import cluster
from sandhost.server.clients import LINGER_SECONDS, SLOW_CLIENT_SECONDS, Client
from sandhost.server.deciding import judge
from sandhost.server.exchange import Route, authorization
from sandhost.server.replica import Replica
from sandhost.server.request import Refused, Request
from sandhost.server.tenant import Caller
from sandhost.util import jsonio

_IN_FLIGHT = 256
_PING_SECONDS = 30
_PONG_SECONDS = 15
_MESSAGE_FRAMES = (Opcode.TEXT, Opcode.BINARY, Opcode.CONT)
_HANDSHAKE_HEADERS = (b"connection", b"upgrade", b"sec-websocket-key", b"sec-websocket-version")


async def stream(replica: Replica, request: Request, caller: Caller) -> None:
    response = _accept(request)
    async with cluster.counted_stream(replica, caller.tenant):
        if not request.connection.transport.is_closing():
            request.connection.switch(response, opened := _Stream(replica, request))
            await opened.ended.wait()


def _accept(request: Request) -> bytes:
    """The answer to the handshake."""
    if not (request.is_upgrade and request.method == b"GET"):
        raise Refused(400, "this route needs a WebSocket client")
    headers = Headers()
    try:
        for name in _HANDSHAKE_HEADERS:
            headers[name.decode()] = request.headers.get(name, b"").strip().decode("ascii")
        response = (handshake := ServerProtocol()).accept(http11.Request("/", headers))
        if handshake.handshake_exc:
            raise handshake.handshake_exc
    except (InvalidHandshake, ValueError) as error:
        raise Refused(400, f"not a WebSocket handshake: {error}") from None
    return response.serialize()


class _Stream(Client):
    def __init__(self, replica: Replica, request: Request) -> None:
        super().__init__(request.connection.clients)
        self.ended = asyncio.Event()
        self._replica = replica
        self._authorization = authorization(request)
        self._protocol = ServerProtocol(state=State.OPEN, max_size=replica.body_bytes)
        self._fragments = bytearray()
        # Messages that wait for their turn. Nothing more is read meanwhile.
        self._backlog: deque[bytes] = deque()
        self._in_flight = 0
        self._is_authenticating = self._will_flush = self._has_pinged = False
        # Once this is set, no further message is judged.
        self._close_code: CloseCode | None = None
        self._heard = time.monotonic()

    def data_received(self, data: bytes) -> None:
        self._protocol.receive_data(data)
        if self._protocol.state is State.OPEN:
            self._heard, self._has_pinged = time.monotonic(), False
        for frame in self._protocol.events_received():
            if isinstance(frame, Frame) and frame.opcode in _MESSAGE_FRAMES and not self._close_code:
                if not frame.fin:
                    self._fragments += frame.data
                elif self._fragments:
                    self._backlog.append(bytes(self._fragments + frame.data))
                    self._fragments.clear()
                else:
                    self._backlog.append(bytes(frame.data))
        self.advance()

    def advance(self, caller: Caller | None = None) -> None:
        """Judges the messages for which there is room, and writes what is to be written."""
        backlog, replica = self._backlog, self._replica
        self._will_flush = True
        if backlog and self.is_writing and not self._is_authenticating:
            if caller := caller or replica.recognize(self._authorization):
                while backlog and self._in_flight < _IN_FLIGHT:
                    self._in_flight += 1
                    data = backlog.popleft()
                    judge(replica, caller, data, partial(self._answer, data))
            else:
                self._is_authenticating = True
                self.clients.run(self._authenticate())
        self._will_flush = False
        if self._close_code and not self._in_flight and self._protocol.state is State.OPEN:
            self._protocol.send_close(self._close_code)
            self._heard = time.monotonic()
        self._flush()

    async def _authenticate(self) -> None:
        caller = await self._replica.authenticate(self._authorization)
        self._is_authenticating = False
        self.advance(caller) if caller else self._close(CloseCode.POLICY_VIOLATION)

    def _answer(self, data: bytes, status: int, body: bytes, _: bytes) -> None:
        self._in_flight -= 1
        if status != 200:
            # A client that reads only the verdict must not take this for consent.
            problem = jsonio.decode(body)
            body = jsonio.encode({"verdict": "block", "policy": HOST, "reason": problem["error"]} | problem | _id(data))
        if self._protocol.state is State.OPEN:
            self._protocol.send_text(body)
        if not self._will_flush:
            self._will_flush = True
            self.loop.call_soon(self.advance)

    def _flush(self) -> None:
        frames = self._protocol.data_to_send()
        if self.ended.is_set() or self.transport.is_closing():
            return
        if frames:
            self.transport.write(b"".join(frames))
        if frames and not frames[-1]:  # websockets' sign that the connection is to end
            self.close_gently()
            self._end()
        else:
            self.set_reading(self.is_writing and not self._backlog)

    def _close(self, code: CloseCode) -> None:
        self._close_code = self._close_code or code
        self._backlog.clear()
        self.advance()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._end()

    def _end(self) -> None:
        """What the client sent before it left is still judged."""
        self.ended.set()
        self.resume_writing()

    def sweep(self, now: float) -> None:
        silence = now - self._heard
        if self.seconds_stalled(now) > SLOW_CLIENT_SECONDS or silence > _PING_SECONDS + _PONG_SECONDS:
            self.transport.abort()
        elif self._protocol.state is not State.OPEN:
            if silence > LINGER_SECONDS:
                self.transport.close()
        elif not self.is_reading:
            self._heard = now
        elif silence > _PING_SECONDS and not self._has_pinged:
            self._has_pinged = True
            self._protocol.send_ping(b"")
            self._flush()

    def drain(self) -> None:
        self._close(CloseCode.GOING_AWAY)


class _Identified(msgspec.Struct):
    """The rest of the message is skipped, and not built."""

    id: msgspec.Raw


def _id(data: bytes) -> jsonio.Json:
    try:
        return {"id": msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=_Identified).id}
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return {}


ROUTES = (Route("GET", "/v1/stream", "agent", stream, "A WebSocket: events in, decisions out, matched by id"),)
