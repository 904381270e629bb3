"""The routes with which a tenant's readers and admins read its log."""

import contextlib
from collections.abc import AsyncIterator
from urllib.parse import parse_qs

import msgspec

from sandhost.server import cluster
from sandhost.server.exchange import Response, Route, reply
from sandhost.server.replica import Replica
from sandhost.server.request import Refused, Request
from sandhost.server.tenant import Caller, Tenant
from sandhost.storage import reports
from sandhost.storage.log.figures import Figures
from sandhost.storage.records import Record
from sandhost.storage.storage import Storage


class Decisions(msgspec.Struct):
    decisions: list[Record]
    # The `before` of the next page, or its `after` if this one was asked for so.
    next: int | None


@contextlib.asynccontextmanager
async def _log_of(replica: Replica, tenant: Tenant) -> AsyncIterator[Storage]:
    with tenant.reader_admission.request():
        # One at a time, so that a tenant cannot fill the queue for the connection that all share.
        async with tenant.reading:
            await cluster.flush_log(replica)
            yield tenant.storage


async def decisions(replica: Replica, request: Request, caller: Caller) -> Response:
    # Unlike other routes, it takes a name several times.
    parameters = parse_qs(request.url.partition(b"?")[2].decode(errors="replace"), keep_blank_values=True)
    async with _log_of(replica, caller.tenant) as storage:
        return reply(await reports.decisions(storage, parameters))


async def decision(replica: Replica, request: Request, caller: Caller) -> Response:
    async with _log_of(replica, caller.tenant) as storage:
        found = await reports.decision(storage, request.parameters["id"])
    if found is None:
        raise Refused(404, "the log has no such decision; it may have expired")
    return reply(found)


async def stats(replica: Replica, request: Request, caller: Caller) -> Response:
    async with _log_of(replica, caller.tenant) as storage:
        await caller.tenant.catch_up()
        versions = {policy.name: policy.digest for policy in caller.tenant.policies}
        return reply(await reports.stats(storage, request.query, versions))


ROUTES = (
    Route("GET", "/v1/decisions", "reader", decisions, "Search the log", None, Decisions, reports.Search),
    Route("GET", "/v1/decisions/{id}", "reader", decision, "One record of the log", None, Record),
    Route("GET", "/v1/stats", "reader", stats, "Verdicts, and each policy's health", None, Figures, reports.Span),
)
