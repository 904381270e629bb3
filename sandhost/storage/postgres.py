"""PostgreSQL as a `Database`, through four connections that open on first use and again after a failure."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from typing import Any

import asyncpg

from sandhost.errors import StoreError
from sandhost.storage.database import PATIENCE_SECONDS, Database, Read, Rows, StateConnection, Statement, Values, Write
from sandhost.storage.schema import pending, server_migrations

_QUICK_SECONDS = 3
_SCAN_SECONDS = 60
_REWRITE_SECONDS = 3600
_MIGRATION_LOCK, _LOG_LOCK = 0, 1
# The locks of a replica that drops off the network end with its connections, within 20 s. These are set after
# connecting, because a pooler refuses them as startup parameters.
_SETTINGS = "SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"
# A plan for a search of the log depends on its tenant and its range of ids, and is too small to be worth compiling.
_SCAN_SETTINGS = f"{_SETTINGS}; SET plan_cache_mode = force_custom_plan; SET jit = off"
_COLUMN_TYPES = {"size": "bigint", "time": "float8"}
# The transactions that are writing to the log. Each has this lock from before it draws an id until it has ended.
_WRITERS = (
    "ARRAY(SELECT virtualtransaction FROM pg_locks WHERE relation = 'decisions'::regclass AND granted"
    " AND mode = 'RowExclusiveLock' AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))"
)


class _Channel:
    """One connection at a time, used for one statement at a time."""

    def __init__(
        self, url: str, seconds: float, on_end: Callable[[object], object] = lambda _: None, settings: str = _SETTINGS
    ) -> None:
        self._settings = settings
        self._on_end = on_end
        self._url = url
        self._seconds = seconds
        self._turn = asyncio.Lock()
        self._failure: StoreError | None = None
        self.connection: Any = None

    async def call(self, method: str | Callable[..., Awaitable[Any]], *arguments: Any, only_on: Any = None) -> Any:
        """`method` is the name of one of the connection's, or a function that takes the connection."""
        earlier_failure = self._failure
        async with self._turn:
            if self.connection and self.connection.is_closed():
                self.connection = None
            if only_on and only_on is not self.connection:
                raise StoreError("the database does not work: the connection was lost")
            # Those who queued behind a failure do not each wait for their own.
            if self._failure is not earlier_failure:
                raise StoreError(str(self._failure))
            try:
                # The server gives up first, so that it does not commit what has been reported as failed.
                async with asyncio.timeout(self._seconds + 0.5):
                    self.connection = self.connection or await self._connect()
                    if callable(method):
                        return await method(self.connection, *arguments)
                    return await getattr(self.connection, method)(*arguments)
            except BaseException as error:
                self.close()
                if not isinstance(error, Exception):
                    raise
                self._failure = StoreError(f"the database does not work: {str(error) or 'it timed out'}")
                raise StoreError(str(self._failure)) from None

    async def _connect(self) -> Any:
        self.connection = connection = await asyncpg.connect(
            self._url, server_settings={"application_name": "sandhost"}
        )
        connection.add_termination_listener(self._on_end)
        await connection.execute(f"{self._settings}; SET statement_timeout = {round(1000 * self._seconds)}")
        async with connection.transaction():
            await connection.execute("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
            await connection.execute("CREATE TABLE IF NOT EXISTS schema_version (version INTEGER NOT NULL)")
            known = server_migrations("BIGSERIAL")
            if statements := pending(known, await connection.fetchval("SELECT max(version) FROM schema_version") or 0):
                await connection.execute(";".join([*statements, f"INSERT INTO schema_version VALUES ({len(known)})"]))
        return connection

    def close(self) -> None:
        if self.connection:
            self.connection.terminate()
            self.connection = None


class _StateConnection:
    """An advisory lock takes no connection for itself, so a policy that waits costs other sessions nothing."""

    def __init__(self, channel: _Channel) -> None:
        self._channel = channel
        self.connection = channel.connection

    async def _call(self, method: str, *arguments: Any) -> Any:
        return await self._channel.call(method, *arguments, only_on=self.connection)

    async def try_lock(self, keys: Collection[int]) -> set[int]:
        statement = "SELECT key FROM unnest($1::bigint[]) AS key WHERE pg_try_advisory_lock(key)"
        return {key for (key,) in await self._call("fetch", statement, list(keys))}

    async def unlock(self, keys: Collection[int]) -> None:
        await self._call("execute", "SELECT pg_advisory_unlock(key) FROM unnest($1::bigint[]) AS key", list(keys))

    async def read_each(self, statement: str, values: Sequence[Values]) -> Rows:
        return list(await self._call("fetchmany", statement, values))

    async def write_each(self, statement: str, values: Sequence[Values]) -> None:
        await self._call("executemany", statement, values)


async def _transact(connection: Any, statements: Sequence[Statement]) -> bool:
    """An error closes the connection, which rolls back."""
    await connection.execute("BEGIN")
    for statement, values in statements:
        if not await connection.fetch(statement, *values) and "RETURNING" in statement:
            await connection.execute("ROLLBACK")
            return False
    await connection.execute("COMMIT")
    return True


async def _change_log(connection: Any, writes: Sequence[Write]) -> None:
    await connection.execute(f"BEGIN; SELECT pg_advisory_xact_lock({_LOG_LOCK})")
    for statement, values in writes:
        await connection.executemany(statement, values)
    await connection.execute("COMMIT")


class Postgres(Database):
    has_replicas = True

    def __init__(self, url: str) -> None:
        self.url = url
        self._quick = _Channel(url, _QUICK_SECONDS, lambda _: self.on_disconnect and self.on_disconnect())
        self._scans = _Channel(url, _SCAN_SECONDS, settings=_SCAN_SETTINGS)
        self._log, self._state = _Channel(url, PATIENCE_SECONDS), _Channel(url, PATIENCE_SECONDS)
        self._locker: _StateConnection | None = None
        # Its name in `log_writers`.
        self._writer = secrets.token_hex(16)

    async def run(self, statement: str, *values: Any) -> Rows:
        return list(await self._quick.call("fetch", statement, *values))

    async def scan(self, statement: str, *values: Any) -> Rows:
        return list(await self._scans.call("fetch", statement, *values))

    async def transact(self, statements: Sequence[Statement]) -> bool:
        return bool(await self._quick.call(_transact, statements))

    @contextlib.asynccontextmanager
    async def reader(self) -> AsyncIterator[Read]:
        yield lambda statement, values: self.scan(statement, *values)

    async def append(self, columns: Sequence[str], rows: Sequence[Values], batch: int) -> None:
        """The batch's number is committed with it, as the reply to a commit can be lost."""
        arrays = (f"${number}::{_COLUMN_TYPES.get(name, 'text')}[]" for number, name in enumerate(columns, 4))
        statement = (
            "WITH new AS (INSERT INTO log_writers VALUES ($1, $2, $3) ON CONFLICT (id)"
            " DO UPDATE SET batch = $2, time = $3 WHERE log_writers.batch < $2 RETURNING 1)"
            f" INSERT INTO decisions ({', '.join(columns)}) SELECT * FROM unnest({', '.join(arrays)})"
            " WHERE EXISTS (SELECT 1 FROM new)"
        )
        await self._log.call("execute", statement, self._writer, batch, time.time(), *zip(*rows, strict=True))

    async def change_log(self, writes: Sequence[Write]) -> None:
        await self._scans.call(_change_log, writes)

    async def rewrite_log(self) -> None:
        with contextlib.closing(_Channel(self.url, _REWRITE_SECONDS)) as channel:
            await channel.call("execute", "VACUUM (FULL, ANALYZE) decisions")

    async def settled_id(self) -> int:
        """Ids are drawn in one order and committed in another. So it waits for those who write, and holds none up."""
        ((last, writers),) = await self.scan(f"SELECT (SELECT max(id) FROM decisions), {_WRITERS}")
        started = time.monotonic()
        while writers:
            if (waited := time.monotonic() - started) > PATIENCE_SECONDS:
                raise StoreError("a transaction that writes to the log has not ended")
            await asyncio.sleep(0.001 + waited / 4)
            ((still,),) = await self.scan(f"SELECT {_WRITERS}")
            writers = set(writers).intersection(still)
        return int(last or 0)

    async def state_connection(self) -> StateConnection:
        if not self._locker or self._locker.connection.is_closed():
            await self._state.call("execute", "SELECT 1")
            self._locker = _StateConnection(self._state)
        return self._locker

    def claim(self) -> None:
        """Any number of replicas may."""

    async def close(self) -> None:
        for channel in (self._quick, self._scans, self._log, self._state):
            channel.close()
