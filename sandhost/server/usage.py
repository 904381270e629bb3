"""Keeps what a tenant has in the database within its quotas."""

import time

from sandhost.config.schema import MIB, Quotas
from sandhost.storage.storage import Storage

_TIDY_SECONDS = 600


class StorageUsage:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._tidied = -_TIDY_SECONDS - 1.0

    async def forget_state(self, policy: str) -> None:
        await self._storage.forget_state(policy)
        await self.measure_state()

    async def measure_state(self) -> None:
        self._storage.tables.state_bytes = await self._size("state")

    async def tidy(self, quotas: Quotas) -> None:
        """Now and then: measures what all processes have stored, and cuts the log back to `log_mib`."""
        tables, backend = self._storage.tables, self._storage.backend
        is_full = tables.state_bytes > quotas.stored_mib * MIB
        is_due = time.monotonic() > self._tidied + (5 if is_full else _TIDY_SECONDS)
        if not is_due and tables.written < min(quotas.stored_mib, quotas.log_mib) * MIB / 16:
            return
        tables.written, self._tidied = 0, time.monotonic()
        await self.measure_state()
        if await self._size("decisions") > (most := int(quotas.log_mib * MIB)):
            where, values = self._storage.scoped()
            totals = f"SELECT id, sum(size) OVER (ORDER BY id DESC) AS total FROM decisions WHERE {where}"
            statement = f"SELECT max(id) FROM ({totals}) AS totals WHERE total > {most}"
            ((last,),) = await backend.database.scan(statement, *values)
            await backend.delete_decisions(f"{where} AND id <= {last or 0:d}", *values)

    async def _size(self, table: str) -> int:
        where, values = self._storage.scoped()
        ((size,),) = await self._storage.backend.database.scan(f"SELECT sum(size) FROM {table} WHERE {where}", *values)
        return int(size or 0)
