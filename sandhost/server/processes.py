"""The first process's work for the others: it starts and replaces them, and deals out the connections.

It accepts every connection, and passes them round in turn. Processes that all accept from one socket share unevenly:
whichever wakes first takes a whole burst, and keeps those clients for as long as they stay.
"""

import asyncio
import contextlib
import itertools
import os
import pickle
import socket
import sys
from collections.abc import Callable
from typing import NamedTuple

from sandhost.errors import SandhostError
from sandhost.server.handover import CLIENT, Handover
from sandhost.server.peers import FIRST, PeerLost
from sandhost.server.replica import Replica
from sandhost.util.logs import log
from sandhost.util.sockets import socket_pair

_PING_SECONDS = 5
_HUNG_SECONDS = 60
_LONGEST_PAUSE = 30


class Options(NamedTuple):
    """What every process needs to know."""

    database: str
    workers: int
    tls_certificate: str | None
    tls_key: str | None


async def _ping(_: Replica) -> None:
    pass


class Processes:
    def __init__(self, replica: Replica, options: Options, serve_here: Callable[[socket.socket], None]) -> None:
        self._replica = replica
        self._options = options
        self._serve_here = serve_here
        self._running: dict[int, asyncio.subprocess.Process] = {}
        # Of those that are ready, the way by which each is passed sockets.
        self._handovers: dict[int, Handover] = {}
        self._keepers: list[asyncio.Task[None]] = []
        self._turns = itertools.cycle(range(options.workers))

    async def start(self) -> None:
        """Returns once all are ready."""
        numbers = range(FIRST + 1, self._options.workers)
        for outcome in await asyncio.gather(*map(self._start, numbers), return_exceptions=True):
            if outcome:
                raise outcome
        self._keepers = [asyncio.create_task(self._keep(number)) for number in numbers]

    async def _start(self, number: int) -> None:
        ours, theirs = socket_pair()
        try:
            ours.setblocking(False)
            with theirs:
                process = self._running[number] = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", "sandhost.server.secondary", str(number), str(theirs.fileno())),
                    stdin=asyncio.subprocess.PIPE,
                    pass_fds=[theirs.fileno()],
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))},
                    start_new_session=True,
                )
            assert process.stdin
            # Not as arguments, which every user can read: the database's URL may hold a password.
            process.stdin.write(pickle.dumps(self._options))
            process.stdin.close()
            if not await asyncio.get_running_loop().sock_recv(ours, 1):
                raise SandhostError(f"server process {number} did not start: {_ending(await process.wait())}")
        except BaseException:
            ours.close()
            raise
        handover = Handover(ours, self._serve_here)
        try:
            await self._join(number, handover)
        except BaseException:
            handover.close()
            raise

    async def _join(self, number: int, handover: Handover) -> None:
        here, there = socket_pair()
        handover.give(FIRST, there)
        self._replica.peers.link(number, here)
        await self._replica.peers.ask(number, Replica.adopt, self._replica.rules)
        for other, others_handover in self._handovers.items():
            one, another = socket_pair()
            handover.give(other, one)
            others_handover.give(number, another)
        self._handovers[number] = handover

    async def _keep(self, number: int) -> None:
        while True:
            process = self._running[number]
            watching = asyncio.create_task(self._kill_if_hung(number, process))
            try:
                status = await process.wait()
            finally:
                watching.cancel()
            self._handovers.pop(number).close()
            if self._replica.draining.is_set():
                return
            log.error("server process %d ended: %s; starting another", number, _ending(status))
            await self._replace(number)

    async def _replace(self, number: int) -> None:
        pause = 1
        while True:
            try:
                await self._start(number)
            except (SandhostError, OSError) as error:
                log.error("%s", error)
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                log.info("server process %d has been replaced", number)
                return

    async def _kill_if_hung(self, number: int, process: asyncio.subprocess.Process) -> None:
        """The others wait for its answers with no time-out of their own."""
        with contextlib.suppress(PeerLost, TimeoutError):
            while True:
                await asyncio.sleep(_PING_SECONDS)
                await asyncio.wait_for(self._replica.peers.ask(number, _ping), _HUNG_SECONDS)
        await asyncio.sleep(2 * _PING_SECONDS)  # one that is leaving needs time to close
        process.kill()

    async def accept(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                accepted, _ = await loop.sock_accept(listener)
            except ConnectionError:
                continue
            except OSError as error:
                log.error("cannot accept a connection: %s", error)
                await asyncio.sleep(1)
                continue
            if handover := self._handovers.get(next(self._turns)):
                handover.give(CLIENT, accepted)
            else:
                self._serve_here(accepted)

    def terminate(self) -> None:
        """Has each drain and end."""
        for keeper in self._keepers:
            keeper.cancel()
        for process in self._running.values():
            with contextlib.suppress(ProcessLookupError):
                process.terminate()

    async def wait(self, seconds: float) -> None:
        """Kills those that have not ended by then."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(each.wait() for each in self._running.values())), seconds)
        for process in self._running.values():
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        for handover in self._handovers.values():
            handover.close()


def _ending(status: int) -> str:
    return f"signal {-status}" if status < 0 else f"exit status {status}"
