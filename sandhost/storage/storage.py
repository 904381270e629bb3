"""The one interface to state and the log, for a user or a tenant, on SQLite or PostgreSQL."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any

from sandhost.storage.database import Database
from sandhost.storage.records import HIDDEN_AGENT
from sandhost.storage.remask import remask
from sandhost.storage.state import Checkout, StateStore
from sandhost.storage.tables import SessionKey, Tables
from sandhost.storage.writer import DecisionWriter

EXPIRY_SECONDS = 3600

_DELETED_AT_ONCE = 2000


class Backend:
    """A database with its writers, which all its owners share."""

    def __init__(self, database: Database, is_required: bool) -> None:
        """Unless it `is_required`, as a server's is, events are judged even while it fails."""
        self.database = database
        self.is_required = is_required
        self.state = StateStore(database, holds_unsaved=not is_required)
        self.log = DecisionWriter(database)

    async def expire(self, has_tenants: bool) -> None:
        """Deletes decisions, and state that has not been saved since, that are older than `state.keep_days`.

        It also masks again what an earlier sandhost logged.
        """
        oldest = time.time() - self.state.keep_days * 86400
        await self.database.scan("DELETE FROM state WHERE updated < $1", oldest)
        # Ids follow time, so the oldest rows are found without an index.
        first = f"id IN (SELECT id FROM decisions ORDER BY id LIMIT {_DELETED_AT_ONCE})"
        await self.delete_decisions(f"time < $1 AND {first}", oldest, has_tenants=has_tenants)
        await remask(self.database, has_tenants)

    async def delete_decisions(self, where: str, *values: Any, has_tenants: bool = True) -> None:
        """A little at a time, as SQLite lets nothing else be written meanwhile."""
        last = "(SELECT max(id) FROM decisions)"
        chosen = f"SELECT id FROM decisions WHERE {where} AND id < {last} LIMIT {_DELETED_AT_ONCE}"
        # SQLite would use the highest id again if its row were gone, so that row is only emptied.
        emptied = f"agent = '{HIDDEN_AGENT}', session = '', policy = NULL, record = '{{}}'"
        emptied += ", tenant = ''" * has_tenants
        while True:
            # First, or a record that is added between the two would hide that row from both.
            await self.database.scan(f"UPDATE decisions SET {emptied} WHERE id = {last} AND {where}", *values)
            if not await self.database.scan(f"DELETE FROM decisions WHERE id IN ({chosen}) RETURNING id", *values):
                return
            await asyncio.sleep(0.01)

    async def close(self) -> None:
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
