"""What one tenant has in the database: its sessions' state and its log, within their quotas."""

import hashlib
import time
from pathlib import Path

import msgspec

from sandhost import jsonio
from sandhost.config.schema import MIB, Quotas
from sandhost.events import Event
from sandhost.server.database import Connection, Database
from sandhost.server.ledger import Ledger, delete_decisions
from sandhost.store.decisions import Record
from sandhost.store.store import StateKey, Store, Version

_TIDY_SECONDS = 600
_SAVE = (
    "INSERT INTO state VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (tenant, session, policy)"
    " DO UPDATE SET size = excluded.size, updated = excluded.updated, data = excluded.data"
)


class Rows(msgspec.Struct):
    """One session's state: by policy, its JSON."""

    key: str
    saved: dict[str, str]
    changed: dict[str, str]
    # Of the storage, when they were read.
    deletions: int
    size: int


class Storage(Store):
    """The engine's store and log. It has a session's state from `read` until `forget`."""

    def __init__(self, tenant: str, database: Database, ledger: Ledger) -> None:
        super().__init__(None)
        self.keep_days = 30.0
        self.state_bytes = 0
        self._tenant = tenant
        self._shared = database
        self._ledger = ledger
        self._held: dict[tuple[str, str], Rows] = {}
        self._written = self._deletions = 0
        self._tidied = -_TIDY_SECONDS - 1.0

    def _digest(self, event: Event) -> bytes:
        return hashlib.sha256(jsonio.encode([self._tenant, event.agent, event.session])).digest()

    def lock_key(self, event: Event) -> int:
        return int.from_bytes(self._digest(event)[:8], signed=True)

    def held(self, event: Event) -> Rows | None:
        rows = self._held.get((event.agent, event.session))
        return rows if rows and rows.deletions == self._deletions else None

    async def read(self, event: Event, connection: Connection) -> Rows:
        key, deletions = self._digest(event)[:16].hex(), self._deletions
        statement = "SELECT policy, data FROM state WHERE tenant = $1 AND session = $2"
        saved = dict(map(tuple, await connection.run(statement, self._tenant, key)))
        rows = self._held[event.agent, event.session] = Rows(key, saved, {}, deletions, sum(map(len, saved.values())))
        return rows

    async def commit(self, rows: Rows, connection: Connection) -> None:
        changed = {policy: data for policy, data in rows.changed.items() if data != rows.saved.get(policy)}
        if changed:
            values = [
                (self._tenant, rows.key, policy, len(data), time.time(), data) for policy, data in changed.items()
            ]
            await connection.run_many(_SAVE, values)
            growth = sum(len(data) - len(rows.saved.get(policy, "")) for policy, data in changed.items())
            rows.size += growth
            self.state_bytes += growth
            self._written += abs(growth)
        rows.saved, rows.changed = rows.saved | changed, {}

    def forget(self, agent: str, session: str) -> None:
        self._held.pop((agent, session), None)

    def state(self, key: StateKey) -> str:
        rows = self._held[key[1:]]
        return rows.changed.get(key[0]) or rows.saved.get(key[0], "{}")

    def save_state(self, key: StateKey, data: str) -> None:
        self._held[key[1:]].changed[key[0]] = data

    async def drop_state(self, policy: str) -> None:
        await self._shared.run_slow("DELETE FROM state WHERE tenant = $1 AND policy = $2", self._tenant, policy)
        self.note_deletion()
        await self._measure_state()

    def note_deletion(self) -> None:
        """Each session's state is read again at its next event."""
        self._deletions += 1

    # What does not load is never stored, so there is no last good version to keep.

    def last_good(self, path: Path) -> Version | None:
        return None

    def save_last_good(self, path: Path, version: Version) -> None:
        pass

    def last_good_paths(self) -> list[Path]:
        return []

    def add(self, record: Record) -> None:
        self._written += self._ledger.add(self._tenant, record)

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
