"""Masks again the records that an earlier sandhost stored, as its detector knew fewer secrets."""

import asyncio
import contextlib
import time

import msgspec

from sandhost.errors import StoreError
from sandhost.storage.database import Database
from sandhost.storage.records import Record, is_plain, masked
from sandhost.storage.sqlite import Sqlite
from sandhost.util import jsonio

_READ_AT_ONCE = 1000
# The longest that this keeps the event loop from a hook.
_TURN_SECONDS = 0.001


def _masked_again(text: str) -> str | None:
    """None if nothing changes."""
    with contextlib.suppress(msgspec.MsgspecError):
        record = msgspec.json.decode(text, type=Record)
        if not is_plain(record) and (safe := masked(record)) != record:
            return jsonio.encode(safe).decode()
    return None


async def remask(database: Database, has_tenants: bool) -> None:
    """Goes on from where it was stopped. A migration asks for it, with a row in the table `remasking`."""
    # A row that has been emptied meanwhile stays so.
    update = f"UPDATE decisions SET record = $1{', size = length($1)' * has_tenants} WHERE id = $2 AND record = $3"
    select = f"SELECT id, record FROM decisions WHERE id > $1 ORDER BY id LIMIT {_READ_AT_ONCE}"
    # Read each time, as the other processes of a server are at it too.
    while progress := await database.run("SELECT done FROM remasking"):
        rows, changes, turn = await database.scan(select, progress[0][0]), [], time.monotonic()
        for number, text in rows:
            if safe := _masked_again(text):
                changes.append((safe, number, text))
            if time.monotonic() > turn + _TURN_SECONDS:
                await asyncio.sleep(_TURN_SECONDS)
                turn = time.monotonic()
        if changes:
            await database.change_log([(update, changes)])
        if len(rows) == _READ_AT_ONCE:
            await database.run("UPDATE remasking SET done = $1 WHERE done < $1", rows[-1][0])
        elif await database.run("SELECT done FROM remasking"):
            await _erase_old_rows(database)
            await database.run("DELETE FROM remasking")


async def _erase_old_rows(database: Database) -> None:
    """A database keeps the bytes of changed and deleted rows until it writes the table anew."""
    if not isinstance(database, Sqlite):
        await database.scan("VACUUM (FULL, ANALYZE) decisions")
        return
    await database.scan("VACUUM")
    ((is_busy, _, _),) = await database.scan("PRAGMA wal_checkpoint(TRUNCATE)")
    if is_busy:
        raise StoreError("another program is reading the store, so its write-ahead log cannot be emptied")
