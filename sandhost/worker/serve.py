"""A worker's life in the jail: one frame at a time, whatever the language."""

import os
from collections.abc import Callable
from signal import ITIMER_PROF, setitimer
from typing import Any, Protocol

import cbor2

from sandhost.library import regex
from sandhost.library.shell.pieces import pieces_of
from sandhost.worker.wire import LENGTHS, NOTHING_DONE, NOTHING_DONE_BYTES, SMALL_BYTES, from_worker, unpacking_seconds

Frame = tuple[Any, ...]
Send = Callable[[Frame], None]

SOCKET = 3

_OPERATIONS = ("load", "grant", "call", "resume", "drop", "close")
_SHORTEST_TIMER = 0.001


class Engine(Protocol):
    """Runs one policy. It also has a method for each of `_OPERATIONS`, which returns the frame to answer with."""

    def make_room(self, size: int) -> None:
        """Called before a large value is read."""

    def tidy(self) -> None:
        """Called after each frame, when nobody is waiting."""


def limit_cpu(seconds: float) -> None:
    """The default action of this timer's signal ends the process, even inside a long C call."""
    setitimer(ITIMER_PROF, seconds if seconds > _SHORTEST_TIMER else _SHORTEST_TIMER)


def send(frame: Frame) -> None:
    data = memoryview(NOTHING_DONE_BYTES if frame == NOTHING_DONE else from_worker(frame))
    try:
        while data:
            data = data[os.write(SOCKET, data) :]
    except OSError:
        os._exit(0)


def match(seconds: float, packed: bytes) -> Frame:
    """Runs a filter that is too costly for the host."""
    limit_cpu(seconds)
    try:
        return ("done", cbor2.dumps(regex.all_match(cbor2.loads(packed)) or None), None)
    except ValueError as error:
        return ("fault", "load", str(error), None)


def split(seconds: float, packed: bytes) -> Frame:
    limit_cpu(seconds)
    return ("done", cbor2.dumps(pieces_of(*cbor2.loads(packed))), None)


def serve(engine: Engine, jail_problem: str | None) -> None:
    operations = {name: getattr(engine, name) for name in _OPERATIONS} | {"match": match, "split": split}
    with open(SOCKET, "rb", buffering=1 << 16, closefd=False) as socket:
        while header := socket.read(LENGTHS.size):
            size, value_size = LENGTHS.unpack(header)
            if size + value_size > SMALL_BYTES:
                engine.make_room(size + value_size)
                limit_cpu(unpacking_seconds(size + value_size))
            operation, *arguments = cbor2.loads(socket.read(size))
            if value_size:
                arguments.append(socket.read(value_size))
            if jail_problem:
                send(("fault", "load", f"no policy runs, because the jail does not work: {jail_problem}", None))
                return
            frame = operations[operation](*arguments)
            setitimer(ITIMER_PROF, 0)
            if frame:
                send(frame)
            del arguments, frame
            engine.tidy()
