"""A WebSocket client on websockets' sans-I/O layer, which hands over a message in the turn it arrives."""

import asyncio
from collections.abc import Callable, Sequence
from typing import cast

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

_OPEN_SECONDS = 10


class WebSocket(asyncio.Protocol):
    def __init__(self, protocol: ClientProtocol, receive: Callable[["WebSocket", bytes], None]) -> None:
        loop = asyncio.get_running_loop()
        self.protocol = protocol
        self.opened: asyncio.Future[None] = loop.create_future()
        self.closed: asyncio.Future[None] = loop.create_future()
        self._receive = receive
        self._transport: asyncio.Transport
        self._fragments: list[bytes] | None = None

    @classmethod
    async def connect(
        cls, url: str, subprotocols: Sequence[str], receive: Callable[["WebSocket", bytes], None]
    ) -> "WebSocket":
        """Raises `OSError`, or one of websockets' handshake errors."""
        uri = parse_uri(url)
        # No size limit: it would close the socket, and the daemon lets everything through while that is closed.
        protocol = ClientProtocol(uri, subprotocols=[Subprotocol(name) for name in subprotocols], max_size=None)
        socket = cls(protocol, receive)
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(_OPEN_SECONDS):
            transport, _ = await loop.create_connection(lambda: socket, uri.host, uri.port, ssl=uri.secure or None)
            try:
                await socket.opened
            except BaseException:
                transport.abort()
                raise
        return socket

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.protocol.send_request(self.protocol.connect())
        self._flush()

    def connection_lost(self, exc: Exception | None) -> None:
        self.protocol.receive_eof()
        if not self.opened.done():
            self.opened.set_exception(exc or ConnectionError("closed during the handshake"))
        if not self.closed.done():
            self.closed.set_result(None)

    def data_received(self, data: bytes) -> None:
        protocol = self.protocol
        protocol.receive_data(data)
        if not self.opened.done():
            if protocol.handshake_exc:
                self.opened.set_exception(protocol.handshake_exc)
            elif protocol.state is not State.CONNECTING:
                self.opened.set_result(None)
        for event in protocol.events_received():
            if isinstance(event, Frame):
                self._take(event)
        self._flush()
        if protocol.close_expected():
            self._transport.close()

    def _take(self, frame: Frame) -> None:
        if frame.opcode is Opcode.TEXT:
            self._fragments = []
        elif frame.opcode is not Opcode.CONT:
            return
        if self._fragments is not None:
            self._fragments.append(bytes(frame.data))
            if frame.fin:
                message, self._fragments = b"".join(self._fragments), None
                self._receive(self, message)

    def _flush(self) -> None:
        for data in self.protocol.data_to_send():
            if data and not self._transport.is_closing():
                self._transport.write(data)

    def send(self, text: bytes) -> None:
        if self.protocol.state is State.OPEN:
            self.protocol.send_text(text)
            self._flush()

    def close(self) -> None:
        if self.protocol.state is State.OPEN:
            self.protocol.send_close(1000)
            self._flush()
        self._transport.close()
