"""One side of the proxy: lines of JSON-RPC over two pipes."""

import asyncio
import contextlib
import re
from collections.abc import Callable
from typing import IO, Any, NamedTuple, cast

from sandhost.errors import BadInput
from sandhost.util import jsonio
from sandhost.util.jsonio import Json, as_object, as_text

_KEPT_BYTES = 4096
_VALUE = rb'(-?\d+|"(?:[^"\\]|\\.)*")'
# Only where it is sure to be the message's own id: before its bulk, or last.
_FIRST_ID = re.compile(rb'\s*\{[^{\[]*?"id"\s*:\s*' + _VALUE)
_LAST_ID = re.compile(rb'"id"\s*:\s*' + _VALUE + rb"[^{}\[\]]*\}\s*$")
_RESPONSE = re.compile(rb'\s*\{[^{\[]*?"(?:result|error)"\s*:')


class Message(NamedTuple):
    # As it came, with its line end.
    line: bytes
    frame: Json

    @property
    def method(self) -> str:
        return as_text(self.frame.get("method"))

    @property
    def params(self) -> Json:
        return as_object(self.frame.get("params"))

    @property
    def key(self) -> str:
        """The id, as a dict key."""
        return repr(self.frame.get("id"))

    def with_params(self, params: Json | None) -> "Message":
        return self if params is None else self.of(self.frame | {"params": params})

    @classmethod
    def of(cls, frame: Json) -> "Message":
        return cls(jsonio.encode(frame) + b"\n", frame)


class UnreadableLine(NamedTuple):
    problem: str
    id: Any
    is_response: bool
    is_too_large: bool


def _salvage(head: bytes, tail: bytes, problem: str, is_too_large: bool) -> UnreadableLine:
    message_id = None
    if found := _FIRST_ID.match(head) or _LAST_ID.search(tail):
        with contextlib.suppress(BadInput):
            message_id = jsonio.decode(found[1])
    return UnreadableLine(problem, message_id, bool(_RESPONSE.match(head)), is_too_large)


class _Outlet(asyncio.Protocol):
    def __init__(self, peer: "Peer") -> None:
        self._peer = peer

    def pause_writing(self) -> None:
        self._peer.is_full = True
        self._peer.on_pressure()

    def resume_writing(self) -> None:
        self._peer.is_full = False
        self._peer.on_pressure()

    def connection_lost(self, exc: Exception | None) -> None:
        self._peer.write_closed.set()
        self.resume_writing()


class Peer(asyncio.Protocol):
    def __init__(self, name: str, size_limit: Callable[[], int]) -> None:
        self.name = name
        self.on_message: Callable[[Message], None]
        self.on_unreadable: Callable[[UnreadableLine], None]
        self.on_pressure: Callable[[], None] = lambda: None
        # It has stopped writing; it has stopped reading; it is reading too slowly.
        self.read_closed = asyncio.Event()
        self.write_closed = asyncio.Event()
        self.is_full = False
        self.is_paused = False
        self._size_limit = size_limit
        self._partial = bytearray()
        # The beginning of a line that is being skipped for its size.
        self._skipping: bytes | None = None

    async def connect_output(self, sink: IO[bytes]) -> None:
        self._output, _ = await asyncio.get_running_loop().connect_write_pipe(lambda: _Outlet(self), sink)

    async def connect_input(self, source: IO[bytes]) -> None:
        await asyncio.get_running_loop().connect_read_pipe(lambda: self, source)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._input = cast(asyncio.ReadTransport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._partial:
            self.data_received(b"\n")
        self.read_closed.set()

    def pause(self, paused: bool) -> None:
        if paused != self.is_paused and hasattr(self, "_input") and not self._input.is_closing():
            self.is_paused = paused
            self._input.pause_reading() if paused else self._input.resume_reading()

    def data_received(self, data: bytes) -> None:
        start = 0
        while end := data.find(b"\n", start) + 1:
            line, start = data[start:end], end
            if self._partial:
                line = b"".join((self._partial, line))
                self._partial.clear()
            self._take(line)
        self._partial += data[start:]
        if len(self._partial) > _KEPT_BYTES and (self._skipping or len(self._partial) > self._size_limit()):
            self._skipping = self._skipping or bytes(self._partial[:_KEPT_BYTES])
            del self._partial[:-_KEPT_BYTES]

    def _take(self, line: bytes) -> None:
        head, self._skipping = self._skipping, None
        is_too_large = bool(head) or (len(line) > _KEPT_BYTES and len(line) > self._size_limit())
        problem = "it is past the size limit"
        if not is_too_large:
            if line.isspace():
                return
            try:
                frame = jsonio.decode(line)
                problem = "it is not a JSON object"
            except BadInput as error:
                frame, problem = None, str(error)
            if isinstance(frame, dict):
                self.on_message(Message(line, frame))
                return
        # It is never passed on: the other side might read what the policies could not.
        self.on_unreadable(_salvage(head or line[:_KEPT_BYTES], line[-_KEPT_BYTES:], problem, is_too_large))

    def write(self, line: bytes) -> None:
        if not self._output.is_closing():
            self._output.write(line)

    def send(self, **members: Any) -> None:
        self.write(Message.of({"jsonrpc": "2.0", **members}).line)

    def refuse(self, request_id: Any, reason: str, code: int = -32603) -> None:
        self.send(id=request_id, error={"code": code, "message": reason})

    def finish_writing(self) -> None:
        """`write_closed` is set once what was written has left."""
        self._output.close()
