"""What every route does: know the caller, and answer in JSON."""

import math
from typing import Any, NamedTuple

from sandhost.errors import NO_DATABASE, OverQuota, SandhostError, StoreError
from sandhost.server.peers import PeerLost
from sandhost.server.replica import Replica, Role
from sandhost.server.request import Refused, Request
from sandhost.server.tenant import DoesNotLoad, Tenant
from sandhost.util import jsonio
from sandhost.util.jsonio import Json
from sandhost.util.logs import log

JSON = b"content-type: application/json\r\n"

_STATUSES = {DoesNotLoad: 422, jsonio.TooManyValues: 413}


class Response(NamedTuple):
    status: int
    body: bytes
    # Whole lines.
    headers: bytes = JSON


def authorization(request: Request) -> bytes:
    return request.headers.get(b"authorization", b"")


async def caller(replica: Replica, request: Request, role: Role) -> Tenant:
    if tenant := await replica.authenticate(role, authorization(request)):
        return tenant
    raise Refused(401, f"this needs a tenant's {role}, as `Authorization: Bearer TOKEN`")


def describe(error: Exception, replica: Replica, tenant: Tenant | None) -> Json:
    """The status and the message for the client, and for a quota the seconds to wait."""
    name = tenant.account.name if tenant else ""
    label = name and f"[{name}] "
    if isinstance(error, OverQuota):
        replica.shared.metrics.over_quota.labels(name, error.quota).inc()
        return {"status": 429, "error": str(error), "retry_after": max(1, math.ceil(error.retry_after))}
    if isinstance(error, StoreError):
        log.error("%s%s", label, error)  # it may name the database's address
        return {"status": 503, "error": NO_DATABASE, "retry_after": 1}
    if isinstance(error, PeerLost):
        return {"status": 503, "error": str(error), "retry_after": 1}
    if not isinstance(error, SandhostError):
        log.error("%sa request failed", label, exc_info=error)
        return {"status": 500, "error": "the server failed; its log says why"}
    status = error.status if isinstance(error, Refused) else _STATUSES.get(type(error), 400)
    return {"status": status, "error": str(error)}


def reply(value: Any, status: int = 200) -> Response:
    return Response(status, jsonio.encode(value))


def failure(error: Exception, replica: Replica, tenant: Tenant | None = None) -> Response:
    described, headers = describe(error, replica, tenant), JSON
    if "retry_after" in described:
        headers += b"retry-after: %d\r\n" % described["retry_after"]
    if described["status"] == 401:
        headers += b"www-authenticate: Bearer\r\n"
    return Response(described["status"], jsonio.encode(described), headers)
