"""SQLite as a `Database`. Quick statements run on the event loop, where a thread would cost more than they do."""

import asyncio
import contextlib
import fcntl
import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from sandhost.errors import BadInput, StoreBusy, StoreError
from sandhost.storage.database import PATIENCE_SECONDS, Database, Read, Rows, Statement, Values, Write
from sandhost.storage.locks import FileLocks
from sandhost.storage.sqlite_file import Result, SqliteFile

# Another process's commit takes less than this, which is less than a timer's shortest wait.
_SPIN_SECONDS = 0.0003
# After one write has given up, so that each call does not wait for the same lock again.
_SHORT_PATIENCE_SECONDS = 0.1


class Sqlite(Database):
    def __init__(self, file: SqliteFile) -> None:
        self.file = file
        self._locks = file.path and FileLocks(file.path.with_name(f".{file.path.name}.locks"))
        self._claim = contextlib.ExitStack()
        self._in_threads: set[asyncio.Future[Any]] = set()

    async def run(self, statement: str, *values: Any) -> Rows:
        return await self._when_free(self.file.run, statement, values)

    async def scan(self, statement: str, *values: Any) -> Rows:
        return await self._in_thread(lambda file: file.run(statement, values))

    async def change_log(self, writes: Sequence[Write]) -> None:
        await self._in_thread(lambda file: file.write_all(writes))

    async def rewrite_log(self) -> None:
        await self.scan("VACUUM")
        ((is_busy, _, _),) = await self.scan("PRAGMA wal_checkpoint(TRUNCATE)")
        if is_busy:
            raise StoreError("another program is reading the store, so its write-ahead log cannot be emptied")

    async def _in_thread(self, work: Callable[[SqliteFile], Result]) -> Result:
        if self.file.path is None:
            return work(self.file)

        def with_own_connection() -> Result:
            with contextlib.closing(self.file.another(PATIENCE_SECONDS)) as file:
                return work(file)

        return await self._to_the_end(asyncio.get_running_loop().run_in_executor(None, with_own_connection))

    async def _to_the_end(self, work: asyncio.Future[Result]) -> Result:
        """A thread goes on when its caller is cancelled, so `close` waits for it."""
        self._in_threads.add(work)
        work.add_done_callback(self._in_threads.discard)
        work.add_done_callback(lambda _: work.cancelled() or work.exception())  # nobody may be left to read it
        return await asyncio.shield(work)

    @contextlib.asynccontextmanager
    async def reader(self) -> AsyncIterator[Read]:
        if self.file.path is None:
            yield lambda statement, values: self.run(statement, *values)
            return
        # A connection is for the thread that opened it.
        file, thread, loop = self.file.another(PATIENCE_SECONDS), ThreadPoolExecutor(1), asyncio.get_running_loop()
        try:
            yield lambda statement, values: loop.run_in_executor(thread, file.read, statement, values)
        finally:
            closed = loop.run_in_executor(thread, file.close)
            thread.shutdown(wait=False)
            await self._to_the_end(closed)

    async def settled_id(self) -> int:
        """There is one writer at a time."""
        async with self.reader() as read:
            return int((await read("SELECT max(id) FROM decisions", ()))[0][0] or 0)

    async def transact(self, statements: Sequence[Statement]) -> bool:
        return await self._when_free(self.file.transact, statements)

    async def append(self, columns: Sequence[str], rows: Sequence[Values], batch: int) -> int:
        """A write that failed has not been committed."""
        statement = f"INSERT INTO decisions ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        return await self._when_free(self.file.write_each, statement, rows)

    async def write_each(self, statement: str, values: Sequence[Values]) -> None:
        await self._when_free(self.file.write_each, statement, values)

    async def read_each(self, statement: str, values: Sequence[Values]) -> Rows:
        return await self._when_free(self.file.read_each, statement, values)

    async def state_connection(self) -> Self:
        return self

    async def try_lock(self, keys: Collection[int]) -> set[int]:
        return set(filter(self._locks.try_lock, keys) if self._locks else keys)

    async def unlock(self, keys: Collection[int]) -> None:
        if self._locks:
            for key in keys:
                self._locks.unlock(key)

    async def _when_free(self, work: Callable[..., Result], *arguments: Any) -> Result:
        started = time.monotonic()
        while True:
            try:
                return work(*arguments)
            except StoreBusy as error:
                waited = time.monotonic() - started
                if waited > (_SHORT_PATIENCE_SECONDS if self.file.problem else PATIENCE_SECONDS):
                    self.file.problem = str(error)
                    raise StoreError(self.file.problem) from None
            await asyncio.sleep(0 if waited < _SPIN_SECONDS else min(0.001 + waited / 10, 0.05))

    def claim(self) -> None:
        assert self.file.path
        try:
            lock = self._claim.enter_context(self.file.path.with_suffix(".lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(f"another server uses {self.file.path}; replicas need --database postgresql://...") from None

    async def close(self) -> None:
        if self._in_threads:
            await asyncio.wait(self._in_threads)
        if self._locks:
            self._locks.close()
        self.file.close()
        self._claim.close()
