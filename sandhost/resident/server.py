"""Serves relays and control commands: a request, and one line of JSON for it."""

import asyncio
import contextlib
import fcntl
import os
import signal
import socket
import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, cast

from sandhost import __version__
from sandhost.adapters.agents.adapter import HookAdapter
from sandhost.adapters.agents.events import HookCall
from sandhost.adapters.servers import Servers
from sandhost.config.schema import DEFAULT_GUARDS
from sandhost.errors import SandhostError
from sandhost.home import Home
from sandhost.host.host import Host
from sandhost.install.managed import is_machine_managed
from sandhost.install.switches import refusal_of_change
from sandhost.model.events import Event
from sandhost.relay import client as relay
from sandhost.relay.recovery import refuse
from sandhost.resident.environment import Environment
from sandhost.storage.records import HIDDEN_AGENT
from sandhost.util import jsonio
from sandhost.util.jsonio import Json
from sandhost.util.logs import log

_HEADER_FIELDS = 8
# With the agent's variables.
_HEADER_BYTES = 4 << 20
# A request ends with its connection's input, unless it stands between two of these. Then the connection is kept for
# the next, as a plugin does. No UTF-8 text has this byte.
_FRAME = b"\xff"
_PATIENCE_SECONDS = 2
_SIGN_OF_LIFE_SECONDS = 0.5
# What is left for tasks under a relay that does not wait for them.
_SHORT_TASK_SECONDS = relay.DEADLINE_SECONDS - 5


def _identity(path: str) -> tuple[int, ...] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino, found.st_mtime_ns


# Taken on import, with the code that it describes.
_VERSION_FILE = os.path.join(os.path.dirname(os.path.dirname(relay.__file__)), "__init__.py")
_INSTALLED = (_identity(relay.__file__), _identity(_VERSION_FILE))


class _Connection(asyncio.Protocol):
    def __init__(self, server: "Server") -> None:
        self._server = server
        self._chunks: list[bytes] = []
        self._room = 0
        self._is_kept = False
        self._answering: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if not self._chunks:
            self._room = self._server.host.message_bytes + _HEADER_BYTES
            self._is_kept, data = data.startswith(_FRAME), data.removeprefix(_FRAME)
        is_complete = self._is_kept and data.endswith(_FRAME)
        if self._room > 0:
            self._chunks.append(data[:-1] if is_complete else data)
            self._room -= len(data)
        if is_complete and self._server.is_stopping:
            self._transport.close()
        elif is_complete:
            self._answering = self._server.spawn(self._answer())

    def eof_received(self) -> bool:
        if not self._is_kept:
            self._answering = self._server.spawn(self._answer())
        return not self._is_kept

    def connection_lost(self, exc: Exception | None) -> None:
        """Before the answer, this means that the agent has killed its hook, which ends the event's tasks."""
        if self._timer:
            self._timer.cancel()
        if self._answering:
            self._answering.cancel()

    def _keep_waiting(self, agent: str, session: str) -> None:
        self._timer = asyncio.get_running_loop().call_later(_SIGN_OF_LIFE_SECONDS, self._show_life, agent, session)

    def _show_life(self, agent: str, session: str) -> None:
        """Only for a task: whatever else takes long is refused as soon as ever."""
        if not self._transport.is_closing():
            self._keep_waiting(agent, session)
            if self._server.host.is_running_task(agent, session):
                self._transport.write(relay.SIGN_OF_LIFE)

    async def _answer(self) -> None:
        stays_open = False
        try:
            *header, body = b"".join(self._chunks).split(b"\0", _HEADER_FIELDS)
            self._chunks.clear()
            if len(header) > 1 and (answer := await self._server.answer(header, body, self._keep_waiting)) is not None:
                self._transport.write(jsonio.encode(answer) + b"\n")
                stays_open = self._is_kept
        except Exception:
            # With no answer the relay refuses the call.
            log.exception("a request failed")
        finally:
            if self._timer:
                self._timer.cancel()
            if not stays_open:
                self._transport.close()


