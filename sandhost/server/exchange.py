"""What every route does: know the caller, read the body within bounds, and answer in JSON."""

import asyncio
import math
from collections.abc import Callable
from typing import Any

from aiohttp import web

from sandhost import jsonio
from sandhost.errors import BadInput, OverQuota, SandhostError, StoreError
from sandhost.jsonio import Json
from sandhost.logs import log
from sandhost.server.accounts import hashed
from sandhost.server.replica import Replica, Role
from sandhost.server.tenant import NO_DATABASE, DoesNotLoad, Tenant
from sandhost.text import byte_size

REPLICA = web.AppKey("replica", Replica)

SLOW_CLIENT_SECONDS = 10
_SLOWEST_BYTES_PER_SECOND = 1 << 20


class Refused(SandhostError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def bearer(request: web.Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


async def caller(request: web.Request, role: Role) -> Tenant:
    if tenant := await request.app[REPLICA].tenant((role, hashed(bearer(request)))):
        return tenant
    raise Refused(401, f"this needs a tenant's {role}, as `Authorization: Bearer TOKEN`")


def _too_large(limit: int) -> Refused:
    return Refused(413, f"the body is larger than the limit of {byte_size(limit)}")


async def read_body(request: web.Request, limit: int, take: Callable[[int], None]) -> bytes:
    if (length := request.content_length or 0) > limit:
        raise _too_large(limit)
    chunks, size = [], 0
    try:
        if length and request.content.is_eof():
            take(length)
            return request.content.read_nowait()
        async with asyncio.timeout(SLOW_CLIENT_SECONDS) as clock:
            async for chunk in request.content.iter_any():
                if (size := size + len(chunk)) > limit:
                    raise _too_large(limit)
                take(len(chunk))
                chunks.append(chunk)
                clock.reschedule((clock.when() or 0) + len(chunk) / _SLOWEST_BYTES_PER_SECOND)
    except TimeoutError:
        raise Refused(408, "the body came too slowly") from None
    except (ConnectionError, web.RequestPayloadError):
        raise BadInput("the body is incomplete") from None
    return b"".join(chunks)


def describe(error: SandhostError, replica: Replica, tenant: Tenant | None) -> Json:
    """The status and the message for the client, and for a quota the seconds to wait."""
    if isinstance(error, OverQuota):
        replica.commons.metrics.over_quota.labels(tenant.account.name if tenant else "", error.quota).inc()
        return {"status": 429, "error": str(error), "retry_after": max(1, math.ceil(error.retry_after))}
    if isinstance(error, StoreError):
        log.error("%s", error)  # it may name the database's address
        return {"status": 503, "error": NO_DATABASE, "retry_after": 1}
    status = error.status if isinstance(error, Refused) else 422 if isinstance(error, DoesNotLoad) else 400
    return {"status": status, "error": str(error)}


def reply(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=jsonio.encode(value), status=status, content_type="application/json")


def failure(described: Json) -> web.Response:
    response = reply(described, described["status"])
    if "retry_after" in described:
        response.headers["retry-after"] = str(described["retry_after"])
    if response.status == 401:
        response.headers["www-authenticate"] = "Bearer"
    if response.status in (401, 408, 413):
        response.force_close()
    return response
