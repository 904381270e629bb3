"""A server process other than the first, which gives it its connections and the operator's rules."""

import asyncio
import contextlib
import os
import pickle
import signal
import socket
import sys

import uvloop

from sandhost.errors import SandhostError
from sandhost.home import Home
from sandhost.server.clients import Clients
from sandhost.server.main import drain, prepare
from sandhost.server.peers import FIRST, Peers
from sandhost.server.processes import CLIENT, LABEL, Options
from sandhost.util.logs import log, log_to_stderr


def _take_sockets(control: socket.socket, peers: Peers, clients: Clients) -> None:
    """All that wait. Raises `EOFError` if no more will come."""
    with contextlib.suppress(BlockingIOError):
        while True:
            label, descriptors, _, _ = socket.recv_fds(control, LABEL.size, 1)
            if not label:
                raise EOFError
            for descriptor in descriptors:  # none, if this process may open no more
                passed = socket.socket(fileno=descriptor)
                passed.set_inheritable(False)
                (number,) = LABEL.unpack(label)
                clients.serve(passed) if number == CLIENT else peers.link(number, passed)


def _end_with_the_first(number: int) -> None:
    """The first waits for the others, so it goes before them only if it was killed. Then so is the whole server."""
    if number == FIRST:
        os._exit(1)


async def _serve(number: int, control: socket.socket, options: Options) -> None:
    loop = asyncio.get_running_loop()
    replica, clients = prepare(Home.locate(), options, number)
    replica.peers.on_loss.append(_end_with_the_first)
    await replica.start()

    def take() -> None:
        try:
            _take_sockets(control, replica.peers, clients)
        except (EOFError, ConnectionError):
            _end_with_the_first(FIRST)

    control.send(b"\n")
    control.setblocking(False)
    loop.add_reader(control.fileno(), take)
    await replica.draining.wait()

    # From now on the first finds that it cannot pass a connection, and serves it itself.
    loop.remove_reader(control.fileno())
    with contextlib.suppress(EOFError, OSError), control:
        control.shutdown(socket.SHUT_RD)
        _take_sockets(control, replica.peers, clients)
    await drain(replica, clients)
    await replica.close()


def main() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    log_to_stderr()
    try:
        uvloop.run(_serve(int(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])), pickle.load(sys.stdin.buffer)))
    except (SandhostError, OSError, EOFError) as error:
        log.error("%s", error)
        sys.exit(1)


if __name__ == "__main__":
    main()
