"""PostgreSQL, through a few connections that open on first use and again after a failure."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any

import asyncpg

from sandhost.errors import StoreError
from sandhost.server.database import Connection, Rows
from sandhost.server.schema import migrations
from sandhost.store.schema import pending

_LOCKING_CONNECTIONS = 8
_SECONDS = 3
_SLOW_SECONDS = 60
_RETRY_SECONDS = 0.2
_MIGRATION_LOCK = 0
# The locks of a replica that drops off the network end with its connections, within 20 s.
_SETTINGS = {
    "application_name": "sandhost",
    "tcp_keepalives_idle": "5",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
}


class _Channel:
    """One connection, used a statement at a time."""

    def __init__(self, url: str, seconds: float) -> None:
        self._url = url
        self._seconds = seconds
        self._turn = asyncio.Lock()
        self._failure = (0.0, "")
        self.raw: Any = None

    async def call(self, method: str, *arguments: Any, only_on: Any = None) -> Any:
        loop = asyncio.get_running_loop()
        async with self._turn:
            if self.raw and self.raw.is_closed():
                self.raw = None
            if only_on and only_on is not self.raw:
                raise StoreError("the database does not work: the connection was lost")
            # Those who queued behind a failure do not each wait for their own.
            if loop.time() < self._failure[0] + _RETRY_SECONDS:
                raise StoreError(self._failure[1])
            try:
                async with asyncio.timeout(self._seconds):
                    self.raw = self.raw or await self._connect()
                    return await getattr(self.raw, method)(*arguments)
            except BaseException as error:
                self.close()
                if not isinstance(error, Exception):
                    raise
                self._failure = (loop.time(), f"the database does not work: {str(error) or 'it timed out'}")
                raise StoreError(self._failure[1]) from None

    async def _connect(self) -> Any:
        self.raw = raw = await asyncpg.connect(self._url, server_settings=_SETTINGS)
        async with raw.transaction():
            await raw.execute("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
            await raw.execute("CREATE TABLE IF NOT EXISTS schema_version (version INTEGER NOT NULL)")
            known = migrations("BIGSERIAL")
            if statements := pending(known, await raw.fetchval("SELECT max(version) FROM schema_version") or 0):
                await raw.execute(";".join([*statements, f"INSERT INTO schema_version VALUES ({len(known)})"]))
        return raw

    def close(self) -> None:
        if self.raw:
            self.raw.terminate()
            self.raw = None


class _Statements:
    def __init__(self, channel: _Channel, only_on: Any = None) -> None:
        self._channel = channel
        self._only_on = only_on

    async def run(self, statement: str, *values: Any) -> Rows:
        rows: Rows = await self._channel.call("fetch", statement, *values, only_on=self._only_on)
        return rows

    async def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        await self._channel.call("executemany", statement, rows, only_on=self._only_on)


class Postgres(_Statements):
    is_shared = True

    def __init__(self, url: str) -> None:
        super().__init__(_Channel(url, _SECONDS))
        self._slow = _Channel(url, _SLOW_SECONDS)
        self._locking = [_Channel(url, _SECONDS) for _ in range(_LOCKING_CONNECTIONS)]

    async def run_slow(self, statement: str, *values: Any) -> Rows:
        return await _Statements(self._slow).run(statement, *values)

    @contextlib.asynccontextmanager
    async def locked(self, key: int) -> AsyncIterator[Connection]:
        """An advisory lock holds no connection for itself, so a policy that waits costs other sessions nothing."""
        channel = self._locking[key % _LOCKING_CONNECTIONS]
        loop = asyncio.get_running_loop()
        started = loop.time()
        while not await channel.call("fetchval", "SELECT pg_try_advisory_lock($1)", key):
            if (waited := loop.time() - started) > 5 * _SECONDS:
                raise StoreError("another replica has held this session for too long")
            await asyncio.sleep(min(0.001 + waited / 50, 0.05))
        holder = _Statements(channel, channel.raw)
        try:
            yield holder
        finally:
            # If this fails the connection ends, and the lock with it.
            with contextlib.suppress(StoreError):
                await holder.run("SELECT pg_advisory_unlock($1)", key)

    def claim(self) -> None:
        """Any number of replicas may."""

    async def close(self) -> None:
        for channel in (self._channel, self._slow, *self._locking):
            channel.close()
