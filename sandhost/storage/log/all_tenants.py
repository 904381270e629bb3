"""Searches the logs of several tenants as one, for the operator."""

from collections.abc import Collection

import msgspec

from sandhost.storage.log.filter import Query
from sandhost.storage.log.rows import Row
from sandhost.storage.log.search import search
from sandhost.storage.log.steps import Steps
from sandhost.storage.tables import TenantTables

# Among this few ids, it is quicker to see which tenants have records than to search the log of each.
_FEW_IDS = 20_000


def search_tenants(
    tenants: Collection[str], query: Query, limit: int, newest_first: bool
) -> Steps[tuple[list[tuple[str, Row]], bool]]:
    """The rows, each with its tenant's id, and whether there are more."""
    if query.before - query.after <= _FEW_IDS:
        rows = yield "SELECT DISTINCT tenant FROM decisions WHERE id > $1 AND id < $2", (query.after, query.before)
        tenants = [tenant for (tenant,) in rows if tenant in tenants]
    query, has_more = msgspec.structs.replace(query), False
    found: list[tuple[str, Row]] = []
    for tenant in tenants:
        page = yield from search(TenantTables(tenant), query, limit, newest_first)
        found = sorted(
            [*found, *((tenant, row) for row in page.rows)], key=lambda each: each[1].id, reverse=newest_first
        )
        # The page can reach no further than this tenant's, so the others need be searched only that far.
        if page.has_more:
            del found[found.index((tenant, page.rows[-1])) + 1 :]
        if page.has_more or len(found) > limit:
            del found[limit:]
            has_more, end = True, found[-1][1].id
            query.after, query.before = (end, query.before) if newest_first else (query.after, end)
    return found, has_more
