"""Masks again the records that an earlier sandhost stored, as its detector knew fewer secrets."""

import asyncio
import time

from sandhost.errors import StoreError
from sandhost.storage.database import Database
from sandhost.storage.log.rows import ALL_MASKED, masked_again
from sandhost.util.logs import log

_READ_AT_ONCE = 1000
# A log with more ids than this takes seconds to write anew, so that waits for a quiet minute. What counts as quiet
# starts at no records and doubles every so many minutes, so the busiest server gets there within a night.
_FEW_IDS, _DOUBLING_MINUTES = 50_000, 30
# The longest that this keeps the event loop from a hook.
_TURN_SECONDS = 0.001


async def remask(database: Database, has_tenants: bool) -> None:
    """Goes on from where it was stopped. A migration asks for it, with a row in the table `remasking`."""
    # A row that has been emptied meanwhile stays so.
    update = f"UPDATE decisions SET record = $1{', size = length($1)' * has_tenants} WHERE id = $2 AND record = $3"
    select = f"SELECT id, record FROM decisions WHERE id > $1 ORDER BY id LIMIT {_READ_AT_ONCE}"
    # Read each time, as the other processes of a server are at it too.
    while progress := await database.run(f"SELECT done FROM remasking WHERE done < {ALL_MASKED}"):
        rows, changes, turn = await database.scan(select, progress[0][0]), [], time.monotonic()
        for number, text in rows:
            if safe := masked_again(text):
                changes.append((safe, number, text))
            if time.monotonic() > turn + _TURN_SECONDS:
                await asyncio.sleep(_TURN_SECONDS)
                turn = time.monotonic()
        if changes:
            await database.change_log([(update, changes)])
        done = rows[-1][0] if len(rows) == _READ_AT_ONCE else ALL_MASKED
        await database.run("UPDATE remasking SET done = $1 WHERE done < $1", done)


async def erase_old_bytes(database: Database) -> None:
    """A database keeps the bytes of changed and deleted rows until it writes the table anew, which holds up writers."""
    ends = "SELECT (SELECT min(id) FROM decisions), (SELECT max(id) FROM decisions)"
    seen, minutes = None, 0
    try:
        while await database.scan(f"SELECT 1 FROM remasking WHERE done = {ALL_MASKED}"):
            ((first, last),) = await database.scan(ends)
            is_quiet = last and seen and last - seen < 2 ** (minutes // _DOUBLING_MINUTES)
            if last is None or is_quiet or last - first <= _FEW_IDS:
                await database.rewrite_log()
                await database.run("DELETE FROM remasking")
            else:
                seen, minutes = last, minutes + 1
                await asyncio.sleep(60)
    except StoreError as error:
        log.warning("what an earlier sandhost logged is masked, but its old bytes are yet to be erased: %s", error)
