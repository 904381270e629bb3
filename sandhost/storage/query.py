"""Builds each statement that reads the decision log."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from sandhost.errors import StoreError
from sandhost.storage.records import COLUMNS, HIDDEN_AGENT, Record
from sandhost.storage.sqlite_file import SqliteFile
from sandhost.storage.tables import Tables, UserTables

_PAGE_ROWS = 1000


class Query(msgspec.Struct, kw_only=True):
    # By column: the values to accept. With none, any.
    agent: Sequence[str] = ()
    session: Sequence[str] = ()
    hook: Sequence[str] = ()
    verdict: Sequence[str] = ()
    policy: Sequence[str] = ()
    since: float = 0
    # Ids, which are not themselves included.
    after: int = 0
    before: int = 1 << 62
    limit: int | None = None
    newest_first: bool = False

    def where(self, tables: Tables) -> tuple[str, list[Any]]:
        """The time is `$1`."""
        tests, values = ["time >= $1", "id > $2", "id < $3"], [float(self.since), self.after, self.before]
        chosen = {name: list(map(tables.column_text, getattr(self, name))) for name in COLUMNS}
        for name, accepted in (chosen | {name: [value] for name, value in tables.scope.items()}).items():
            if accepted:
                numbers = range(len(values) + 1, len(values) + 1 + len(accepted))
                tests.append(f"{name} IN ({', '.join(f'${number}' for number in numbers)})")
                values += accepted  # type: ignore[arg-type]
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
            for row in rows:
                try:
                    yield msgspec.json.decode(with_id(*row), type=Record)
                except msgspec.DecodeError:
                    raise StoreError("a record of the log is damaged; `sandhost repair` mends it") from None
