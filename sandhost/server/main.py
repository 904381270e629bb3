"""The server's first process: it listens, starts the others, and on SIGTERM has all drain."""

import asyncio
import contextlib
import errno
import math
import os
import resource
import signal
import socket
import ssl
from functools import partial
from pathlib import Path

from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.server import cluster
from sandhost.server.clients import Clients
from sandhost.server.connection import Connection
from sandhost.server.peers import FIRST
from sandhost.server.processes import Options, Processes
from sandhost.server.replica import Replica
from sandhost.server.routes import handle
from sandhost.storage.connect import open_database
from sandhost.util.logs import log

_DRAIN_SECONDS = 25
# For a process that has drained to write its log.
_CLOSE_SECONDS = 4


def usable_cores() -> int:
    """Those that this process may run on, within its container's CPU limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


def _tls_context(certificate: str, key: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise BadInput(f"cannot use the TLS certificate {certificate} with its key: {error}") from None
    return context


def _listen(host: str, port: int, stack: contextlib.ExitStack) -> list[socket.socket]:
    """On each address of `host` that this machine has."""
    listeners: list[socket.socket] = []
    addresses = dict.fromkeys(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    for left, (family, *_, address) in zip(range(len(addresses), 0, -1), addresses, strict=True):
        try:
            listener = socket.create_server((address[0], port, *address[2:]), family=family, backlog=1024)
        except OSError as error:
            if error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT) and (listeners or left > 1):
                continue
            raise
        listeners.append(stack.enter_context(listener))
        listener.setblocking(False)
        port = listener.getsockname()[1]
    return listeners


def prepare(home: Home, options: Options, number: int) -> tuple[Replica, Clients]:
    """What every process has."""
    tls = _tls_context(options.tls_certificate, options.tls_key) if options.tls_certificate else None
    replica = Replica(home, open_database(options.database), number, options.workers)
    replica.peers.on_loss.append(cluster.forget_streams)
    for each in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(each, replica.draining.set)
    return replica, Clients(partial(Connection, partial(handle, replica)), tls)


async def drain(replica: Replica, clients: Clients) -> None:
    try:
        async with asyncio.timeout(_DRAIN_SECONDS):
            await clients.drain()
            replica.drained.set()
            if replica.peers.number != FIRST:
                await cluster.leave(replica)
    except TimeoutError:
        log.error("gave up on what was still under way after %d seconds", _DRAIN_SECONDS)
    replica.drained.set()
    clients.close()


async def serve(home: Home, options: Options, host: str, port: int) -> None:
    # Each worker and each client takes a descriptor.
    with contextlib.suppress(ValueError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    replica, clients = prepare(home, options, FIRST)
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, replica.reload_soon)
    processes = Processes(replica, options, clients.serve)
    try:
        await replica.start()
        with contextlib.ExitStack() as stack:
            listeners = _listen(host, port, stack)
            await processes.start()
            accepting = [asyncio.create_task(processes.accept(listener)) for listener in listeners]
            scheme, shown = "https" if options.tls_certificate else "http", f"[{host}]" if ":" in host else host
            log.info("listening on %s://%s:%d", scheme, shown, listeners[0].getsockname()[1])
            await replica.draining.wait()
            for task in accepting:
                task.cancel()
            await asyncio.wait(accepting)
        log.info("draining")
    finally:
        processes.terminate()
        ending = asyncio.create_task(processes.wait(_DRAIN_SECONDS + _CLOSE_SECONDS))
        await drain(replica, clients)
        await ending
        await replica.close()
