"""Records that wait for the server. Each is a file, so that the user's hosts need no lock to share them."""

import contextlib
import os
import secrets
import time
from pathlib import Path

import msgspec

from sandhost.adapters.servers.protocol import MOST_DELIVERED, MOST_DELIVERED_BYTES
from sandhost.config.links import UNDELIVERED
from sandhost.errors import BadInput
from sandhost.model.decisions import HOST, Fault
from sandhost.storage.cutting import safe_text
from sandhost.storage.records import LoggedTool, Record, row_of
from sandhost.util import jsonio
from sandhost.util.files import read_text, replace_text
from sandhost.util.jsonio import Json, as_object
from sandhost.util.logs import log
from sandhost.util.text import one_line

MOST_RECORDS = 10_000
MOST_BYTES = 32 << 20

_LARGEST_RECORD = 400 << 10
_MEASURED_EVERY = 50
# A file is named for its time and a random number, which is its key on the server, and ends with one of these.
_NOTABLE, _PLAIN = ".notable", ".plain"


def _text_of(record: Record) -> str:
    text = row_of(record)[-1]
    if len(text.encode()) <= _LARGEST_RECORD:
        return text
    full = msgspec.json.decode(text, type=Record)
    names = (one_line(each, 256) for each in (full.agent, full.session))
    short = Record(full.time, next(names), next(names), full.hook, full.verdict, full.duration_ms, policy=full.policy)
    short.reason = full.reason and one_line(full.reason, 2000)
    if tool := full.tool:
        short.tool = LoggedTool(one_line(tool.name, 256), tool.kind, [safe_text(tool.summary)], cut=True)
    return row_of(short)[-1]


class Undelivered:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / UNDELIVERED
        self._added = 0

    def _files(self) -> list[Path]:
        """Oldest first."""
        try:
            names = sorted(name for name in os.listdir(self._folder) if name.endswith((_NOTABLE, _PLAIN)))
        except OSError:
            return []
        return [self._folder / name for name in names]

    def count(self) -> int:
        return len(self._files())

    def add(self, record: Record) -> None:
        try:
            for folder in (self._folder.parent.parent, self._folder.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._added % _MEASURED_EVERY == 0:
                self._make_room()
            self._added += 1
            self._write(record)
        except OSError as error:
            log.error("a decision cannot be kept for the server: %s: %s", self._folder, error.strerror)

    def _write(self, record: Record) -> None:
        is_notable = record.verdict != "continue" or record.faults or record.audit or record.lifted
        name = f"{time.time_ns():016x}{secrets.token_hex(8)}{_NOTABLE if is_notable else _PLAIN}"
        replace_text(self._folder / name, _text_of(record))

    def _make_room(self) -> None:
        """Drops a tenth of what it may hold, calls that only passed first, and leaves a record which says so."""
        sizes = {}
        for file in sorted(self._files(), key=lambda file: file.suffix == _NOTABLE):
            with contextlib.suppress(FileNotFoundError):
                sizes[file] = file.stat().st_size
        count, total = len(sizes), sum(sizes.values())
        if count < MOST_RECORDS and total < MOST_BYTES:
            return
        for file, size in sizes.items():
            if count <= 0.9 * MOST_RECORDS and total <= 0.9 * MOST_BYTES:
                break
            file.unlink(missing_ok=True)
            count, total = count - 1, total - size
        problem = f"{len(sizes) - count} decisions were dropped, as too many waited for the server"
        log.warning("%s", problem)
        self._write(
            Record(time.time(), HOST, HOST, "session:idle", "continue", 0, faults=[Fault(HOST, "size", problem)])
        )

    def batch(self) -> dict[Path, Json]:
        """The oldest, as many as one request takes. A damaged one is empty, for the server to count."""
        batch: dict[Path, Json] = {}
        room = MOST_DELIVERED_BYTES - _LARGEST_RECORD - 64 * MOST_DELIVERED
        for file in self._files()[:MOST_DELIVERED]:
            batch[file] = {}
            with contextlib.suppress(BadInput):
                data = read_text(file, _LARGEST_RECORD).encode()
                batch[file], room = as_object(jsonio.decode(data)), room - len(data)
            if not batch[file] and not file.exists():
                del batch[file]  # another host has just delivered it
            if room <= 0:
                break
        return batch

    def take_over(self, other: "Undelivered") -> None:
        for file in other._files():
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                file.rename(self._folder / file.name)
