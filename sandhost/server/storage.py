"""What one tenant has in the database: its sessions' state and its log, within their quotas."""

import contextlib
import hashlib
import time
from collections.abc import AsyncIterator
from pathlib import Path

from sandhost import jsonio
from sandhost.config.schema import MIB, Quotas
from sandhost.server.database import Database
from sandhost.server.ledger import Ledger, delete_decisions
from sandhost.store.decisions import Record
from sandhost.store.store import StateKey, Store, Version

_TIDY_SECONDS = 600
_SAVE = (
    "INSERT INTO state VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (tenant, session, policy)"
    " DO UPDATE SET size = excluded.size, updated = excluded.updated, data = excluded.data"
)


class Storage(Store):
    """The engine's store and log. It has a session's state only during `holding`."""

    def __init__(self, tenant: str, database: Database, ledger: Ledger) -> None:
        super().__init__(None)
        self.keep_days = 30.0
        self.state_bytes = 0
        self._tenant = tenant
        self._shared = database
        self._ledger = ledger
        self._held: dict[tuple[str, str], dict[str, str]] = {}
        self._written = 0
        self._tidied = -_TIDY_SECONDS - 1.0

    @contextlib.asynccontextmanager
    async def holding(self, agent: str, session: str) -> AsyncIterator[dict[str, str]]:
        """Lends the state of each policy, as JSON, and commits what changed. No other replica has it meanwhile."""
        digest = hashlib.sha256(jsonio.encode([self._tenant, agent, session])).digest()
        key = digest[:16].hex()
        async with self._shared.locked(int.from_bytes(digest[:8], signed=True)) as connection:
            statement = "SELECT policy, data FROM state WHERE tenant = $1 AND session = $2"
            before = dict(map(tuple, await connection.run(statement, self._tenant, key)))
            after = self._held[agent, session] = dict(before)
            try:
                yield after
            finally:
                del self._held[agent, session]
            if changed := {policy: data for policy, data in after.items() if data != before.get(policy)}:
                rows = [(self._tenant, key, policy, len(data), time.time(), data) for policy, data in changed.items()]
                await connection.run_many(_SAVE, rows)
                growth = sum(len(data) - len(before.get(policy, "")) for policy, data in changed.items())
                self.state_bytes += growth
                self._written += abs(growth)

    def state(self, key: StateKey) -> str:
        return self._held[key[1:]].get(key[0], "{}")

    def save_state(self, key: StateKey, data: str) -> None:
        self._held[key[1:]][key[0]] = data

    async def drop_state(self, policy: str) -> None:
        await self._shared.run_slow("DELETE FROM state WHERE tenant = $1 AND policy = $2", self._tenant, policy)
        await self._measure_state()

    # What does not load is never stored, so there is no last good version to keep.

    def last_good(self, path: Path) -> Version | None:
        return None

    def save_last_good(self, path: Path, version: Version) -> None:
        pass

    def forget_deleted_files(self) -> None:
        pass

    def add(self, record: Record) -> None:
        self._written += self._ledger.add(self._tenant, record)

    def flush_quietly(self) -> None:
        """The ledger outlives a tenant's host, and flushes itself."""

    async def tidy(self, quotas: Quotas) -> None:
        """Now and then: measures what all replicas have stored, and cuts the log back to `log_mib`."""
        is_full = self.state_bytes > quotas.stored_mib * MIB
        is_due = time.monotonic() > self._tidied + (5 if is_full else _TIDY_SECONDS)
        if not is_due and self._written < min(quotas.stored_mib, quotas.log_mib) * MIB / 16:
            return
        self._written, self._tidied = 0, time.monotonic()
        await self._measure_state()
        if await self._size("decisions") > (most := int(quotas.log_mib * MIB)):
            totals = "SELECT id, sum(size) OVER (ORDER BY id DESC) AS total FROM decisions WHERE tenant = $1"
            statement = f"SELECT max(id) FROM ({totals}) AS totals WHERE total > {most}"
            ((last,),) = await self._shared.run_slow(statement, self._tenant)
            await delete_decisions(self._shared, "tenant = $1 AND id <= $2", self._tenant, last)

    async def _measure_state(self) -> None:
        self.state_bytes = await self._size("state")

    async def _size(self, table: str) -> int:
        return int(
            (await self._shared.run_slow(f"SELECT sum(size) FROM {table} WHERE tenant = $1", self._tenant))[0][0] or 0
        )
