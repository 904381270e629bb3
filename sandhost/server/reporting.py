"""The routes with which a tenant's admin reads its log."""

import bisect
import time
from collections import Counter, defaultdict
from itertools import accumulate
from typing import Annotated, Any, TypeVar

import msgspec
from aiohttp import web

from sandhost.errors import BadInput
from sandhost.server.exchange import REPLICA, reply
from sandhost.server.ledger import column_text
from sandhost.server.tenant import Tenant
from sandhost.store.decisions import COLUMNS, Record

_BUCKETS = 48
_SAMPLE = 2000
_MOST_BYTES = 4 << 20

_Query = TypeVar("_Query")


class Page(msgspec.Struct, forbid_unknown_fields=True):
    agent: str | None = None
    session: str | None = None
    hook: str | None = None
    verdict: str | None = None
    policy: str | None = None
    since: float = 0
    before: Annotated[int, msgspec.Meta(ge=0, le=1 << 62)] = 1 << 62
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100


class Span(msgspec.Struct, forbid_unknown_fields=True):
    hours: Annotated[float, msgspec.Meta(ge=0.01, le=24 * 366)] = 24


def _query(request: web.Request, kind: type[_Query]) -> _Query:
    try:
        return msgspec.convert(dict(request.query), kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"the query: {error}") from None


async def _scan(request: web.Request, tenant: Tenant, columns: str, rest: str, *values: Any) -> list[Any]:
    """The only way that these routes read the log, so each reads only its tenant's."""
    commons = request.app[REPLICA].commons
    with tenant.admin_admission.request():
        # One at a time, so that a tenant cannot fill the queue for the connection that all share.
        async with tenant.reading:
            await commons.ledger.flush()
            statement = f"SELECT {columns} FROM decisions WHERE tenant = $1 AND {rest}"
            return await commons.database.run_slow(statement, tenant.account.id, *values)


async def _newest(
    request: web.Request, tenant: Tenant, limit: int, where: str, *values: Any
) -> tuple[list[str], int | None]:
    """Records, bounded in number and in size, and the last one's id if there are more."""
    sizes = await _scan(request, tenant, "id, size", f"{where} ORDER BY id DESC LIMIT {limit + 1}", *values)
    if not sizes:
        return [], None
    count = max(1, bisect.bisect(list(accumulate(size for _, size in sizes[:limit])), _MOST_BYTES))
    first, last = sizes[0][0], sizes[count - 1][0]
    rows = await _scan(
        request, tenant, "record", f"{where} AND id BETWEEN {last} AND {first} ORDER BY id DESC", *values
    )
    return [record for (record,) in rows], last if len(sizes) > count else None


async def decisions(request: web.Request, tenant: Tenant) -> web.Response:
    page = _query(request, Page)
    chosen = {name: column_text(value) for name in COLUMNS if (value := getattr(page, name))}
    where = "id < $2 AND time >= $3" + "".join(f" AND {name} = ${number}" for number, name in enumerate(chosen, 4))
    records, last = await _newest(request, tenant, page.limit, where, page.before, page.since, *chosen.values())
    return reply({"decisions": list(map(msgspec.Raw, records)), "next": last})


async def stats(request: web.Request, tenant: Tenant) -> web.Response:
    seconds = _query(request, Span).hours * 3600 / _BUCKETS
    start = (time.time() // seconds + 1 - _BUCKETS) * seconds
    # PostgreSQL rounds a cast and SQLite cuts it, so this counts in whole milliseconds.
    bucket = f"CAST((time - $2) * 1000 AS BIGINT) / {round(seconds * 1000)}"
    counts: list[dict[str, int]] = [{} for _ in range(_BUCKETS)]
    for number, verdict, count in await _scan(
        request, tenant, f"{bucket}, verdict, count(*)", "time >= $2 GROUP BY 1, 2", start
    ):
        if number < _BUCKETS:
            counts[number][verdict] = count
    times: dict[str, list[float]] = defaultdict(list)
    faults: Counter[str] = Counter()
    records, _ = await _newest(request, tenant, _SAMPLE, "time >= $2", start)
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
