"""The host's side of `reaper.py`: runs of commands."""

import asyncio
import contextlib
import marshal
import os
import re
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from sandhost.broker import reaper
from sandhost.broker.call import Broker, Resource
from sandhost.config.schema import KIB
from sandhost.util.text import byte_size

MOST_OUTPUT_BYTES = 64 * KIB

# For a reaper that the task has stopped with a signal.
_SLACK_SECONDS = 2 * reaper.GRACE_SECONDS + 1
_SPARE_SECONDS = 600
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


class Outcome(NamedTuple):
    end: Literal["exited", "timed out", "stopped", "not started", "lost"]
    # Negative for a signal. If it did not start, the errno.
    status: int | None = None
    head: bytes = b""
    tail: bytes = b""
    size: int = 0

    @property
    def left_out(self) -> int:
        return self.size - len(self.head) - len(self.tail)

    @property
    def output(self) -> str:
        """As plain text, whatever it printed."""
        gap = f"\n[… {byte_size(self.left_out)} left out …]\n".encode() if self.left_out else b""
        text = (self.head + gap + self.tail).decode(errors="replace")
        return _CONTROLS.sub("\ufffd", _TERMINAL_CODES.sub("", text))


class Reaper(subprocess.Popen[bytes]):
    """It waits for its one request. Making one raises `OSError`."""

    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        self.socket.setblocking(False)
        with theirs:
            super().__init__(
                [sys.executable, "-I", "-S", reaper.__file__],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,
                env={},
                cwd="/",
                start_new_session=True,
            )

    def dismiss(self) -> None:
        """For one that has had no request."""
        self.socket.close()
        self.kill()
        self.wait()


class TaskProcess:
    """It runs to its end even if nobody waits for `outcome`, so that its processes are always gone after that."""

    def __init__(
        self,
        under: Reaper,
        argv: Sequence[str],
        environment: Mapping[str, str],
        folder: str,
        stdin: bytes,
        seconds: float,
    ) -> None:
        variables = {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
        command = (list(map(os.fsencode, argv)), variables, stdin, MOST_OUTPUT_BYTES)
        request = marshal.dumps((list(filter(os.path.isabs, sys.path)), os.fsencode(folder), seconds, *command))
        self._reaper, self._socket = under, under.socket
        self._reply = b""
        self._is_stopped = False
        self.outcome = asyncio.create_task(self._follow(request, seconds))

    def stop(self) -> None:
        self._is_stopped = True
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    async def _follow(self, request: bytes, seconds: float) -> Outcome:
        loop = asyncio.get_running_loop()
        with self._socket, contextlib.suppress(OSError):
            async with asyncio.timeout(seconds + _SLACK_SECONDS):
                await loop.sock_sendall(self._socket, request)
                while data := await loop.sock_recv(self._socket, 2 * MOST_OUTPUT_BYTES):
                    self._reply += data
        try:
            outcome = Outcome(*marshal.loads(self._reply[reaper.PID_BYTES :]))
        except (EOFError, ValueError):
            outcome = Outcome("stopped" if self._is_stopped else "lost")
            self._kill()
        while self._reaper.poll() is None:
            await asyncio.sleep(0.001)
        return outcome

    def _kill(self) -> None:
        if group := int.from_bytes(self._reply[: reaper.PID_BYTES]):
            with contextlib.suppress(OSError):
                os.killpg(group, signal.SIGKILL)
        self._reaper.kill()


class TaskProcesses(Resource):
    """One policy's. After a task it keeps a reaper ready, as starting Python takes longer than many tasks do."""

    def __init__(self, broker: Broker) -> None:
        super().__init__(broker)
        self._running: set[TaskProcess] = set()
        self._spare: Reaper | None = None
        self._is_closed = False

    def take_reaper(self) -> Reaper:
        """Raises `OSError`."""
        if self._spare and self._spare.poll() is None:
            spare, self._spare = self._spare, None
            self._expiry.cancel()
            return spare
        self._dismiss_spare()
        return Reaper()

    def add(self, process: TaskProcess) -> None:
        self._running.add(process)
        process.outcome.add_done_callback(lambda _: self._ended(process))

    def _ended(self, process: TaskProcess) -> None:
        self._running.discard(process)
        if not (self._spare or self._is_closed):
            with contextlib.suppress(OSError):
                self._spare = Reaper()
                self._expiry = asyncio.get_running_loop().call_later(_SPARE_SECONDS, self._dismiss_spare)

    def _dismiss_spare(self) -> None:
        if self._spare:
            self._expiry.cancel()
            self._spare.dismiss()
            self._spare = None

    async def close(self) -> None:
        self._is_closed = True
        self._dismiss_spare()
        for process in self._running:
            process.stop()
        if self._running:
            await asyncio.wait([process.outcome for process in self._running])
