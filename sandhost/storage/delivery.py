"""Logs the decisions that a client made while it could not reach the server, each once however often it is sent."""

import hashlib
import time
from collections.abc import Mapping

import msgspec

from sandhost.storage.database import Write
from sandhost.storage.records import Record, column_text
from sandhost.storage.storage import Storage

# The key follows the nine values of a row.
_IS_NEW = "NOT EXISTS (SELECT 1 FROM deliveries WHERE key = $10)"
_NOTE = (
    "INSERT INTO deliveries SELECT $1, $2, (SELECT id FROM decisions WHERE tenant = $3 AND time = $2 ORDER BY id DESC"
    " LIMIT 1) WHERE NOT EXISTS (SELECT 1 FROM deliveries WHERE key = $1)"
)


async def deliver(storage: Storage, records: Mapping[str, Record]) -> None:
    """`records` are by a key that the client gives again if it sends one again. Those past `keep_days` are left out."""
    tables, now = storage.tables, time.time()
    oldest = now - storage.backend.state.keep_days * 86400
    marks = ", ".join(f"${number}" for number in range(1, len(tables.log_columns) + 1))
    insert = f"INSERT INTO decisions ({', '.join(tables.log_columns)}) SELECT {marks} WHERE {_IS_NEW}"
    writes: list[Write] = []
    for name, given in records.items():
        if given.time >= oldest:
            key = hashlib.sha256(f"{tables.owner}/{name}".encode(errors="replace")).hexdigest()[:32]
            names = {field: column_text(getattr(given, field)) for field in ("agent", "session", "hook")}
            record = msgspec.structs.replace(given, id=None, time=min(given.time, now), **names)
            writes += [(insert, [(*tables.log_row(record), key)]), (_NOTE, [(key, record.time, tables.owner)])]
    if writes:
        await storage.backend.database.change_log(writes)
