"""Deletes records of the log, together with the segments of the index that have them."""

import asyncio
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from sandhost.storage.database import Database, Rows
from sandhost.storage.log.segment import listed
from sandhost.storage.records import HIDDEN_AGENT

_DELETED_AT_ONCE = 2000
# Ids that are further apart may have whole segments between them, which can stay.
_NEAR = 512
_SPOILT = "FROM log_segments WHERE tenant = $1 AND last_id >= $2 AND after_id < $3"


async def expire_decisions(database: Database, oldest: float, has_tenants: bool) -> None:
    # Ids follow time, so the oldest rows are found without an index. Those that were delivered late are listed.
    first = f"SELECT id FROM decisions ORDER BY id LIMIT {_DELETED_AT_ONCE}"
    await delete_decisions(database, f"time < $1 AND id IN ({first})", oldest, has_tenants=has_tenants)
    if has_tenants:
        await delete_decisions(database, "id IN (SELECT decision FROM deliveries WHERE time < $1)", oldest)
        for table in ("deliveries", "log_writers"):
            await database.scan(f"DELETE FROM {table} WHERE time < $1", oldest)


async def delete_decisions(database: Database, where: str, *values: Any, has_tenants: bool = True) -> None:
    """A little at a time, as SQLite lets nothing else be written meanwhile."""
    last = "(SELECT max(id) FROM decisions)"
    # SQLite would use the highest id again if its row were gone, so that row is only emptied.
    emptied = f"agent = '{HIDDEN_AGENT}', session = '', policy = NULL, record = '{{}}'" + ", tenant = ''" * has_tenants
    owner = "tenant" if has_tenants else "''"
    select = f"SELECT {owner}, id FROM decisions WHERE {where} AND id > ${len(values) + 1} ORDER BY id"
    after = 0
    while rows := await database.scan(f"{select} LIMIT {_DELETED_AT_ONCE}", *values, after):
        after, ids, runs = rows[-1][1], listed([number for _, number in rows]), list(_runs(rows))
        await database.change_log(
            [
                (f"UPDATE decisions SET {emptied} WHERE id = {last} AND id = $1", [[after]]),
                (f"DELETE FROM decisions WHERE id IN ({ids}) AND id < {last}", [()]),
                (f"DELETE FROM log_parts WHERE segment IN (SELECT id {_SPOILT})", runs),
                (f"DELETE {_SPOILT}", runs),
            ]
        )
        await asyncio.sleep(0.01)


def _runs(rows: Rows) -> Iterator[tuple[str, int, int]]:
    """An owner, and the first and last of some of its ids that are near one another."""
    for owner, own in groupby(sorted(map(tuple, rows)), lambda row: row[0]):
        first, *rest = (number for _, number in own)
        last = first
        for number in rest:
            if number > last + _NEAR:
                yield owner, first, last
                first = number
            last = number
        yield owner, first, last
