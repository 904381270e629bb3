"""Starts workers through the fork server, and learns from it how they ended."""

import asyncio
import contextlib
import itertools
import select
import socket
import subprocess

import psutil

from sandhost.concurrency.polling import Poller
from sandhost.config.schema import Limits
from sandhost.errors import PolicyFault
from sandhost.jail import launch, watchdog
from sandhost.jail.cpu_usage import CpuUsage
from sandhost.jail.worker import Worker, memory_bound
from sandhost.util.sockets import socket_pair
from sandhost.worker import wire


class Supervisor:
    def __init__(self, poller: Poller | None = None) -> None:
        """A `poller` spends CPU time to answer sooner, which suits one person's host and not a busy server."""
        self._poller = poller
        self._server: subprocess.Popen[bytes] | None = None
        self._control: socket.socket
        self._closed = False
        self._received = b""
        self._numbers = itertools.count(1)
        self._workers: dict[int, Worker] = {}
        # Sockets on their way to the fork server. macOS shuts one that no process has open, so they are kept till then.
        self._in_flight: dict[int, socket.socket] = {}
        self._watches: dict[int, watchdog.Watch] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def spawn(self, language: str, limits: Limits, cpu_usage: CpuUsage | None = None) -> Worker:
        loop = asyncio.get_running_loop()
        number = next(self._numbers)
        worker = Worker(limits, lambda: self._kill(number), cpu_usage, self._poller)
        try:
            ours, theirs = socket_pair()
            with contextlib.ExitStack() as unless_sent:
                unless_sent.enter_context(theirs)
                await loop.create_unix_connection(lambda: worker, sock=ours)
                self._start()
                self._workers[number] = worker
                record = wire.RECORD.pack(wire.SPAWN[language], number, memory_bound(limits, limits.event_bytes))
                socket.send_fds(self._control, [record], [theirs.fileno()])
                self._in_flight[number] = theirs
                unless_sent.pop_all()
        except OSError as error:
            worker.stop("crash", str(error))
            raise PolicyFault("crash", f"cannot start a worker: {error}") from None
        return worker

    def _start(self) -> None:
        if self._closed:
            raise OSError("the host has stopped")
        if self._server:
            self._read()  # notices a fork server that has just died
        if self._server:
            return
        self._server, self._control = launch.launch()
        loop = asyncio.get_running_loop()
        loop.add_reader(self._control.fileno(), self._read)
        self._timer = loop.call_later(watchdog.INTERVAL, self._patrol)

    def _kill(self, number: int) -> None:
        if number in self._workers:
            with contextlib.suppress(OSError):
                self._control.sendall(wire.RECORD.pack(wire.KILL, number, 0))

    def _read(self) -> None:
        try:
            data = self._control.recv(1 << 16, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._end_server("the fork server ended")
            return
        self._received += data
        whole = len(self._received) - len(self._received) % wire.RECORD.size
        records, self._received = self._received[:whole], self._received[whole:]
        for operation, number, value in wire.RECORD.iter_unpack(records):
            if arrived := self._in_flight.pop(number, None):
                arrived.close()
            if operation == wire.STARTED:
                with contextlib.suppress(psutil.Error):
                    self._watches[number] = watchdog.Watch(self._workers[number], value)
            else:
                self._watches.pop(number, None)
                self._workers.pop(number).exited(value)

    def _patrol(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(watchdog.INTERVAL, self._patrol)
        watchdog.patrol(self._watches.values())

    def close(self) -> None:
        self._closed = True
        self._end_server("the host stopped", keep=launch.is_reused and self._end_workers())

    def _end_workers(self) -> bool:
        """Returns whether they have all gone, so that the fork server has nothing more to say."""
        for worker in list(self._workers.values()):
            worker.stop("crash", "the host stopped")
        while self._workers and select.select([self._control], [], [], 2)[0]:
            self._read()
        return not self._workers

    def _end_server(self, why: str, keep: bool = False) -> None:
        """The next `spawn` starts another."""
        if not self._server:
            return
        server, self._server = self._server, None
        workers, self._workers = self._workers, {}
        self._watches.clear()
        while self._in_flight:
            self._in_flight.popitem()[1].close()
        self._received = b""
        if self._timer:
            self._timer.cancel()
        asyncio.get_running_loop().remove_reader(self._control.fileno())
        (launch.keep if keep else launch.end)(server, self._control)
        for worker in workers.values():
            worker.stop("crash", why)
