"""The routes with which a tenant's admin reads its log."""

import bisect
import time
from collections import Counter, defaultdict
from itertools import accumulate
from typing import Annotated, Any

import msgspec

from sandhost.server import cluster
from sandhost.server.exchange import Response, Route, query_of, reply
from sandhost.server.replica import Replica
from sandhost.server.request import Request
from sandhost.server.tenant import Caller, Tenant
from sandhost.storage.query import Query, with_id
from sandhost.storage.records import COLUMNS, Record

_BUCKETS = 48
_SAMPLE = 2000
_MOST_BYTES = 4 << 20


class Page(msgspec.Struct, forbid_unknown_fields=True):
    agent: str | None = None
    session: str | None = None
    hook: str | None = None
    verdict: str | None = None
    policy: str | None = None
    since: float = 0
    before: Annotated[int, msgspec.Meta(ge=0, le=1 << 62)] = 1 << 62
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100


class Decisions(msgspec.Struct):
    decisions: list[Record]
    # The `before` of the next page.
    next: int | None


class Span(msgspec.Struct, forbid_unknown_fields=True):
    hours: Annotated[float, msgspec.Meta(ge=0.01, le=24 * 366)] = 24


async def _scan(replica: Replica, tenant: Tenant, statement: str, values: list[Any]) -> list[Any]:
    with tenant.admin_admission.request():
        # One at a time, so that a tenant cannot fill the queue for the connection that all share.
        async with tenant.reading:
            await cluster.flush_log(replica)
            return await tenant.storage.backend.database.scan(statement, *values)


async def _newest(replica: Replica, tenant: Tenant, query: Query, limit: int) -> tuple[list[str], int | None]:
    """Records, bounded in number and in size, and the last one's id if there are more."""
    tables, query = tenant.storage.tables, msgspec.structs.replace(query, limit=limit + 1, newest_first=True)
    sizes = await _scan(replica, tenant, *query.select(tables, "id, size"))
    if not sizes:
        return [], None
    count = max(1, bisect.bisect(list(accumulate(size for _, size in sizes[:limit])), _MOST_BYTES))
    last = sizes[count - 1][0]
    query.before, query.after = sizes[0][0] + 1, last - 1
    rows = await _scan(replica, tenant, *query.select(tables, "id, record"))
    return [with_id(*row) for row in rows], last if len(sizes) > count else None


async def decisions(replica: Replica, request: Request, caller: Caller) -> Response:
    page, tenant = query_of(request, Page), caller.tenant
    chosen: dict[str, Any] = {name: [value] for name in COLUMNS if (value := getattr(page, name))}
    records, last = await _newest(replica, tenant, Query(since=page.since, before=page.before, **chosen), page.limit)
    return reply({"decisions": list(map(msgspec.Raw, records)), "next": last})


async def stats(replica: Replica, request: Request, caller: Caller) -> Response:
    tenant = caller.tenant
    seconds = query_of(request, Span).hours * 3600 / _BUCKETS
    start = (time.time() // seconds + 1 - _BUCKETS) * seconds
    # PostgreSQL rounds a cast and SQLite cuts it, so this counts in whole milliseconds.
    bucket = f"CAST((time - $1) * 1000 AS BIGINT) / {round(seconds * 1000)}"
    counts: list[dict[str, int]] = [{} for _ in range(_BUCKETS)]
    where, values = Query(since=start).where(tenant.storage.tables)
    statement = f"SELECT {bucket}, verdict, count(*) FROM decisions WHERE {where} GROUP BY 1, 2"
    for number, verdict, count in await _scan(replica, tenant, statement, values):
        if number < _BUCKETS:
            counts[number][verdict] = count
    times: dict[str, list[float]] = defaultdict(list)
    faults: Counter[str] = Counter()
    records, _ = await _newest(replica, tenant, Query(since=start), _SAMPLE)
    for text in records:
        record = msgspec.json.decode(text, type=Record)
        faults.update(fault.policy for fault in record.faults)
        for policy, milliseconds in record.policy_ms.items():
            times[policy].append(milliseconds)
    policies = {name: {"faults": faults[name], **_latency(sorted(times[name]))} for name in times.keys() | faults}
    return reply({"start": start, "seconds": seconds, "verdicts": counts, "policies": policies})


def _latency(times: list[float]) -> dict[str, float]:
    marks = {"p50_ms": times[len(times) // 2], "p99_ms": times[len(times) * 99 // 100]} if times else {}
    return {"calls": len(times), **marks}


ROUTES = (
    Route("GET", "/v1/decisions", "reader", decisions, "The log", None, Decisions, Page),
    Route("GET", "/v1/stats", "reader", stats, "Verdicts, faults and latency", query=Span),
)
