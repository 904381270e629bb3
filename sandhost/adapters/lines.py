"""`sandhost run`: an event a line in, a decision a line out."""

import asyncio
import codecs
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, BinaryIO

import msgspec

from sandhost import jsonio
from sandhost.catalogue import find_hook
from sandhost.decisions import HOST, Decision
from sandhost.engine.host import Host
from sandhost.errors import BadInput
from sandhost.events import Event, Project
from sandhost.logs import log

# Events of different sessions overlap, so that one waiting for `fetch` does not hold up the others.
_IN_FLIGHT = 16
_LARGE_BYTES = 1 << 20


class EventLine(msgspec.Struct, forbid_unknown_fields=True):
    hook: str
    event: dict[str, Any] = {}
    session: str = "default"
    cwd: str | None = None
    home: str | msgspec.UnsetType | None = msgspec.UNSET
    agent: str = "acp"
    project: str | Project | None = None
    id: Any = msgspec.UNSET


_decode_line = msgspec.json.Decoder(EventLine).decode


def read_event(data: bytes, limit: int, default_home: str | None) -> tuple[Event, Any]:
    """Returns the event, and its `id`."""
    try:
        line, past_limit = (_decode_line(data), False) if len(data) <= limit else (_read_head(data), True)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        line, past_limit = _read_with_care(data)
    home = default_home if line.home is msgspec.UNSET else line.home
    event = Event(find_hook(line.hook).name, line.event, line.session, line.cwd, home, line.agent)
    event.past_limit = past_limit
    return event.in_project(line.project) if line.project else event, line.id


def _read_with_care(data: bytes) -> tuple[EventLine, bool]:
    """Mends what can be mended, and names what cannot."""
    try:
        return jsonio.convert(jsonio.decode(data), EventLine), False
    except jsonio.TooDeep:
        return _read_head(data), True


def _read_head(data: bytes) -> EventLine:
    try:
        fields = jsonio.decode_head(data, "event", 1)
        find_hook(fields["hook"])
    except (BadInput, LookupError, TypeError):
        raise BadInput("the event is too large or nested too deeply") from None
    return jsonio.convert(fields, EventLine)


def write_decision(decision: Decision, event_id: Any) -> bytes:
    fields = decision.to_json()
    if event_id is not msgspec.UNSET:
        fields["id"] = event_id
    return jsonio.encode(fields)


def _split(descriptor: int, limit: int) -> Iterator[list[bytes]]:
    """The lines that each read completes. Of a line past `limit`, little more than that is kept."""
    partial = bytearray()
    while chunk := os.read(descriptor, 1 << 16):
        first, *rest = chunk.split(b"\n")
        if len(partial) <= limit:
            partial += first
        if rest:
            yield [bytes(partial), *rest[:-1]]
            partial = bytearray(rest[-1])
    yield [bytes(partial)]


async def _read_lines(source: BinaryIO, limit: int) -> AsyncIterator[bytes]:
    loop = asyncio.get_running_loop()
    batches: asyncio.Queue[list[bytes] | OSError | None] = asyncio.Queue()
    wanted = threading.Semaphore()

    def pump() -> None:
        end: OSError | None = None
        try:
            for batch in _split(source.fileno(), limit):
                wanted.acquire()
                loop.call_soon_threadsafe(batches.put_nowait, batch)
        except OSError as error:
            end = error
        loop.call_soon_threadsafe(batches.put_nowait, end)

    # A thread, because an event loop cannot wait on a regular file.
    threading.Thread(target=pump, daemon=True).start()
    while (batch := await batches.get()) is not None:
        if isinstance(batch, OSError):
            raise BadInput(f"{source.name}: {batch.strerror}")
        wanted.release()
        for line in batch:
            yield line


class LineJudge:
    def __init__(self, host: Host, write: Callable[[bytes], None]) -> None:
        self._host = host
        self._write = write
        self._home = os.environ.get("HOME")
        self._room = asyncio.Semaphore(_IN_FLIGHT)
        self._latest: dict[str, asyncio.Future[None]] = {}
        self._all_read = True
        self._first: Event | None = None

    async def judge(self, source: BinaryIO) -> bool:
        """Returns whether every line could be read."""
        limit = self._host.message_bytes
        number = 0
        previous: asyncio.Task[None] | None = None
        async with asyncio.TaskGroup() as tasks:
            async for line in _read_lines(source, limit):
                number += 1
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    await self._room.acquire()
                    previous = tasks.create_task(self._answer(line, limit, f"{source.name}:{number}", previous))
                    if len(line) > _LARGE_BYTES:
                        await asyncio.wait([previous])  # large events go one at a time, to bound memory
        return self._all_read

    async def _answer(self, line: bytes, limit: int, place: str, previous: asyncio.Task[None] | None) -> None:
        try:
            event, event_id = read_event(line, limit, self._home)
            answer = write_decision(await self._decide(event), event_id)
        except BadInput as error:
            # It still gets a line, so that each decision stays beside its event.
            log.error("%s: %s", place, error)
            self._all_read = False
            answer = write_decision(Decision("block", HOST, f"{place}: {error}"), msgspec.UNSET)
        if previous:
            await previous
        self._write(answer + b"\n")
        self._room.release()

    async def _decide(self, event: Event) -> Decision:
        """As with a real agent, a session's next event starts when its last one is decided."""
        if event.session == "default" and not event.project:
            # Elsewhere, events that name no session are unrelated. In one run they are one session.
            first = self._first or event
            event.project, event.started_in = first.project, first.cwd
        if event.session == "default" and not self._first and (event.project or event.cwd):
            self._first = Event(event.hook, cwd=event.cwd, project=event.project)
        before = self._latest.get(event.session)
        decided = self._latest[event.session] = asyncio.get_running_loop().create_future()
        try:
            if before:
                await asyncio.shield(before)
            return await self._host.decide(event)
        finally:
            decided.set_result(None)
            if self._latest[event.session] is decided:
                del self._latest[event.session]
