"""Forks workers on request. It starts afresh with an empty environment, so no worker inherits a secret."""

import contextlib
import gc
import os
import select
import signal
import socket
import sys
from typing import NoReturn

from sandhost.library import exports
from sandhost.worker import wire
from sandhost.worker.confine import Confinement
from sandhost.worker.lua.engine import LuaEngine
from sandhost.worker.lua.runtime import Prelude
from sandhost.worker.serve import SOCKET, Engine, send, serve


class _ForkServer:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._numbers: dict[int, int] = {}
        self._confinement = Confinement()
        self._prelude = Prelude()
        exports.warm_up()

    def run(self) -> None:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # Keeps the collector from touching, and so copying, the pages that workers share.
        gc.freeze()
        try:
            while True:
                ready, _, _ = select.select([self._control.fileno(), woken], [], [])
                if woken in ready:
                    os.read(woken, 4096)
                    self._reap()
                if self._control.fileno() in ready and not self._obey():
                    return
        finally:
            for pid in self._numbers:
                os.kill(pid, signal.SIGKILL)
            for pid in self._numbers:
                os.waitpid(pid, 0)

    def _obey(self) -> bool:
        record, descriptors, _, _ = socket.recv_fds(self._control, wire.RECORD.size, 1)
        if not record:
            return False
        operation, number, address_space = wire.RECORD.unpack(record)
        if operation != wire.KILL:
            self._spawn(operation, number, descriptors[0], address_space)
            os.close(descriptors[0])
        else:
            # Only the parent can kill by pid without the risk that it now names another process.
            for pid, known in self._numbers.items():
                if known == number:
                    os.kill(pid, signal.SIGKILL)
        return True

    def _spawn(self, kind: bytes, number: int, descriptor: int, address_space: int) -> None:
        try:
            pid = os.fork()
        except OSError:
            self._control.sendall(wire.RECORD.pack(wire.EXITED, number, wire.EXIT_CANNOT_FORK))
            return
        if pid == 0:
            self._become_worker(kind, descriptor, address_space)
        self._numbers[pid] = number
        self._control.sendall(wire.RECORD.pack(wire.STARTED, number, pid))

    def _engine(self, kind: bytes) -> Engine:
        if kind == wire.SPAWN["Lua"]:
            return LuaEngine(send, self._prelude)
        from sandhost.worker.starlark.engine import StarlarkEngine

        return StarlarkEngine(send, self._confinement)

    def _become_worker(self, kind: bytes, descriptor: int, address_space: int) -> NoReturn:
        code = 1
        try:
            signal.set_wakeup_fd(-1)
            engine = self._engine(kind)
            os.dup2(descriptor, SOCKET)
            os.closerange(0, SOCKET)
            os.closerange(SOCKET + 1, 256)
            serve(engine, self._confinement.enter(address_space))
            code = 0
        except MemoryError:
            code = wire.EXIT_OUT_OF_MEMORY
        finally:
            os._exit(code)

    def _reap(self) -> None:
        while self._numbers:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return
            code = os.waitstatus_to_exitcode(status)
            self._control.sendall(wire.RECORD.pack(wire.EXITED, self._numbers.pop(pid), code))


def main() -> None:
    # `pkill -HUP sandhost` means the host.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    with contextlib.suppress(ConnectionError):
        _ForkServer(socket.socket(fileno=sys.stdin.fileno())).run()
    os._exit(0)
