"""Keeps the index up with the log: it reads the records of each gap, has segments built, and stores those."""

import asyncio
import contextlib
import secrets
from collections import Counter

from sandhost.errors import StoreError
from sandhost.storage.database import Database, Rows, Write
from sandhost.storage.log import steps
from sandhost.storage.log.builder_process import BuilderProcess
from sandhost.storage.log.building import NewSegment
from sandhost.storage.log.filter import Filter, Query
from sandhost.storage.log.rows import ALL_MASKED
from sandhost.storage.log.segment import Gap, layout
from sandhost.storage.tables import Tables, TenantTables, UserTables
from sandhost.util.logs import log

SEGMENT_RECORDS = 4096
_SEGMENT_BYTES = 8 << 20
_SERVER_POLL_SECONDS, _USER_POLL_SECONDS = 2, 30
_RETRY_SECONDS = 30
# An owner's gaps are looked at again after this many new records.
_NEW_RECORDS = 128


class Indexer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._task: asyncio.Task[None] | None = None
        # The id up to which records have been counted, and by tenant those since its gaps were last looked at.
        self._counted: int | None = None
        self._new: Counter[str] = Counter()

    def look_again(self, has_tenants: bool) -> None:
        """At every owner's gaps. The first call starts it."""
        self._counted = None
        self._task = self._task or asyncio.create_task(self._keep_up(has_tenants))

    async def _keep_up(self, has_tenants: bool) -> None:
        while True:
            try:
                await self._visit(has_tenants)
                await asyncio.sleep(_SERVER_POLL_SECONDS if has_tenants else _USER_POLL_SECONDS)
            except Exception as error:
                # Whoever decides tells of a store that fails.
                if not isinstance(error, StoreError):
                    log.exception("the log could not be indexed")
                self._counted = None
                await asyncio.sleep(_RETRY_SECONDS)

    async def _visit(self, has_tenants: bool) -> None:
        last = await self._database.settled_id()
        counted, self._counted = self._counted, last
        if counted == last:
            return
        if not has_tenants:
            await self.fill_gaps(UserTables(), last)
            return
        if counted is None:
            self._new.update(
                {tenant: _NEW_RECORDS for (tenant,) in await self._database.scan("SELECT id FROM tenants")}
            )
        else:
            statement = "SELECT tenant, count(*) FROM decisions WHERE id > $1 AND id <= $2 GROUP BY tenant"
            self._new.update(dict(await self._database.scan(statement, counted, last)))
        # One that fails has left the queue, so it comes last the next time.
        for tenant in [tenant for tenant, count in self._new.items() if tenant and count >= _NEW_RECORDS]:
            del self._new[tenant]
            await self.fill_gaps(TenantTables(tenant), last)

    async def fill_gaps(self, tables: Tables, last: int) -> None:
        """`last` is a settled id."""
        pieces = await steps.run(layout(tables, 0, last), self._database)
        async with contextlib.aclosing(BuilderProcess()) as builder:
            for after, end in (each for each in pieces if isinstance(each, Gap)):
                while rows := await self._first_rows(tables, Gap(after, end), may_grow=end == last):
                    for new in await builder.segments_of(rows):
                        await self._database.change_log(_storing(tables, after, new))
                        after = new.last_id

    async def _first_rows(self, tables: Tables, gap: Gap, may_grow: bool) -> Rows:
        """As many as a segment takes. None of a gap that `may_grow`, until it has that many."""
        everything = Filter(Query(), tables)
        where, values = everything.where(*gap)
        first = (
            f"SELECT id, {tables.record_size} AS size FROM decisions WHERE {where} ORDER BY id LIMIT {SEGMENT_RECORDS}"
        )
        totals = f"SELECT id, size, sum(size) OVER (ORDER BY id) AS total FROM ({first}) AS first_rows"
        ((count, size, last),) = await self._database.scan(
            f"SELECT count(*), max(total), max(id) FROM ({totals}) AS totals WHERE total - size < {_SEGMENT_BYTES}",
            *values,
        )
        if not count or (may_grow and count < SEGMENT_RECORDS and size < _SEGMENT_BYTES):
            return []
        where, values = everything.where(gap.after, last)
        return await self._database.scan(f"SELECT id, record FROM decisions WHERE {where} ORDER BY id", *values)

    async def close(self) -> None:
        if task := self._task:
            self._task = None
            task.cancel()
            await asyncio.wait([task])


def _storing(tables: Tables, after: int, new: NewSegment) -> list[Write]:
    """These store nothing if meanwhile another replica has indexed the records, or some have expired."""
    where, values = Filter(Query(), tables).where(after, new.last_id)
    marks = [f"${len(values) + each}" for each in range(1, 8)]
    _, owner, after_id, last_id, count, _, _ = marks
    insert = (
        f"INSERT INTO log_segments SELECT {', '.join(marks)}"
        f" WHERE (SELECT count(*) FROM decisions WHERE {where}) = {count} AND NOT EXISTS ("
        f"SELECT 1 FROM log_segments WHERE tenant = {owner} AND last_id > {after_id} AND after_id < {last_id})"
        f" AND NOT EXISTS (SELECT 1 FROM remasking WHERE done < {ALL_MASKED})"
    )
    number = secrets.randbits(62)
    row = (*values, number, tables.owner, after, new.last_id, new.records, new.earliest, new.latest)
    insert_part = "INSERT INTO log_parts SELECT $1, $2, $3 WHERE EXISTS (SELECT 1 FROM log_segments WHERE id = $1)"
    return [(insert, [row]), (insert_part, [(number, *part) for part in new.parts.items()])]
