"""What every route does: know the caller, read the body, and answer in JSON."""

import math
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

import msgspec

from sandhost.errors import NO_DATABASE, OverQuota, SandhostError, StoreError
from sandhost.server.peers import PeerLost
from sandhost.server.replica import Replica
from sandhost.server.request import Refused, Request
from sandhost.server.tenant import Caller, Tenant
from sandhost.server.tokens import Role
from sandhost.util import jsonio
from sandhost.util.jsonio import Json
from sandhost.util.logs import log

JSON = b"content-type: application/json\r\n"

_Body = TypeVar("_Body", bound=msgspec.Struct)
_TOKENS = {"agent": "an agent's token", "reader": "a reader's or an admin's token", "admin": "an admin's token"}


class Response(NamedTuple):
    status: int
    body: bytes
    # Whole lines.
    headers: bytes = JSON


class Route(NamedTuple):
    """Who may call it, what answers, and what the OpenAPI description says of it."""

    method: str
    path: str
    # An admin may do what a reader may. With None, any of a tenant's tokens will do.
    role: Role | None
    # One that returns nothing answers by itself.
    handle: Callable[[Replica, Request, Caller], Awaitable[Response | None]]
    summary: str
    body: Any = None
    answer: Any = dict
    query: Any = None
    # Answers a caller without the right token, in place of the error.
    turn_away: Callable[[Request, Json], Awaitable[Response]] | None = None


def authorization(request: Request) -> bytes:
    return request.headers.get(b"authorization", b"")


async def caller_of(replica: Replica, request: Request, role: Role | None) -> Caller:
    caller, needed = await replica.authenticate(authorization(request)), _TOKENS.get(role or "", "a tenant's token")
    if caller is None and not replica.is_up:
        raise Refused(503, NO_DATABASE)  # the token may be a new one
    if caller is None:
        raise Refused(
            401, f"the token is missing, wrong or revoked; this needs {needed}, as `Authorization: Bearer TOKEN`"
        )
    if role in (None, caller.role) or (role, caller.role) == ("reader", "admin"):
        return caller
    raise Refused(403 if caller.role == "reader" else 401, f"this needs {needed}, and this one's role is {caller.role}")


def body_as(data: bytes, kind: type[_Body]) -> _Body:
    jsonio.check_value_count(data)
    return jsonio.convert(jsonio.decode(data) if data.strip() else {}, kind)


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
    status = error.status if isinstance(error, Refused) else 413 if isinstance(error, jsonio.TooManyValues) else 400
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
