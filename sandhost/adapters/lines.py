"""`sandhost run`: an event a line in, a decision a line out."""

import asyncio
import codecs
import functools
import os
import select
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, BinaryIO, NamedTuple, TypeVar

import msgspec

from sandhost.engine.callbacks import OnDecision
from sandhost.errors import BadInput, SandhostError
from sandhost.host.host import Host
from sandhost.model.catalogue import find_hook
from sandhost.model.decisions import HOST, Decision
from sandhost.model.events import Event, Project
from sandhost.util import jsonio
from sandhost.util.logs import log

# Events of different sessions overlap, so that one waiting for `fetch` does not hold up the others.
_IN_FLIGHT = 64
_LARGE_BYTES = 1 << 18


class _Batch(NamedTuple):
    """The lines that one read completes."""

    lines: list[bytes]
    # The writer kept the reader waiting, as one that reports events as they happen does.
    follows_pause: bool


class EventLine(msgspec.Struct, forbid_unknown_fields=True):
    hook: str
    event: dict[str, Any] = {}
    session: str = "default"
    cwd: str | None = None
    home: str | msgspec.UnsetType | None = msgspec.UNSET
    agent: str = "acp"
    project: str | Project | None = None
    id: Any = msgspec.UNSET


_Line = TypeVar("_Line", bound=EventLine)
_decoder_of = functools.cache(msgspec.json.Decoder)


def read_event(data: bytes, limit: int, default_home: str | None) -> tuple[Event, Any]:
    """Returns the event, and its `id`."""
    event, line = read_line(data, limit, default_home, EventLine)
    return event, line.id


def read_line(data: bytes, limit: int, default_home: str | None, kind: type[_Line]) -> tuple[Event, _Line]:
    past_limit = len(data) > limit
    try:
        line = _read_head(data, kind) if past_limit else _decoder_of(kind).decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        line, past_limit = _read_with_care(data, kind)
    home = default_home if line.home is msgspec.UNSET else line.home
    event = Event(find_hook(line.hook).name, line.event, line.session, line.cwd, home, line.agent)
    event.past_limit = past_limit
    return event.in_project(line.project) if line.project else event, line


def _read_with_care(data: bytes, kind: type[_Line]) -> tuple[_Line, bool]:
    """Mends what can be mended, and names what cannot."""
    try:
        return jsonio.convert(jsonio.decode(data), kind), False
    except jsonio.TooDeep:
        return _read_head(data, kind), True


def _read_head(data: bytes, kind: type[_Line]) -> _Line:
    try:
        fields = jsonio.decode_head(data, "event", 1)
        find_hook(fields["hook"])
    except (BadInput, LookupError, TypeError):
        raise BadInput("the event is too large or nested too deeply") from None
    return jsonio.convert(fields, kind)


def write_decision(decision: Decision, event_id: Any) -> bytes:
    fields = decision.to_json()
    if event_id is not msgspec.UNSET:
        fields["id"] = event_id
    return jsonio.encode(fields)


def _split(descriptor: int, limit: int) -> Iterator[_Batch]:
    """Of a line past `limit`, little more than that is kept."""
    partial, has_paused = bytearray(), False
    while chunk := os.read(descriptor, 1 << 16):
        first, *rest = chunk.split(b"\n")
        if len(partial) <= limit:
            partial += first
        if rest:
            is_drained = not rest[-1] and not select.select([descriptor], [], [], 0)[0]
            yield _Batch([bytes(partial), *rest[:-1]], has_paused)
            partial, has_paused = bytearray(rest[-1]), is_drained
    yield _Batch([bytes(partial)], False)


async def _read_batches(source: BinaryIO, limit: int) -> AsyncIterator[_Batch]:
    loop = asyncio.get_running_loop()
    batches: asyncio.Queue[_Batch | OSError | None] = asyncio.Queue()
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
        yield batch


class LineJudge:
    """Its host is `serial`: as with a real agent, a session's next event starts when its last one is decided."""

    def __init__(self, host: Host, write: Callable[[bytes], None]) -> None:
        self._host = host
        self._write = write
        self._home = os.environ.get("HOME")
        self._all_read = True
        self._first: Event | None = None
        # In the order of their events. Each is empty until that is decided.
        self._answers: deque[bytearray] = deque()
        self._decided = asyncio.Event()
        # Those with an event since the input last paused.
        self._recent_sessions: set[str] = set()
        self._is_writing_soon = False
        self._write_error: OSError | None = None

    async def judge(self, source: BinaryIO) -> bool:
        """Returns whether every line could be read."""
        limit, number = self._host.message_bytes, 0
        async for lines, follows_pause in _read_batches(source, limit):
            if follows_pause:
                self._recent_sessions.clear()
            for line in lines:
                number += 1
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    await self._take(line, limit, f"{source.name}:{number}")
        await self._wait_until(0)
        return self._all_read

    async def _take(self, line: bytes, limit: int, place: str) -> None:
        try:
            event, event_id = read_event(line, limit, self._home)
        except BadInput as error:
            self._expect(place, msgspec.UNSET)(error)
            return
        # These end what the session's hooks wait for. In a recording, they had finished by then.
        if event.hook in ("session:close", "session:cancel") and event.session in self._recent_sessions:
            await self._wait_until(0)
        self._recent_sessions.add(event.session)
        self._host.submit(self._placed(event), self._expect(place, event_id))
        # Large events go one at a time, to bound memory.
        await self._wait_until(_IN_FLIGHT * (len(line) < _LARGE_BYTES))

    def _placed(self, event: Event) -> Event:
        """Elsewhere, events that name no session are unrelated. In one run they are one session."""
        if event.session == "default":
            if not event.project:
                first = self._first or event
                event.project, event.started_in = first.project, first.cwd
            if not self._first and (event.project or event.cwd):
                self._first = Event(event.hook, cwd=event.cwd, project=event.project)
        return event

    def _expect(self, place: str, event_id: Any) -> OnDecision:
        self._answers.append(answer := bytearray())

        def decided(result: Decision | SandhostError) -> None:
            if isinstance(result, SandhostError):
                # It still gets a line, so that each decision stays beside its event.
                log.error("%s: %s", place, result)
                self._all_read, result = False, Decision("block", HOST, f"{place}: {result}")
            answer.extend(write_decision(result, event_id) + b"\n")
            if not self._is_writing_soon:
                self._is_writing_soon = True
                asyncio.get_running_loop().call_soon(self._write_ready)

        return decided

    def _write_ready(self) -> None:
        self._is_writing_soon, ready = False, []
        while self._answers and self._answers[0]:
            ready.append(self._answers.popleft())
        if not self._answers:
            self._recent_sessions.clear()
        try:
            self._write(b"".join(ready))
        except OSError as error:
            self._write_error = error
        self._decided.set()

    async def _wait_until(self, most_unwritten: int) -> None:
        while len(self._answers) > most_unwritten and not self._write_error:
            self._decided.clear()
            await self._decided.wait()
        if self._write_error:
            raise self._write_error
