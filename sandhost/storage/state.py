"""Policies' state: locked and read before an event, then committed and unlocked. Events together share each step."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Collection, Iterable

import msgspec

from sandhost.concurrency.batcher import Batcher
from sandhost.errors import StoreError
from sandhost.storage.database import PATIENCE_SECONDS, Database, StateConnection, Values
from sandhost.storage.tables import SessionKey, Tables

# Another process holds a session for as long as its hooks take.
_LOCK_SECONDS = 3 * PATIENCE_SECONDS
_MOST_UNSAVED = 20_000
_RETRY_SECONDS = 1


class Checkout(msgspec.Struct, eq=False):
    """Some policies' state in one session, which nobody else can change until it is checked in."""

    tables: Tables
    key: SessionKey
    names: Collection[str]
    locks: list[int]
    # Called once the rows have been read, and again once the changes have been committed.
    done: Callable[[], None] | None
    started: float
    # By policy: JSON. Those with no state are left out.
    rows: dict[str, str] = {}
    changes: dict[str, str] = {}
    error: StoreError | None = None
    connection: StateConnection | None = None


class StateStore:
    def __init__(self, database: Database, holds_unsaved: bool) -> None:
        """With `holds_unsaved`, what cannot be written stays in memory, and is tried again."""
        self.keep_days = 30.0
        self._database = database
        self._holds_unsaved = holds_unsaved
        self._unsaved: dict[tuple[str, str, str], tuple[Tables, str]] = {}
        self._reads = Batcher(self._read)
        # None stands for what is unsaved.
        self._writes: Batcher[Checkout | None] = Batcher(self._write)
        self._retry: asyncio.TimerHandle | None = None
        # PostgreSQL would give a connection a lock that it holds already.
        self._held: set[int] = set()

    def check_out(self, checkout: Checkout) -> None:
        self._reads.add(checkout)

    def check_in(self, checkout: Checkout) -> None:
        self._writes.add(checkout)

    async def _read(self, batch: list[Checkout]) -> None:
        ready = batch
        try:
            connection = await self._database.state_connection()
            ready = await self._lock(connection, batch)
            await self._fill(connection, ready)
        except Exception as error:
            for checkout in ready:
                checkout.error = _as_store_error(error)
        _tell(ready)

    async def _lock(self, connection: StateConnection, batch: list[Checkout]) -> list[Checkout]:
        """Returns those that got all their locks, or have waited too long. The others try again shortly."""
        got = await connection.try_lock({lock for checkout in batch for lock in checkout.locks} - self._held)
        ready, later, now = [], [], time.monotonic()
        for checkout in batch:
            if got.issuperset(checkout.locks):
                got.difference_update(checkout.locks)
                self._held.update(checkout.locks)
                checkout.connection = connection
            elif now - checkout.started < _LOCK_SECONDS:
                later.append(checkout)
                continue
            else:
                checkout.error = StoreError("another process has held this session's state for too long")
            ready.append(checkout)
        for checkout in later:
            pause = min(0.001 + (now - checkout.started) / 50, 0.05)
            asyncio.get_running_loop().call_later(pause, self._reads.add, checkout)
        if got:
            with contextlib.suppress(StoreError):  # then the connection has ended, and its locks with it
                await connection.unlock(got)
        return ready

    async def _fill(self, connection: StateConnection, batch: list[Checkout]) -> None:
        oldest = time.time() - self.keep_days * 86400
        wanted = {(name, *each.key): each for each in batch if not each.error for name in each.names}
        if not wanted:
            return
        statement = batch[0].tables.read_state
        for name, first, second, data in await connection.read_each(statement, [(*key, oldest) for key in wanted]):
            wanted[name, first, second].rows[name] = data
        for key in wanted.keys() & self._unsaved.keys() if self._unsaved else ():
            wanted[key].rows[key[0]] = self._unsaved[key][1]

    async def _write(self, waiting: list[Checkout | None]) -> None:
        batch = list(filter(None, waiting))
        for connection in {checkout.connection for checkout in batch}:
            if connection:
                await self._write_on(connection, [each for each in batch if each.connection is connection])
        _tell(batch)
        if None in waiting:
            self._retry = None
            await self._save_unsaved()
        if self._unsaved and not self._retry:
            self._retry = asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._writes.add, None)

    async def _write_on(self, connection: StateConnection, batch: list[Checkout]) -> None:
        changes = {(name, *each.key): (each.tables, data) for each in batch for name, data in each.changes.items()}
        try:
            if changes:
                await self._save(connection, changes)
        except Exception as error:
            for checkout in batch:
                checkout.error = _as_store_error(error) if checkout.changes else checkout.error
        locks = [lock for checkout in batch for lock in checkout.locks]
        with contextlib.suppress(StoreError):
            await connection.unlock(locks)
        self._held.difference_update(locks)

    async def _save(self, connection: StateConnection, changes: dict[tuple[str, str, str], tuple[Tables, str]]) -> None:
        changes = self._unsaved | changes
        rows: list[Values] = [tables.state_row(key[0], key[1:], data) for key, (tables, data) in changes.items()]
        try:
            await connection.write_each(next(iter(changes.values()))[0].save_state, rows)
            self._unsaved = {}
        except StoreError:
            if not self._holds_unsaved:
                raise
            self._unsaved = dict(list(changes.items())[-_MOST_UNSAVED:])

    async def _save_unsaved(self) -> None:
        if self._unsaved:
            await self._save(await self._database.state_connection(), {})

    async def close(self) -> None:
        await self._reads.wait()
        await self._writes.wait()
        if self._retry:
            self._retry.cancel()
        await self._save_unsaved()


def _as_store_error(error: Exception) -> StoreError:
    """Whatever went wrong, those who wait must be told."""
    return error if isinstance(error, StoreError) else StoreError(f"internal error in sandhost: {error!r}")


def _tell(batch: Iterable[Checkout]) -> None:
    for checkout in batch:
        done, checkout.done = checkout.done, None
        if done:
            done()
