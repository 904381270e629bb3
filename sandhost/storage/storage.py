"""The one interface to state and the log, for a user or a tenant, on SQLite or PostgreSQL."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any

from sandhost.storage.database import Database
from sandhost.storage.log.expiry import delete_decisions, expire_decisions
from sandhost.storage.log.indexer import Indexer
from sandhost.storage.remask import erase_old_bytes, remask
from sandhost.storage.state import Checkout, StateStore
from sandhost.storage.tables import SessionKey, Tables
from sandhost.storage.writer import DecisionWriter

EXPIRY_SECONDS = 3600


class Backend:
    """A database with its writers, which all its owners share."""

    def __init__(self, database: Database, is_required: bool) -> None:
        """Unless it `is_required`, as a server's is, events are judged even while it fails."""
        self.database = database
        self.is_required = is_required
        self.state = StateStore(database, holds_unsaved=not is_required)
        self.log = DecisionWriter(database)
        self._indexer = Indexer(database)
        self._erasing: asyncio.Task[None] | None = None

    async def expire(self, has_tenants: bool) -> None:
        """Deletes decisions, and state that has not been saved since, that are older than `state.keep_days`.

        It also masks again what an earlier sandhost logged. Only then may the log be indexed, which goes on from here.
        """
        oldest = time.time() - self.state.keep_days * 86400
        await self.database.scan("DELETE FROM state WHERE updated < $1", oldest)
        await expire_decisions(self.database, oldest, has_tenants)
        await remask(self.database, has_tenants)
        self._indexer.look_again(has_tenants)
        if self._erasing is None or self._erasing.done():
            self._erasing = asyncio.create_task(erase_old_bytes(self.database))

    async def delete_decisions(self, where: str, *values: Any) -> None:
        """Of a server."""
        await delete_decisions(self.database, where, *values)

    async def close(self) -> None:
        if self._erasing:
            self._erasing.cancel()
            await asyncio.wait([self._erasing])
        await self._indexer.close()
        await self.state.close()
        await self.log.close()
        await self.database.close()


class Storage:
    """One owner's part of a backend."""

    def __init__(self, backend: Backend, tables: Tables, has_log: bool = True) -> None:
        self.backend = backend
        self.tables = tables
        self.has_log = has_log

    def check_out(
        self, key: SessionKey, names: Collection[str], locks: Iterable[str], done: Callable[[], None]
    ) -> Checkout:
        """Reads the state of the policies `names` once it has the session's `locks`. It must be checked in."""
        numbers = [self.tables.lock_number(key, lock) for lock in locks]
        checkout = Checkout(self.tables, key, names, numbers, done, time.monotonic())
        self.backend.state.check_out(checkout)
        return checkout

    def check_in(self, checkout: Checkout, done: Callable[[], None] | None = None) -> None:
        """Commits `checkout.changes`, and unlocks."""
        checkout.done = done
        for name, data in checkout.changes.items():
            growth = len(data) - len(checkout.rows.get(name, ""))
            self.tables.state_bytes += growth
            self.tables.written += abs(growth)
        self.backend.state.check_in(checkout)

    async def checked_out(self, key: SessionKey, name: str) -> Checkout:
        """For the host's own data on a session, which is kept as if it were a policy's."""
        read: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def done() -> None:
            self.check_in(checkout) if read.cancelled() else read.set_result(None)

        checkout = self.check_out(key, [name], [name], done)
        await read
        return checkout

    def scoped(self, *tests: str, first: int = 1) -> tuple[str, list[str]]:
        """A condition for this owner's rows, and its values, which are numbered from `first`."""
        own = (f"{name} = ${number}" for number, name in enumerate(self.tables.scope, first))
        return " AND ".join([*own, *tests]), list(self.tables.scope.values())

    async def forget_state(self, policy: str) -> None:
        where, values = self.scoped("policy = $1", first=2)
        await self.backend.database.scan(f"DELETE FROM state WHERE {where}", policy, *values)
