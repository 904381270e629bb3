"""Finds the route of a request, and describes them all."""

import hmac
import os
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec
from httptools import HttpParserInvalidURLError, parse_url

from sandhost import __version__, page
from sandhost.errors import NO_DATABASE, BadInput
from sandhost.server import (
    cluster,
    deciding,
    deliveries,
    laptops,
    managing,
    people,
    profiles,
    releasing,
    reporting,
    stream,
)
from sandhost.server.exchange import JSON, Response, Route, authorization, caller_of, describe, failure, reply
from sandhost.server.replica import Replica, bearer
from sandhost.server.request import Refused, Request
from sandhost.server.tokens import hashed
from sandhost.util.jsonio import Json

_ROLES = {"agent": ["agent"], "reader": ["reader", "admin"], "admin": ["admin"], None: ["agent", "reader", "admin"]}


class Problem(msgspec.Struct):
    status: int
    error: str
    retry_after: int | None = None


# While the database is down these answer with a verdict, and all others with an error.
_JUDGING = (*deciding.ROUTES, *laptops.ROUTES, *stream.ROUTES)
ROUTES = (
    *_JUDGING,
    *profiles.ROUTES,
    *deliveries.ROUTES,
    *managing.ROUTES,
    *releasing.ROUTES,
    *people.ROUTES,
    *reporting.ROUTES,
)


async def _guarded(route: Route, replica: Replica, request: Request) -> Response | None:
    try:
        caller = await caller_of(replica, request, route.role)
    except Refused as error:
        if route.turn_away:
            return await route.turn_away(request, describe(error, replica, None))
        raise
    try:
        if not caller.tenant.is_current and route not in _JUDGING:
            raise Refused(503, NO_DATABASE)  # the token may have been revoked
        return await route.handle(replica, request, caller)
    except Exception as error:
        return failure(error, replica, caller.tenant)


async def _health(replica: Replica, request: Request) -> Response:
    ready = replica.is_up and not replica.draining.is_set()
    return reply({"ready": ready}, 200 if ready else 503)


async def _metrics(replica: Replica, request: Request) -> Response:
    token = os.environ.get("SANDHOST_METRICS_TOKEN")
    if not token or not hmac.compare_digest(hashed(token), hashed(bearer(authorization(request)))):
        raise Refused(401, "this needs the server's SANDHOST_METRICS_TOKEN")
    text = await cluster.metrics(replica)
    return Response(200, text, b"content-type: text/plain; version=0.0.4\r\n")


async def _page(path: str, replica: Replica, request: Request) -> Response:
    status, body, headers = page.serve_file(path, request.headers.get(b"if-none-match", b"").decode("latin-1"))
    return Response(status, body, "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode())


async def _openapi(replica: Replica, request: Request) -> Response:
    kinds = list({Problem, *(kind for route in ROUTES for kind in (route.body, route.answer, route.query) if kind)})
    references, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(kinds, references, strict=True))
    del components["Decision"]["properties"]["explained"]

    def content(kind: Any) -> Json:
        return {"content": {"text/plain" if kind is str else "application/json": {"schema": schemas[kind]}}}

    paths: dict[str, Json] = {
        "/healthz": {"get": {"summary": "Readiness", "responses": {"200": {"description": "Ready"}}}},
        "/metrics": {
            "get": {
                "summary": "Prometheus",
                "security": [{"operator": []}],
                "responses": {"200": {"description": "OK"}},
            }
        },
    }
    for route in ROUTES:
        path = route.path.replace(":.+", "")
        parameters = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"\{(\w+)\}", path)
        ]
        query = components[route.query.__name__]["properties"] if route.query else {}
        paths.setdefault(path, {})[route.method.lower()] = {
            "summary": route.summary,
            "security": [{role: []} for role in _ROLES[route.role]],
            "parameters": parameters + [{"name": name, "in": "query", "schema": each} for name, each in query.items()],
            **({"requestBody": {"required": True, **content(route.body)}} if route.body else {}),
            "responses": {
                "200": {"description": "OK", **content(route.answer)},
                "default": {"description": "Refused", **content(Problem)},
            },
        }
    tokens = {name: {"type": "http", "scheme": "bearer"} for name in (*_ROLES[None], "operator")}
    return reply(
        {
            "openapi": "3.1.0",
            "info": {"title": "sandhost", "version": __version__},
            "paths": paths,
            "components": {"schemas": components, "securitySchemes": tokens},
        }
    )


def _pattern(path: str) -> re.Pattern[str]:
    """`{name}` is one segment, unless it has a pattern of its own after a colon."""
    return re.compile(re.sub(r"\{(\w+):?(.*?)\}", lambda found: f"(?P<{found[1]}>{found[2] or '[^/]+'})", path))


_Handler = Callable[[Replica, Request], Awaitable[Response | None]]
_PUBLIC: dict[str, _Handler] = {"/healthz": _health, "/metrics": _metrics, "/openapi.json": _openapi}
_PUBLIC |= {path: partial(_page, path) for path in page.FILES}
_TABLE: list[tuple[str, re.Pattern[str], _Handler]] = [
    *((route.method, _pattern(route.path), partial(_guarded, route)) for route in ROUTES),
    *(("GET", re.compile(re.escape(path)), handler) for path, handler in _PUBLIC.items()),
]


def handle(replica: Replica, request: Request) -> None:
    """Where each request starts, once its head has arrived."""
    if request.problem:
        request.connection.respond(request, *failure(request.problem, replica))
    elif (
        request.url == b"/v1/events"
        and request.method == b"POST"
        and (caller := replica.recognize(request.headers.get(b"authorization", b"")))
    ):
        deciding.post_event(replica, request, caller)
    else:
        request.connection.clients.run(_answer(replica, request))


async def _answer(replica: Replica, request: Request) -> None:
    try:
        response = await _route(replica, request)
    except Exception as error:
        response = failure(error, replica)
    if response:
        request.connection.respond(request, *response)


async def _route(replica: Replica, request: Request) -> Response | None:
    try:
        url = parse_url(request.url)
    except HttpParserInvalidURLError:
        raise BadInput("the URL is malformed") from None
    path, asked, allowed = unquote(url.path or b"/"), request.method.decode(), set()
    for method, pattern, handler in _TABLE:
        if found := pattern.fullmatch(path):
            allowed |= {method, "HEAD"} if method == "GET" else {method}
            if asked in allowed:
                request.parameters = found.groupdict()
                # Of a name that is given twice, the first counts.
                pairs = parse_qsl((url.query or b"").decode(errors="replace"), keep_blank_values=True)
                request.query = dict(reversed(pairs))
                return await handler(replica, request)
    if not allowed:
        raise Refused(404, "there is no such route; /openapi.json lists them")
    methods = ",".join(sorted(allowed))
    refusal = failure(Refused(405, f"this route takes only {methods}"), replica)
    return refusal._replace(headers=JSON + f"allow: {methods}\r\n".encode())
