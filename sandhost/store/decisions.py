"""The decision log. It keeps commands, paths and URLs with secrets masked, and never prompts or file contents."""

import asyncio
import contextlib
import json
import time
from collections.abc import Iterator
from typing import Protocol

import msgspec

from sandhost import jsonio
from sandhost.decisions import Audit, Fault, Verdict
from sandhost.errors import StoreError
from sandhost.library.secrets import has_secrets, mask_secrets
from sandhost.logs import log
from sandhost.store.store import Store

LONGEST_TEXT = 8192
MOST_ITEMS = 256
# `doctor` has one record written under this name, and reads it back. No other query shows it.
PROBE_AGENT = "sandhost-doctor"

_TRAIL_SECONDS = 0.05
_RETRY_SECONDS = 1
_MOST_UNWRITTEN = 10_000
_PRUNE_SECONDS = 3600
_PRUNE_ROWS = 2000
_PAGE_ROWS = 1000
COLUMNS = ("agent", "session", "hook", "verdict", "policy")
_INSERT = f"INSERT INTO decisions (time, {', '.join(COLUMNS)}, record) VALUES (?, ?, ?, ?, ?, ?, ?)"


class LoggedTool(msgspec.Struct, omit_defaults=True):
    name: str
    kind: str
    commands: list[str] = []
    paths: list[str] = []
    urls: list[str] = []
    cwd: str | None = None


class Record(msgspec.Struct, omit_defaults=True):
    time: float
    agent: str
    session: str
    hook: str
    verdict: Verdict
    duration_ms: float
    cwd: str | None = None
    home: str | None = None
    tool: LoggedTool | None = None
    policy: str | None = None
    policy_hash: str | None = None
    reason: str | None = None
    rewritten: bool = False
    faults: list[Fault] = []
    audit: list[Audit] = []
    policy_ms: dict[str, float] = {}
    # The project's root, where that is not `cwd`.
    project: str | None = None


class Recorder(Protocol):
    keep_days: float

    def add(self, record: Record) -> None: ...


def _safe(text: str) -> str:
    # Masked before it is cut, so that the cut cannot leave half a secret.
    masked = mask_secrets(text[: 2 * LONGEST_TEXT])
    return masked if len(text) <= LONGEST_TEXT else masked[:LONGEST_TEXT] + "…"


def _masked(record: Record) -> Record:
    """Copies what it masks, as the decision shares its lists with the record."""
    tool = record.tool and msgspec.structs.replace(
        record.tool,
        name=_safe(record.tool.name),
        **{name: list(map(_safe, getattr(record.tool, name)[:MOST_ITEMS])) for name in ("commands", "paths", "urls")},
    )
    return msgspec.structs.replace(
        record,
        tool=tool,
        reason=record.reason and _safe(record.reason),
        faults=[Fault(fault.policy, fault.kind, _safe(fault.message)) for fault in record.faults],
        audit=[Audit(entry.policy, entry.verdict, entry.reason and _safe(entry.reason)) for entry in record.audit],
    )


def _is_plain(record: Record) -> bool:
    """Whether one search shows that there is nothing to mask or cut, as in most records."""
    texts = [record.reason or ""]
    if tool := record.tool:
        texts += (tool.name, *tool.commands, *tool.paths, *tool.urls)
    if record.faults or record.audit or len(texts) > MOST_ITEMS or sum(map(len, texts)) > LONGEST_TEXT:
        return False
    return not has_secrets("\n".join(texts))


def row_of(record: Record) -> tuple[float, str, str, str, str, str | None, str]:
    """The time, the `COLUMNS`, and the whole."""
    try:
        text = jsonio.encode(record if _is_plain(record) else _masked(record)).decode()
    except UnicodeEncodeError:
        # Python keeps a file name that is not UTF-8 as lone surrogates, and one such row would stop all after it.
        mended = json.dumps(msgspec.to_builtins(record), ensure_ascii=False).encode(errors="replace")
        return row_of(msgspec.json.decode(mended, type=Record))
    return record.time, record.agent, record.session, record.hook, record.verdict, record.policy, text


class DecisionLog:
    def __init__(self, store: Store) -> None:
        self.keep_days = 30.0
        self._store = store
        self._unwritten: list[Record] = []
        self._timer: asyncio.TimerHandle | None = None
        self._failing = False
        self._prune_after = 0.0

    def add(self, record: Record) -> None:
        """Commits any verdict but continue before it returns, or raises `StoreError`. Other records trail a little."""
        self._unwritten.append(record)
        # A record holds its texts whole until it is written.
        is_large = record.tool and any(len(command) > LONGEST_TEXT for command in record.tool.commands)
        if self._timer is None:
            self._flush_later()
        if record.verdict != "continue" or is_large:
            self.flush()

    def _flush_later(self) -> None:
        seconds = _RETRY_SECONDS if self._failing else _TRAIL_SECONDS
        self._timer = asyncio.get_running_loop().call_later(seconds, self._flush_due)

    def _flush_due(self) -> None:
        self._timer = None
        self.flush_quietly()
        if self._unwritten:
            self._flush_later()

    def flush(self) -> None:
        if not self._unwritten:
            return
        self._failing = True
        del self._unwritten[:-_MOST_UNWRITTEN]
        self._store.execute_many((_INSERT, list(map(row_of, self._unwritten))))
        self._unwritten.clear()
        self._failing = False
        if time.monotonic() > self._prune_after:
            with contextlib.suppress(StoreError):
                self._prune()

    def flush_quietly(self) -> None:
        was_failing = self._failing
        try:
            self.flush()
        except StoreError as error:
            if not was_failing:
                log.error("%s", error)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.flush_quietly()

    def _prune(self) -> None:
        """Ids follow time, so the oldest rows are found without an index. A backlog goes a little at each flush."""
        deleted = self._store.execute(
            "DELETE FROM decisions WHERE time < ?"
            " AND id IN (SELECT id FROM decisions ORDER BY id LIMIT ?) RETURNING id",
            (time.time() - self.keep_days * 86400, _PRUNE_ROWS),
        )
        if len(deleted) < _PRUNE_ROWS:
            self._prune_after = time.monotonic() + _PRUNE_SECONDS


class Query:
    """Reads the records that match, oldest first. Each `read` goes on where the last one stopped."""

    def __init__(self, store: Store, since: float = 0, last: int | None = None, **equal: tuple[str, ...]) -> None:
        """`equal` gives, by column, the values to accept. `last` skips all but that many existing records."""
        self._store = store
        chosen = [name for name in COLUMNS if equal.get(name)]
        tests = [f"{name} IN ({', '.join('?' * len(equal[name]))})" for name in chosen]
        self._where = " AND ".join(
            ["time >= ?", *tests, *([] if equal.get("agent") else [f"agent != '{PROBE_AGENT}'"])]
        )
        self._values = [since, *(value for name in chosen for value in equal[name])]
        self._after = 0
        if last is not None:
            statement = f"SELECT id FROM decisions WHERE {self._where} ORDER BY id DESC LIMIT 1 OFFSET ?"
            self._after = next(iter(store.query(statement, [*self._values, last])), (0,))[0]

    def read(self) -> Iterator[Record]:
        statement = f"SELECT id, record FROM decisions WHERE {self._where} AND id > ? ORDER BY id LIMIT {_PAGE_ROWS}"
        while rows := self._store.query(statement, [*self._values, self._after]):
            self._after = rows[-1][0]
            for _, text in rows:
                try:
                    yield msgspec.json.decode(text, type=Record)
                except msgspec.DecodeError:
                    raise StoreError("a record of the log is damaged; `sandhost repair` mends it") from None
