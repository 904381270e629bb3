"""Passes sockets from the server's first process to another.

The sender keeps each open until the receiver confirms it. macOS shuts a socket that is only on its way, and a
connection that was sent to a process as that ended can still be served.
"""

import asyncio
import contextlib
import socket
import struct
from collections import deque
from collections.abc import Callable, Iterator

# Comes with each socket: the number of the process at its other end, or `CLIENT`.
_LABEL = struct.Struct("i")
CLIENT = -1

# Few enough that their confirmations always fit in the socket's buffer.
_MOST_UNCONFIRMED = 128


class Handover:
    def __init__(self, control: socket.socket, serve_here: Callable[[socket.socket], None]) -> None:
        """`serve_here` gets each client that the other process does not take, as it is draining, far behind or gone."""
        self._control = control
        self._serve_here = serve_here
        self._unconfirmed: deque[tuple[int, socket.socket]] = deque()
        self._is_open = True
        asyncio.get_running_loop().add_reader(control.fileno(), self._read)

    def give(self, label: int, passed: socket.socket) -> None:
        """The socket is no longer the caller's to close."""
        if label != CLIENT or len(self._unconfirmed) < _MOST_UNCONFIRMED:
            with contextlib.suppress(OSError):
                socket.send_fds(self._control, [_LABEL.pack(label)], [passed.fileno()])
                self._unconfirmed.append((label, passed))
                return
        self._settle(label, passed, is_taken=False)

    def _settle(self, label: int, passed: socket.socket, is_taken: bool) -> None:
        if label == CLIENT and not is_taken:
            self._serve_here(passed)
        else:
            passed.close()

    def _confirm(self) -> bool:
        """False once the other process has closed its end."""
        try:
            while counts := self._control.recv(_MOST_UNCONFIRMED):
                for count in counts:
                    self._settle(*self._unconfirmed.popleft(), is_taken=count > 0)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def _read(self) -> None:
        if not self._confirm():
            self.close()

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            asyncio.get_running_loop().remove_reader(self._control.fileno())
            self._confirm()
            self._control.close()
            while self._unconfirmed:
                self._settle(*self._unconfirmed.popleft(), is_taken=False)


def take_all(control: socket.socket) -> Iterator[tuple[int, socket.socket]]:
    """The sockets that wait, with their labels. Raises `EOFError` if no more will come."""
    while True:
        try:
            label, descriptors, _, _ = socket.recv_fds(control, _LABEL.size, 1)
        except BlockingIOError:
            return
        if not label:
            raise EOFError
        control.send(bytes([len(descriptors)]))  # none, if this process may open no more
        for descriptor in descriptors:
            passed = socket.socket(fileno=descriptor)
            passed.set_inheritable(False)
            yield _LABEL.unpack(label)[0], passed
