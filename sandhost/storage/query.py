"""Reads a user's log at once, for a command."""

from collections.abc import Iterator

import msgspec

from sandhost.storage.log.filter import Query
from sandhost.storage.log.search import Page, search
from sandhost.storage.log.steps import run_now
from sandhost.storage.records import Record
from sandhost.storage.sqlite_file import SqliteFile
from sandhost.storage.tables import UserTables

__all__ = ["LogReader", "Query", "newest_first", "read_page"]

_PAGE_ROWS = 1000
_SHORT_PAGE_ROWS = 20


def read_page(file: SqliteFile, query: Query, limit: int, backwards: bool) -> Page:
    return run_now(search(UserTables(), query, limit, backwards), file.read)


def _records(file: SqliteFile, query: Query, backwards: bool) -> Iterator[Record]:
    query = msgspec.structs.replace(query)
    while True:
        page = read_page(file, query, _SHORT_PAGE_ROWS if backwards else _PAGE_ROWS, backwards)
        yield from (row.record for row in page.rows)
        if not page.has_more:
            return
        setattr(query, "before" if backwards else "after", page.rows[-1].id)


def newest_first(file: SqliteFile, query: Query) -> Iterator[Record]:
    return _records(file, query, backwards=True)


class LogReader:
    """Reads oldest first. Each `read` goes on where the last one stopped."""

    def __init__(self, file: SqliteFile, query: Query) -> None:
        self._file = file
        self._query = msgspec.structs.replace(query)

    def read(self) -> Iterator[Record]:
        for record in _records(self._file, self._query, backwards=False):
            self._query.after = record.id or 0
            yield record
