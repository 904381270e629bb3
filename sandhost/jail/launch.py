"""Starts the host's helper processes. It imports little, so that a command can do this before its own imports."""

import atexit
import os
import socket
import subprocess
import sys
from pathlib import Path

from sandhost.util.sockets import socket_pair

FORK_SERVER = "sandhost.worker.forkserver"
_BOOT = """import sys
sys.path[:] = sys.argv[2:]
sys.excepthook = lambda _, error, __: sys.stderr.write(f"sandhost: a helper failed: {error!r}; try sandhost doctor\\n")
__import__(sys.argv[1], fromlist=["main"]).main()"""

# Fork servers that no supervisor has.
_idle: list[tuple[subprocess.Popen[bytes], socket.socket]] = []
is_reused = False


def launch() -> tuple[subprocess.Popen[bytes], socket.socket]:
    """The process, and its socket. It ends when that closes."""
    if _idle:
        return _idle.pop()
    return start(FORK_SERVER, {})


def start(module: str, environment: dict[str, str]) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """Runs a module's `main`, with a socket as its standard input."""
    # It finds its modules where the host did, and takes nothing else from it.
    paths = [*filter(os.path.isabs, sys.path), str(Path(__file__).parents[2])]
    ours, theirs = socket_pair()
    with theirs:
        command = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOT, module, *paths]
        process = subprocess.Popen(
            command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, env=environment, cwd="/", start_new_session=True
        )
    return process, ours


def launch_ahead(reuse: bool = False) -> None:
    """For the first host of this process. It and the fork server then do their imports at the same time.

    With `reuse`, each supervisor leaves its fork server to the next, which suits a command that opens several.
    """
    global is_reused
    is_reused = reuse
    _idle.append(launch())
    atexit.register(_end_idle)


def keep(process: subprocess.Popen[bytes], control: socket.socket) -> None:
    """Takes back a fork server that has no workers."""
    _idle.append((process, control))


def end(process: subprocess.Popen[bytes], control: socket.socket) -> None:
    """The fork server ends its workers first."""
    control.close()
    try:
        process.wait(2)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _end_idle() -> None:
    while _idle:
        end(*_idle.pop())
