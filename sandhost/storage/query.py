"""Builds each statement that reads the decision log."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from typing import Any

import msgspec

from sandhost.errors import StoreError
from sandhost.storage.records import HIDDEN_AGENT, Record
from sandhost.storage.sqlite_file import SqliteFile
from sandhost.storage.tables import Tables, UserTables
from sandhost.util.text import one_line

_PAGE_ROWS = 1000
_SHORT_PAGE_ROWS = 20


def _json(text: str) -> str:
    return msgspec.json.encode(one_line(text)).decode()


class Query(msgspec.Struct, kw_only=True):
    # By column: the values to accept. With none, any.
    agent: Sequence[str] = ()
    session: Sequence[str] = ()
    hook: Sequence[str] = ()
    verdict: Sequence[str] = ()
    policy: Sequence[str] = ()
    # These look inside the record. `objected` is for any stop, also one that was lifted or only audited.
    rule: Sequence[str] = ()
    audit: bool = False
    objected: bool = False
    since: float = 0
    # Ids, which are not themselves included.
    after: int = 0
    before: int = 1 << 62
    limit: int | None = None
    newest_first: bool = False

    def where(self, tables: Tables) -> tuple[str, list[Any]]:
        """The time is `$1`."""
        values: list[Any] = [float(self.since), self.after, self.before]

        def bound(value: str) -> str:
            values.append(value)
            return f"${len(values)}"

        def among(column: str, accepted: Sequence[str]) -> list[str]:
            marks = ", ".join(bound(tables.column_text(each)) for each in accepted)
            return [f"{column} IN ({marks})"] * bool(accepted)

        def holding(texts: Iterable[str]) -> str:
            # A quote inside a string of the record is escaped, so no command can pass for a part of its JSON.
            return "(" + " OR ".join(f"replace(record, {bound(text)}, '') != record" for text in texts) + ")"

        tests = ["time >= $1", "id > $2", "id < $3"]
        for column in ("agent", "session", "hook"):
            tests += among(column, getattr(self, column))
        tests += (f"{column} = {bound(value)}" for column, value in tables.scope.items())
        # What a policy in audit mode would have done counts where the policy is named.
        decided = [] if self.audit else [*among("policy", self.policy), *among("verdict", self.verdict)]
        if self.policy:
            verdicts = [f'"verdict":{_json(each)}' for each in self.verdict] or ['"verdict":']
            audited = holding(f'{{"policy":{_json(name)},{verdict}' for name in self.policy for verdict in verdicts)
            tests.append(f"(({' AND '.join(decided)}) OR {audited})" if decided else audited)
        elif self.audit:
            patterns = [f'%"audit":[%"verdict":{_json(each)}%' for each in self.verdict] or ['%"audit":[%']
            tests.append(f"({' OR '.join(f'record LIKE {bound(each)}' for each in patterns)})")
        else:
            tests += decided
        if self.rule:
            tests.append(holding(f'"rule":{_json(each)}' for each in self.rule))
        if self.objected:
            others = holding(['"audit":[', '"lifted":['])
            tests.append(f"(verdict IN ('block', 'ask') OR {others})")
        if not (self.agent or tables.scope):
            tests.append(f"agent != '{HIDDEN_AGENT}'")
        return " AND ".join(tests), values

    def select(self, tables: Tables, columns: str, within_last: int | None = None) -> tuple[str, list[Any]]:
        where, values = self.where(tables)
        recent = f" AND id > (SELECT max(id) FROM decisions) - {within_last:d}" if within_last else ""
        limit = "" if self.limit is None else f" LIMIT {self.limit:d}"
        order = "DESC" if self.newest_first else "ASC"
        return f"SELECT {columns} FROM decisions WHERE {where}{recent} ORDER BY id {order}{limit}", values


def with_id(number: int, record: str) -> str:
    """A record's JSON as it is shown. The id is its row's, which never changes and is never used again."""
    return f'{{"id":{number},{record[1:]}'


def _decoded(number: int, record: str) -> Record:
    try:
        return msgspec.json.decode(with_id(number, record), type=Record)
    except msgspec.DecodeError:
        raise StoreError("a record of the log is damaged; `sandhost repair` mends it") from None


def newest_first(file: SqliteFile, query: Query) -> Iterator[Record]:
    """From a user's log."""
    query = msgspec.structs.replace(query, limit=_SHORT_PAGE_ROWS, newest_first=True)
    while rows := file.read(*query.select(UserTables(), "id, record")):
        query.before = rows[-1][0]
        yield from starmap(_decoded, rows)


class LogReader:
    """Reads a user's log, oldest first. Each `read` goes on where the last one stopped."""

    def __init__(self, file: SqliteFile, query: Query, last: int | None = None) -> None:
        """`last` skips all but that many existing records."""
        self._file = file
        self._query = msgspec.structs.replace(query, limit=_PAGE_ROWS)
        if last is not None:
            newest = msgspec.structs.replace(query, limit=last + 1, newest_first=True)
            skipped = file.read(*newest.select(UserTables(), "id"))[last:]
            self._query.after = skipped[0][0] if skipped else 0

    def read(self) -> Iterator[Record]:
        while rows := self._file.read(*self._query.select(UserTables(), "id, record")):
            self._query.after = rows[-1][0]
            yield from starmap(_decoded, rows)
