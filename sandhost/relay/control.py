"""How commands talk to the resident host. Standard library only, so that they start quickly."""

import contextlib
import fcntl
import json
import os
import signal
import time
from collections.abc import Iterator
from typing import Any

from sandhost.errors import SandhostError
from sandhost.home import Home
from sandhost.relay.client import DEADLINE_SECONDS, SOCKET, exchange, request
from sandhost.relay.recovery import exchange_starting_host

_STOP_SECONDS = 6


@contextlib.contextmanager
def _calling(seconds: int) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise SandhostError(f"the host did not answer within {seconds} s; `sandhost stop` ends it")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        with contextlib.chdir("."):
            yield
    finally:
        signal.alarm(0)


def status(home: Home) -> dict[str, Any] | None:
    """None if no host is running. It starts none."""
    with _calling(5):
        try:
            return dict(json.loads(exchange(str(home.data), request("status"))))
        except OSError:
            return None


def ask(home: Home, operation: str, body: str = "") -> dict[str, Any]:
    """Starts a host if none is running."""
    data = str(home.data)
    message = request(operation, "", "", "", os.getcwd(), os.environ.get("HOME", "")) + os.fsencode(body)
    with _calling(DEADLINE_SECONDS):
        try:
            answer = exchange_starting_host(str(home.settings), data, SOCKET, lambda: exchange(data, message))
            return dict(json.loads(answer))
        except OSError as error:
            raise SandhostError(f"the host cannot start: {error}") from None


def _holder(home: Home) -> int | None:
    """A host holds the lock for as long as it lives, so the pid in it cannot be that of another process."""
    try:
        with open(home.host_lock) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(lock.read())
    except (OSError, ValueError):
        pass
    return None


def stop(home: Home) -> int | None:
    """Ends the host, even a hung one. Returns its pid."""
    pid = _holder(home)
    for number in (signal.SIGTERM, signal.SIGKILL):
        if pid and _holder(home) == pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
                os.kill(pid, signal.SIGCONT)
            deadline = time.monotonic() + _STOP_SECONDS
            while _holder(home) == pid and time.monotonic() < deadline:
                time.sleep(0.01)
    return pid
