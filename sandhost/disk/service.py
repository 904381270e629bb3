"""The host's side of the disk readers: a few processes, started when they are needed."""

import asyncio
import contextlib
import os
import subprocess
import time
from typing import NamedTuple

import msgspec

from sandhost.config.schema import UndoSettings
from sandhost.disk.messages import Expire, Reply, Request
from sandhost.home import Home
from sandhost.jail.launch import start

_MOST_READERS = 8
_MOST_IDLE = 2
# Most requests take a fraction of this, and starting another reader takes several times as long.
_PATIENCE_SECONDS = 0.02
_STARTING_SECONDS = 5
# For a reader to notice that its time is up.
_GRACE_SECONDS = 0.3
_EXPIRY_SECONDS = 60
# Where git finds the person's own list of what to ignore.
_INHERITED = ("HOME", "XDG_CONFIG_HOME")

_decode = msgspec.msgpack.Decoder(Reply).decode


class _Reader(NamedTuple):
    process: subprocess.Popen[bytes]
    incoming: asyncio.StreamReader
    outgoing: asyncio.StreamWriter

    async def receive(self) -> bytes:
        return await self.incoming.readexactly(int.from_bytes(await self.incoming.readexactly(4)))


class Disk:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.settings = UndoSettings()
        self._readers: set[_Reader] = set()
        # None stands for one that did not start.
        self._idle: asyncio.LifoQueue[_Reader | None] = asyncio.LifoQueue()
        self._starting: asyncio.Task[None] | None = None
        self._background: set[asyncio.Task[Reply]] = set()
        self._waiting = 0

    def prepare(self) -> None:
        """So that the first request need not wait for a reader to start."""
        if not self._readers:
            self._grow()

    async def ask(self, request: Request) -> Reply:
        """Any failure is in the reply."""
        try:
            data = msgspec.msgpack.encode(request)
        except UnicodeError:
            return Reply("the name of the project's folder is not UTF-8")
        try:
            reader = await self._free_reader()
        except TimeoutError:
            return Reply("the disk is too busy")
        if reader is None:
            return Reply("sandhost cannot read the disk; `sandhost doctor` says why")
        is_sound = False
        try:
            async with asyncio.timeout(request.seconds + _GRACE_SECONDS):
                reader.outgoing.write(len(data).to_bytes(4) + data)
                reply = _decode(await reader.receive())
            is_sound = True
        except TimeoutError:
            reply = Reply("the disk did not answer in time")
        except (EOFError, OSError):
            reply = Reply("the process that reads the disk has failed")
        finally:
            if is_sound and self._idle.qsize() < _MOST_IDLE:
                self._idle.put_nowait(reader)
            else:
                self._end(reader)
        return reply

    def ask_later(self, request: Request) -> None:
        self._background.add(task := asyncio.create_task(self.ask(request)))
        task.add_done_callback(self._background.discard)

    async def _free_reader(self) -> _Reader | None:
        """Raises `TimeoutError`."""
        for each in self._readers:
            each.process.poll()  # one that was killed while idle may not be picked for long, and would stay a zombie
        deadline = time.monotonic() + _STARTING_SECONDS
        while True:
            reader = await self._next_idle(deadline) if self._idle.empty() else self._idle.get_nowait()
            if reader is None or not reader.incoming.at_eof():
                return reader
            self._end(reader)

    async def _next_idle(self, deadline: float) -> _Reader | None:
        self._waiting += 1
        try:
            while time.monotonic() < deadline:
                self.prepare()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        return await self._idle.get()
                self._grow()
            raise TimeoutError
        finally:
            self._waiting -= 1

    def _grow(self) -> None:
        if len(self._readers) < _MOST_READERS and (self._starting is None or self._starting.done()):
            self._starting = asyncio.create_task(self._start())

    async def _start(self) -> None:
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        reader = None
        try:
            process, link = start("sandhost.disk.reader", environment | {"SANDHOST_UNDO": str(self.home.undo)})
            try:
                reader = _Reader(process, *await asyncio.open_unix_connection(sock=link))
            finally:
                if reader is None:
                    process.kill()
                    process.wait()
            self._readers.add(reader)
            await reader.receive()
            self._idle.put_nowait(reader)
        except (EOFError, OSError):
            if reader:
                self._end(reader)
            if self._waiting and not self._readers:
                self._idle.put_nowait(None)

    def _end(self, reader: _Reader) -> None:
        self._readers.discard(reader)
        reader.outgoing.close()
        reader.process.kill()
        # One that is stuck in a dead mount cannot die yet.
        asyncio.get_running_loop().run_in_executor(None, reader.process.wait)

    async def expire(self) -> None:
        if self.home.undo.exists():
            await self.ask(Expire(_EXPIRY_SECONDS, self.settings))

    async def close(self) -> None:
        if self._background:
            await asyncio.wait(self._background)
        if self._starting:
            self._starting.cancel()
            await asyncio.wait([self._starting])
        readers = list(self._readers)
        for reader in readers:
            self._end(reader)
        for _ in range(200):
            if all(reader.process.returncode is not None for reader in readers):
                break
            await asyncio.sleep(0.005)
