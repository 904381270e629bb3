"""The decision log of all tenants. Rows that arrive together are committed together."""

import asyncio
import contextlib
from typing import Any

from sandhost.errors import StoreError
from sandhost.logs import log
from sandhost.server.database import Database
from sandhost.store.decisions import COLUMNS, Record, row_of
from sandhost.text import one_line

_TRAIL_SECONDS = 0.05
_MOST_UNWRITTEN = 10_000
_DELETED_AT_ONCE = 2000
_LONGEST_COLUMN = 256
_INSERT = (
    f"INSERT INTO decisions (tenant, size, time, {', '.join(COLUMNS)}, record)"
    " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)"
)


def column_text(text: str) -> str:
    """PostgreSQL takes no NUL. The record has the text whole."""
    return one_line(text, _LONGEST_COLUMN)


async def delete_decisions(database: Database, where: str, *values: Any) -> None:
    """A little at a time, as SQLite lets nothing else be written meanwhile."""
    chosen = f"SELECT id FROM decisions WHERE {where} LIMIT {_DELETED_AT_ONCE}"
    while await database.run_slow(f"DELETE FROM decisions WHERE id IN ({chosen}) RETURNING id", *values):
        await asyncio.sleep(0.01)


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unwritten: list[tuple[Any, ...]] = []
        self._writing = asyncio.Lock()
        self._trailing: asyncio.Task[None] | None = None

    def add(self, tenant: str, record: Record) -> int:
        """Returns the row's size."""
        moment, agent, session, hook, verdict, policy, text = row_of(record)
        agent, session, policy = column_text(agent), column_text(session), policy and column_text(policy)
        self._unwritten.append((tenant, len(text), moment, agent, session, hook, verdict, policy, text))
        self._trailing = self._trailing or asyncio.create_task(self._trail())
        return len(text)

    async def _trail(self) -> None:
        await asyncio.sleep(_TRAIL_SECONDS)
        self._trailing = None
        try:
            await self.flush()
        except StoreError as error:
            log.error("%s", error)

    async def flush(self) -> None:
        async with self._writing:
            rows, self._unwritten = self._unwritten, []
            try:
                if rows:
                    await self._database.run_many(_INSERT, rows)
            except StoreError:
                self._unwritten = (rows + self._unwritten)[-_MOST_UNWRITTEN:]
                raise

    async def close(self) -> None:
        if self._trailing:
            await self._trailing
        with contextlib.suppress(StoreError):
            await self.flush()
