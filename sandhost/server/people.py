"""The routes for named tokens."""

import msgspec

from sandhost.server import cluster
from sandhost.server.exchange import Response, Route, body_as, reply
from sandhost.server.replica import Replica
from sandhost.server.request import Request
from sandhost.server.tenant import Caller
from sandhost.server.tokens import Role, Token

_BODY_BYTES = 4096


class NewToken(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    role: Role = "agent"


class TokenList(msgspec.Struct):
    tokens: list[Token]


async def me(replica: Replica, request: Request, caller: Caller) -> Response:
    return reply({"tenant": caller.tenant.account.name, "user": caller.user, "role": caller.role})


async def tokens(replica: Replica, request: Request, caller: Caller) -> Response:
    with caller.tenant.admin_admission.request():
        return reply(TokenList(await replica.shared.tokens.of(caller.tenant.account.id)))


async def add(replica: Replica, request: Request, caller: Caller) -> Response:
    with caller.tenant.admin_admission.request() as take:
        asked = body_as(await request.read(_BODY_BYTES, take), NewToken)
        token = await replica.shared.tokens.add(caller.tenant.account.id, asked.name, asked.role, caller.user)
    return reply({"name": asked.name, "role": asked.role, "token": token})


async def revoke(replica: Replica, request: Request, caller: Caller) -> Response:
    with caller.tenant.admin_admission.request():
        await replica.shared.tokens.revoke(caller.tenant.account.id, name := request.parameters["name"])
        await cluster.catch_up(replica, caller.tenant)
    return reply({"name": name})


ROUTES = (
    Route("GET", "/v1/me", None, me, "The tenant, name and role of this token"),
    Route("GET", "/v1/tokens", "admin", tokens, "List the tokens", answer=TokenList),
    Route("POST", "/v1/tokens", "admin", add, "Make a token, which is shown this once", NewToken),
    Route("DELETE", "/v1/tokens/{name}", "admin", revoke, "Revoke a token"),
)
