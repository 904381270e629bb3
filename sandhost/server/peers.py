"""How the processes of one server call one another.

Each two share a socket pair, which has no address, so nothing else can reach it. A call names a function, which the
other process runs with its own `context` as the first argument. Calls to one process start in the order they were made.
"""

import asyncio
import contextlib
import itertools
import pickle
import socket
import struct
import zlib
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from sandhost.errors import SandhostError
from sandhost.util.logs import log

# The number of the process that was started by hand. It outlives the others.
FIRST = 0

_LENGTH = struct.Struct("!Q")
_NO_ANSWER = 0

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
Done = Callable[[Any], None]


class PeerLost(SandhostError):
    def __init__(self) -> None:
        super().__init__("one of the server's processes ended before it answered")


class _Channel(asyncio.Protocol):
    """A message is `(id, function, arguments)`, or `(id, None, result)` for an answer."""

    def __init__(self, peers: "Peers", number: int) -> None:
        self.waiting: dict[int, Done] = {}
        self.transport: asyncio.Transport | None = None
        self._peers = peers
        self._number = number
        self._loop = asyncio.get_running_loop()
        self._received = bytearray()
        self._unsent: list[bytes] = []

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.flush()

    def send(self, *message: Any) -> None:
        """What one turn of the event loop sends shares a write."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        if not self._unsent:
            self._loop.call_soon(self.flush)
        self._unsent += (_LENGTH.pack(len(data)), data)

    def flush(self) -> None:
        if self.transport:
            unsent, self._unsent = self._unsent, []
            if unsent and not self.transport.is_closing():
                self.transport.writelines(unsent)

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        while len(received) >= _LENGTH.size:
            if len(received) < (end := _LENGTH.size + _LENGTH.unpack_from(received)[0]):
                break
            message = pickle.loads(received[_LENGTH.size : end])
            del received[:end]
            try:
                self._take(*message)
            except Exception:
                log.exception("a call between the server's processes failed")

    def _take(self, call: int, function: Callable[..., None] | None, value: Any) -> None:
        if function is None:
            self.waiting.pop(call)(value)
        elif call == _NO_ANSWER:
            function(self._peers.context, *value)
        else:
            function(self._peers.context, lambda result: self.send(call, None, result), *value)

    def connection_lost(self, exc: Exception | None) -> None:
        self._peers.lose(self._number, self)
        while self.waiting:
            self.waiting.popitem()[1](PeerLost())


class Peers:
    def __init__(self, number: int, count: int, context: Any) -> None:
        self.number = number
        self.context = context
        # These are called with a process's number: when it has joined or gone, and when it has gone.
        self.on_change: list[Callable[[int], None]] = []
        self.on_loss: list[Callable[[int], None]] = []
        self._count = count
        self._channels: dict[int, _Channel] = {}
        self._calls = itertools.count(_NO_ANSWER + 1)

    def link(self, number: int, end: socket.socket) -> None:
        if earlier := self._channels.get(number):
            self.lose(number, earlier)
        channel = self._channels[number] = _Channel(self, number)
        _start(asyncio.get_running_loop().create_unix_connection(lambda: channel, sock=end))
        for notify in self.on_change:
            notify(number)

    def lose(self, number: int, channel: _Channel) -> None:
        if self._channels.get(number) is channel:
            del self._channels[number]
            for notify in self.on_change + self.on_loss:
                notify(number)

    async def release(self, number: int) -> None:
        """Makes no more calls to that process, and waits for the answers to those that were made."""
        if channel := self._channels.get(number):
            self.lose(number, channel)
            while channel.waiting:
                await asyncio.sleep(0.02)

    def owner(self, key: str) -> int:
        """The one process that is in charge of `key`. The first stands in for one that is being replaced."""
        number = zlib.crc32(key.encode()) % self._count
        return number if number == self.number or number in self._channels else FIRST

    def call(self, number: int, done: Done, function: Callable[..., None], *arguments: Any) -> None:
        """Runs `function(context, done, *arguments)` there. `done` is called once, if need be with `PeerLost`."""
        if number == self.number:
            function(self.context, done, *arguments)
        elif channel := self._channels.get(number):
            channel.send(call := next(self._calls), function, arguments)
            channel.waiting[call] = done
        else:
            done(PeerLost())

    def tell_others(self, function: Callable[..., None], *arguments: Any) -> None:
        """Runs `function(context, *arguments)` in each. It is sent at once, and has no answer."""
        for channel in self._channels.values():
            channel.send(_NO_ANSWER, function, arguments)
            channel.flush()

    async def ask(
        self,
        number: int,
        function: Callable[Concatenate[Any, _Arguments], Awaitable[_Result]],
        *arguments: _Arguments.args,
        **_: _Arguments.kwargs,
    ) -> _Result:
        """Awaits `function(context, *arguments)` in that process. Raises what it raises, or `PeerLost`."""
        if number == self.number:
            return await function(self.context, *arguments, **_)
        answers: asyncio.Queue[Any] = asyncio.Queue()
        self.call(number, answers.put_nowait, _run, function, arguments)
        if isinstance(answer := await answers.get(), PeerLost):
            raise answer
        result: _Result
        result, failure = answer
        if failure:
            # pickle cannot rebuild an error whose class has arguments of its own.
            kind, error_arguments, fields = failure
            error = kind.__new__(kind, *error_arguments)
            vars(error).update(fields)
            raise error
        return result

    async def ask_all(
        self,
        function: Callable[Concatenate[Any, _Arguments], Awaitable[_Result]],
        *arguments: _Arguments.args,
        **_: _Arguments.kwargs,
    ) -> list[_Result]:
        """The results of every process, this one included, but for those that end meanwhile."""
        results = []

        async def ask(number: int) -> None:
            with contextlib.suppress(PeerLost):
                results.append(await self.ask(number, function, *arguments, **_))

        await asyncio.gather(*map(ask, [self.number, *self._channels]))
        return results


_tasks: set[asyncio.Future[Any]] = set()


def _start(work: Awaitable[Any]) -> None:
    _tasks.add(task := asyncio.ensure_future(work))
    task.add_done_callback(_tasks.discard)


def _run(context: Any, done: Done, function: Callable[..., Awaitable[Any]], arguments: tuple[Any, ...]) -> None:
    async def run() -> None:
        try:
            done((await function(context, *arguments), None))
        except SandhostError as error:
            done((None, (type(error), error.args, vars(error))))
        except Exception as error:
            log.exception("a call between the server's processes failed")
            done((None, (RuntimeError, (repr(error),), {})))

    _start(run())
