"""A server process other than the first, which gives it its connections and the operator's rules."""

import asyncio
import os
import pickle
import signal
import socket
import sys

import uvloop

from sandhost.errors import SandhostError
from sandhost.home import Home
from sandhost.server.handover import CLIENT, take_all
from sandhost.server.main import drain, prepare
from sandhost.server.peers import FIRST
from sandhost.server.processes import Options
from sandhost.util.logs import log, log_to_stderr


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
            for label, passed in take_all(control):
                clients.serve(passed) if label == CLIENT else replica.peers.link(label, passed)
        except (EOFError, ConnectionError):
            _end_with_the_first(FIRST)

    control.send(b"\n")
    control.setblocking(False)
    loop.add_reader(control.fileno(), take)
    await replica.draining.wait()

    # From now on the first finds that it cannot pass a connection, and serves it itself.
    loop.remove_reader(control.fileno())
    take()
    control.close()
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
