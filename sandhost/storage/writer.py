"""Writes the decision log. Records that arrive together share a commit, and each is written once."""

import asyncio
import contextlib
from collections.abc import Callable

from sandhost.concurrency.batcher import Batcher
from sandhost.errors import StoreError
from sandhost.storage.cutting import LONGEST_TEXT
from sandhost.storage.database import Database
from sandhost.storage.records import Record, masked_tool
from sandhost.storage.tables import Tables
from sandhost.util.logs import log

# Takes why the record has not been written yet, if it has not. It may change the record then.
Written = Callable[[StoreError | None], None]

_TRAIL_SECONDS = 0.05
_RETRY_SECONDS = 1
_MOST_UNWRITTEN = 10_000


class DecisionWriter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unwritten: list[tuple[Tables, Record]] = []
        self._flushes: Batcher[Written | None] = Batcher(self._flush)
        self._timer: asyncio.TimerHandle | None = None
        self._is_failing = False
        # The number of the next batch, and its size if it has been tried. It may have been committed after all, so
        # it is tried again as it was.
        self._batch, self._tried = 1, 0

    def add(self, tables: Tables, record: Record, written: Written | None = None) -> None:
        """With `written`, it is committed at once. Otherwise it trails a little, to share a commit."""
        if (tool := record.tool) and sum(map(len, tool.commands)) > LONGEST_TEXT:
            record.tool = masked_tool(tool, record)  # so that a long command is not held until then
        if written or len(self._unwritten) < _MOST_UNWRITTEN:
            self._unwritten.append((tables, record))
        if written:
            self._flushes.add(written)
        elif self._timer is None:
            self._flush_after(_TRAIL_SECONDS)

    async def flush(self) -> None:
        """Raises `StoreError`."""
        written: asyncio.Future[StoreError | None] = asyncio.get_running_loop().create_future()
        self._flushes.add(lambda error: None if written.done() else written.set_result(error))
        if error := await written:
            raise error

    async def commit(self, tables: Tables, record: Record) -> None:
        """If that fails, it is written later."""
        self.add(tables, record)
        with contextlib.suppress(StoreError):
            await self.flush()

    def _flush_after(self, seconds: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(seconds, self._flush_due)

    def _flush_due(self) -> None:
        self._timer = None
        self._flushes.add(None)

    async def _flush(self, waiting: list[Written | None]) -> None:
        batch, self._unwritten, problem = self._unwritten, [], None
        try:
            while batch:
                self._tried = self._tried or len(batch)
                await self._append(batch[: self._tried])
                del batch[: self._tried]
                self._batch, self._tried = self._batch + 1, 0
        except StoreError as error:
            problem, self._unwritten = error, batch + self._unwritten
            del self._unwritten[max(self._tried, 2 * _MOST_UNWRITTEN) :]
            if not self._is_failing:
                log.error("%s", error)
            if self._timer is None:
                self._flush_after(_RETRY_SECONDS)
        except Exception as error:
            # Trying again would fail again, and hold up all later records.
            log.exception("%d decisions could not be logged", len(batch))
            problem = StoreError(f"internal error in sandhost: {error!r}")
            self._batch, self._tried = self._batch + 1, 0
        self._is_failing = problem is not None
        for written in filter(None, waiting):
            written(problem)

    async def _append(self, batch: list[tuple[Tables, Record]]) -> None:
        rows = [tables.log_row(each) for tables, each in batch]
        if last := await self._database.append(batch[0][0].log_columns, rows, self._batch):
            for number, (_, record) in enumerate(batch, last - len(batch) + 1):
                record.id = number

    async def close(self) -> None:
        self._flushes.add(None)
        await self._flushes.wait()
        if self._timer:
            self._timer.cancel()
