"""Keeps the index up with the log, in the time that decisions leave."""

import asyncio
import time
from collections import Counter

from sandhost.errors import StoreError
from sandhost.storage.database import Database
from sandhost.storage.log import steps
from sandhost.storage.log.building import build
from sandhost.storage.log.segment import Gap, layout
from sandhost.storage.tables import Tables, TenantTables, UserTables
from sandhost.storage.writer import DecisionWriter
from sandhost.util.logs import log

_SERVER_POLL_SECONDS, _USER_POLL_SECONDS = 2, 30
_RETRY_SECONDS = 30
# An owner's gaps are looked at again after this many new records.
_NEW_RECORDS = 128
# Above this many decisions a second in its process, and for a while after, it takes a hundredth of the time.
_BUSY_RATE, _BUSY_SECONDS, _BUSY_REST = 500, 30, 100
_RATE_SECONDS = 0.1


class Indexer:
    def __init__(self, database: Database, writer: DecisionWriter) -> None:
        self._database = database
        self._writer = writer
        self._task: asyncio.Task[None] | None = None
        # The id up to which records have been counted, and by tenant those since its gaps were last looked at.
        self._counted: int | None = None
        self._new: Counter[str] = Counter()
        self._measured = (time.monotonic(), 0)
        self._busy_until = 0.0

    def look_again(self, has_tenants: bool) -> None:
        """At every owner's gaps. The first call starts it."""
        self._counted = None
        self._task = self._task or asyncio.create_task(self._keep_up(has_tenants))

    async def _keep_up(self, has_tenants: bool) -> None:
        while True:
            self._note_rate()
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
        for gap in await steps.run(layout(tables, 0, last), self._database):
            while isinstance(gap, Gap) and gap.after < gap.last:
                built = await steps.run(build(tables, gap, gap.last == last), self._database, self._rest)
                if not built:
                    break
                await self._database.change_log(built[1])
                gap = Gap(built[0], gap.last)

    def _note_rate(self) -> None:
        (then, before), now = self._measured, time.monotonic()
        if now > then + _RATE_SECONDS:
            if self._writer.added - before > _BUSY_RATE * (now - then):
                self._busy_until = now + _BUSY_SECONDS
            self._measured = (now, self._writer.added)

    def _rest(self) -> float:
        self._note_rate()
        return _BUSY_REST * (time.monotonic() < self._busy_until)

    async def close(self) -> None:
        if task := self._task:
            self._task = None
            task.cancel()
            await asyncio.wait([task])
