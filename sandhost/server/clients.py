"""The open connections of one process, with one timer for all their time-outs."""

import asyncio
import contextlib
import socket
import ssl
import time
from collections.abc import Callable, Coroutine
from email.utils import formatdate
from typing import Any

SLOW_CLIENT_SECONDS = 10
# How long a connection that is closing waits for the client to say more.
LINGER_SECONDS = 2

_SWEEP_SECONDS = 0.5


class Client(asyncio.Protocol):
    """What an HTTP connection and a stream have in common: flow control, and how they close."""

    transport: asyncio.Transport

    def __init__(self, clients: "Clients") -> None:
        self.clients = clients
        self.loop = clients.loop
        self.is_reading = self.is_writing = True
        self._unsent = 0
        self._progressed = time.monotonic()

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.clients.open.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.clients.open.discard(self)

    def pause_writing(self) -> None:
        self.is_writing = False

    def resume_writing(self) -> None:
        self.is_writing = True
        self._progressed = time.monotonic()
        self.loop.call_soon(self.advance)

    def set_reading(self, wanted: bool) -> None:
        if wanted != self.is_reading and not self.transport.is_closing():
            self.is_reading = wanted
            self.transport.resume_reading() if wanted else self.transport.pause_reading()

    def seconds_stalled(self, now: float) -> float:
        """For how long the client has taken nothing of what waits to be sent. Each sweep must ask."""
        before, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        if not before or self._unsent < before:
            self._progressed = now
        return now - self._progressed

    def hand_over(self, successor: "Client") -> None:
        """Gives the connection to another protocol."""
        self.set_reading(True)
        self.clients.open.discard(self)
        self.transport.set_protocol(successor)
        successor.is_writing = self.is_writing
        successor.connection_made(self.transport)

    def close_gently(self) -> None:
        """For a client that may still be sending."""
        if not self.transport.is_closing():
            self.hand_over(_Lingering(self.clients))

    def advance(self) -> None:
        """Goes on with what had to wait."""

    def sweep(self, now: float) -> None:
        """Acts on the time-outs that have passed."""

    def drain(self) -> None:
        """Closes once what is under way has been answered."""


class _Lingering(Client):
    """Discards what still arrives. To close with data unread resets the connection, which can destroy the answer."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._started = self._heard = time.monotonic()
        if transport.can_write_eof():
            transport.write_eof()

    def data_received(self, data: bytes) -> None:
        self._heard = time.monotonic()

    def sweep(self, now: float) -> None:
        if self.seconds_stalled(now) > SLOW_CLIENT_SECONDS:
            self.transport.abort()
        elif now > min(self._heard + LINGER_SECONDS, self._started + SLOW_CLIENT_SECONDS):
            self.transport.close()


class Clients:
    def __init__(self, new_client: Callable[["Clients"], Client], tls: ssl.SSLContext | None) -> None:
        self.loop = asyncio.get_running_loop()
        self.open: set[Client] = set()
        self.is_draining = False
        self.date_header = b""
        self._new_client = new_client
        self._tls: dict[str, Any] = {}
        if tls:
            self._tls = {"ssl": tls, "ssl_handshake_timeout": SLOW_CLIENT_SECONDS}
        self._tasks: set[asyncio.Task[None]] = set()
        self._sweep()

    def serve(self, accepted: socket.socket) -> None:
        self.run(self._connect(accepted))

    async def _connect(self, accepted: socket.socket) -> None:
        with contextlib.suppress(OSError):  # the client left, or does not speak TLS
            await self.loop.connect_accepted_socket(lambda: self._new_client(self), accepted, **self._tls)

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        """Starts a task that `drain` waits for. It goes on if its client leaves."""
        self._tasks.add(task := self.loop.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _sweep(self) -> None:
        self._timer = self.loop.call_later(_SWEEP_SECONDS, self._sweep)
        self.date_header = f"date: {formatdate(usegmt=True)}\r\n".encode()
        now = time.monotonic()
        for client in list(self.open):
            client.sweep(now)

    async def drain(self) -> None:
        self.is_draining = True
        while self.open or self._tasks:
            for client in list(self.open):
                client.drain()
            await asyncio.sleep(0.02)

    def close(self) -> None:
        self._timer.cancel()
        for client in list(self.open):
            client.transport.abort()
        for task in self._tasks:
            task.cancel()