class Server:
    def __init__(self, home: Home) -> None:
        self.host = Host(home=home, watch=True)
        self._servers = Servers(self.host)
        self._hooks = HookAdapter(self.host, self._servers, partial(refusal_of_change, self.host.home))
        self._tasks: set[asyncio.Task[None]] = set()
        self._stopping = asyncio.Event()
        self._socket_path = str(home.run / relay.SOCKET)
        self._socket_identity = _identity(self._socket_path)
        self._is_managed = False
        self._started = time.time()
        self._last_request = time.monotonic()

    @property
    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def serve(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stop, "it was asked to")
        loop.add_signal_handler(signal.SIGHUP, lambda: self.spawn(self.host.reload()))
        with open(os.open(self.host.home.host_lock, os.O_CREAT | os.O_WRONLY, 0o600), "wb") as lock:
            # The last host may still be finishing, and two must never hold one session's state.
            await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
            # Over the last host's, which takes no room on a full disk.
            with contextlib.suppress(OSError):
                os.pwrite(lock.fileno(), b"%-15d\n" % os.getpid(), 0)
            async with self.host:
                log.info("sandhost %s is running as process %d", __version__, os.getpid())
                server = await loop.create_server(lambda: _Connection(self), sock=listener, backlog=1024)
                await self._wait_for_the_end()
                await asyncio.sleep(0.02)  # for callers that had just connected
                server.close()
                if self._tasks:
                    await asyncio.wait(self._tasks, timeout=_PATIENCE_SECONDS)
                await self.host.close(_PATIENCE_SECONDS)
                await self._servers.close()

    async def _wait_for_the_end(self) -> None:
        while not self._stopping.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), 0.5)
            if _identity(self._socket_path) != self._socket_identity:
                self._stop("its socket is gone")
            elif not self._tasks and time.monotonic() - self._last_request > self.host.config.host.idle_seconds:
                self._stop("it is idle")

    def _stop(self, why: str) -> None:
        if self._stopping.is_set():
            return
        log.info("the host is stopping, as %s", why)
        self._stopping.set()
        # From here on, a caller starts the next host.
        if _identity(self._socket_path) == self._socket_identity:
            with contextlib.suppress(OSError):
                os.unlink(self._socket_path)

    async def answer(self, header: list[bytes], body: bytes, keep_waiting: Callable[[str, str], None]) -> Json | None:
        """None hangs up, which makes the caller try again."""
        # Another version of the relay may send other fields, and is told apart by the second.
        operation, _, *fields = (field.decode(errors="replace") for field in header)
        if operation == "status":
            return self._status()
        self._last_request = time.monotonic()
        if self._is_outdated(header):
            self._stop("sandhost has been upgraded")
            return None
        agent, event, scope, folder, home, project = fields
        if operation == "reload":
            await self.host.reload()
            return self._status()
        # A call that follows an edit or a grant must already see it.
        await self.host.refresh()
        if operation == "probe":
            await self.host.log_refusal(
                Event("tool:permission", {}, body.decode(), agent=HIDDEN_AGENT), "a probe of the log"
            )
            return self._status()
        if operation in ("check", "check-own"):
            trial = Event.shell(body.decode(errors="replace"), "check", folder, home or None)
            trial.agent, trial.dry_run = "check", True
            review = self._servers.review_by_all() if operation == "check" else None
            decision = await self.host.decide(trial, review)
            return {"decision": decision.to_json(), "judged": bool(review or self.host.hooking(trial.hook))}
        lead = body.index(b"\0") + 1
        waits, size = map(int, body[: lead - 1].split())
        environment, data = Environment(body[lead : lead + size]), body[lead + size :]
        if scope == relay.MANAGED:
            try:
                await self._enable_default_guards()
            except (SandhostError, OSError) as error:
                cause = f"it cannot enable the default guards: {error}"
                return cast(Json, jsonio.decode(refuse(agent, event, scope, data, cause)))
        call = HookCall(agent, event, scope, folder or None, home or None, data, project, environment)
        return await self._hooks.answer(
            call._replace(on_session=keep_waiting) if waits else call._replace(task_seconds=_SHORT_TASK_SECONDS)
        )

    def _is_outdated(self, header: list[bytes]) -> bool:
        """Whether sandhost has been upgraded, or the caller is another copy that should start its own host."""
        caller = _identity(os.fsdecode(header[1]))
        if caller != _INSTALLED[0] and len(header) == _HEADER_FIELDS and self._serves_other_copies:
            caller = _identity(relay.__file__)
        return (caller, _identity(_VERSION_FILE)) != _INSTALLED

    @property
    def _serves_other_copies(self) -> bool:
        """An administrator's copy and the user's own are called at once, and must not end each other's host."""
        self._is_managed = self._is_managed or is_machine_managed()
        return self._is_managed

    async def _enable_default_guards(self) -> None:
        """An administrator's hooks also reach users who have never run `sandhost install`."""
        if any(self.host.config.settings(name).enabled is None for name in DEFAULT_GUARDS):
            from sandhost.config.edit import enable_default_guards

            enable_default_guards(self.host.home)
            await self.host.reload()

    def _status(self) -> Json:
        return {
            "running": True,
            "pid": os.getpid(),
            "version": __version__,
            "uptime_seconds": round(time.time() - self._started),
            "policies": [policy.name for policy in self.host.policies if not policy.problem],
            "problems": self.host.problems,
            "store_problem": self.host.store_problem,
        }
