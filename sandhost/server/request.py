"""One HTTP request, whose body may still be arriving."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from sandhost.errors import SandhostError
from sandhost.server.clients import SLOW_CLIENT_SECONDS, Client, Clients
from sandhost.util.text import byte_size

# So much of a body is accepted before a route has asked for it.
PREVIEW_BYTES = 1 << 16

_SLOWEST_BYTES_PER_SECOND = 1 << 20


class Refused(SandhostError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Responder(Protocol):
    """What a request and its route need of the connection."""

    clients: Clients
    transport: asyncio.Transport

    def hang_up_if_gone(self) -> bool: ...

    def invite_body(self, request: "Request") -> None: ...

    def respond(self, request: "Request", status: int, body: bytes, headers: bytes) -> None: ...

    def switch(self, response: bytes, successor: Client) -> None: ...


class _Reader(NamedTuple):
    limit: int
    take: Callable[[int], None]
    done: Callable[[bytes | SandhostError], None]
    deadline: float


def _too_large(limit: int) -> Refused:
    return Refused(413, f"the body is larger than the limit of {byte_size(limit)}")


class Request:
    # These are set on the class, so that a request costs only what differs.
    body: bytes | bytearray = b""
    is_whole = is_started = is_answered = is_upgrade = expects_continue = False
    # The `connection` header of the answer, if it needs one.
    persistence = b""
    # Why the rest of it will not arrive.
    problem: Refused | None = None
    reader: _Reader | None = None
    _taken = 0
    # From the URL, once it has been routed.
    parameters: dict[str, str]
    query: dict[str, str]

    def __init__(self, connection: Responder, method: bytes, url: bytes, headers: dict[bytes, bytes]) -> None:
        self.connection = connection
        self.method = method
        self.url = url
        # By their names in lower case.
        self.headers = headers

    @property
    def declared_length(self) -> int:
        return int(self.headers.get(b"content-length", 0))

    def receive(self, limit: int, take: Callable[[int], None], done: Callable[[bytes | SandhostError], None]) -> None:
        """Calls `take` with the size of each part of the body, which may raise, and then `done` once."""
        if self.declared_length > limit:
            done(_too_large(limit))
        else:
            self._start(_Reader(limit, take, done, time.monotonic() + SLOW_CLIENT_SECONDS))

    async def read(self, limit: int, take: Callable[[int], None]) -> bytes:
        outcome: asyncio.Queue[bytes | SandhostError] = asyncio.Queue()
        self.receive(limit, take, outcome.put_nowait)
        if isinstance(body := await outcome.get(), SandhostError):
            raise body
        return body

    async def preview(self) -> bytes:
        """The start of a body that was refused, as far as it arrives within a second."""
        ended = asyncio.Event()
        self._start(_Reader(PREVIEW_BYTES, lambda _: None, lambda _: ended.set(), time.monotonic() + 1))
        await ended.wait()
        return bytes(self.body[:PREVIEW_BYTES])

    def _start(self, reader: _Reader) -> None:
        self.reader = reader
        self.deliver()
        if self.reader:
            self.connection.invite_body(self)

    def deliver(self) -> None:
        """Tells the reader of what has arrived."""
        if not (reader := self.reader):
            return
        size, taken = len(self.body), self._taken
        try:
            if size > reader.limit:
                raise _too_large(reader.limit)
            if size > taken:
                self._taken = size
                reader.take(size - taken)
        except SandhostError as error:
            self._finish(reader, error)
            return
        if self.problem:
            self._finish(reader, self.problem)
        elif self.is_whole:
            self.body = bytes(self.body)
            self._finish(reader, self.body)

    def sweep(self, now: float) -> None:
        if self.reader and now > self.reader.deadline + len(self.body) / _SLOWEST_BYTES_PER_SECOND:
            self._finish(self.reader, Refused(408, "the body came too slowly"))

    def _finish(self, reader: _Reader, outcome: bytes | SandhostError) -> None:
        self.reader = None
        reader.done(outcome)
