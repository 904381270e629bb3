"""Sockets between sandhost's own processes."""

import socket
import sys

# About what Linux gives. With the 8 KiB of macOS, both processes would wake up 128 times for each MiB.
_BUFFER_BYTES = 256 << 10


def socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    if sys.platform == "darwin":
        for end in pair:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    return pair
