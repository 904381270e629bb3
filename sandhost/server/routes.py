"""Each route once: who may call it, what answers, and what the OpenAPI description says of it."""

import hashlib
import hmac
import os
import re
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

import msgspec
from httptools import HttpParserInvalidURLError, parse_url

from sandhost import __version__
from sandhost.adapters.lines import EventLine
from sandhost.config.schema import PolicySettings
from sandhost.errors import NO_DATABASE, BadInput
from sandhost.model.decisions import Decision
from sandhost.server import cluster, deciding, managing, reporting, stream
from sandhost.server.accounts import hashed
from sandhost.server.exchange import JSON, Response, authorization, caller, failure, reply
from sandhost.server.replica import Replica, Role, bearer
from sandhost.server.request import Refused, Request
from sandhost.server.tenant import Tenant
from sandhost.storage.records import Record
from sandhost.util.jsonio import Json

_PAGE = Path(__file__).with_name("page")
_PAGE_FILES = {
    "/": ("index.html", b"text/html"),
    "/page.js": ("page.js", b"text/javascript"),
    "/page.css": ("page.css", b"text/css"),
}
_PAGE_HEADERS = (
    b"content-security-policy: default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self';"
    b" frame-ancestors 'none'; form-action 'none'; base-uri 'none'\r\n"
    b"x-content-type-options: nosniff\r\n"
    b"cache-control: no-cache\r\n"
)


class Decisions(msgspec.Struct):
    decisions: list[Record]
    # The `before` of the next page.
    next: int | None


class Problem(msgspec.Struct):
    status: int
    error: str
    retry_after: int | None = None


class Route(NamedTuple):
    method: str
    path: str
    role: Role
    # One that returns nothing answers by itself.
    handle: Callable[[Replica, Request, Tenant], Awaitable[Response | None]]
    summary: str
    body: Any = None
    answer: Any = dict
    query: Any = None


_FILE = r"/v1/policies/{file:.+}"
ROUTES = (
    Route("POST", "/v1/events", "token", deciding.event, "Judge one event", EventLine, Decision),
    Route("GET", "/v1/stream", "token", stream.stream, "A WebSocket: events in, decisions out, matched by id"),
    Route("POST", "/v1/hooks/{agent}", "token", deciding.hook, "An agent's own payload and answer", dict),
    Route("GET", "/v1/policies", "admin_token", managing.policies, "List policies"),
    Route(
        "PUT",
        "/v1/policies/{name}/settings",
        "admin_token",
        managing.put_settings,
        "Replace its settings",
        PolicySettings,
    ),
    Route("PUT", _FILE, "admin_token", managing.put, "Upload NAME.lua, NAME.star or a module under lib/", str),
    Route("DELETE", _FILE, "admin_token", managing.delete, "Delete a file, with its settings and state"),
    Route("GET", "/v1/decisions", "admin_token", reporting.decisions, "The log", None, Decisions, reporting.Page),
    Route("GET", "/v1/stats", "admin_token", reporting.stats, "Verdicts, faults and latency", query=reporting.Span),
)


async def _guarded(route: Route, replica: Replica, request: Request) -> Response | None:
    tenant = await caller(replica, request, route.role)
    try:
        if route.role == "admin_token" and not tenant.is_current:
            raise Refused(503, NO_DATABASE)  # the token may have been revoked
        return await route.handle(replica, request, tenant)
    except Exception as error:
        return failure(error, replica, tenant)


async def _health(replica: Replica, request: Request) -> Response:
    ready = replica.is_up and not replica.draining.is_set()
    return reply({"ready": ready}, 200 if ready else 503)


async def _metrics(replica: Replica, request: Request) -> Response:
    token = os.environ.get("SANDHOST_METRICS_TOKEN")
    if not token or not hmac.compare_digest(hashed(token), hashed(bearer(authorization(request)))):
        raise Refused(401, "this needs the server's SANDHOST_METRICS_TOKEN")
    text = await cluster.metrics(replica)
    return Response(200, text, b"content-type: text/plain; version=0.0.4\r\n")


async def _page(file: str, kind: bytes, replica: Replica, request: Request) -> Response:
    body = (_PAGE / file).read_bytes()
    tag = f'"{hashlib.sha256(body).hexdigest()[:16]}"'.encode()
    status = 304 if tag in request.headers.get(b"if-none-match", b"") else 200
    return Response(status, body, b"content-type: %b\r\netag: %b\r\n%b" % (kind, tag, _PAGE_HEADERS))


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
            "security": [{route.role: []}],
            "parameters": parameters + [{"name": name, "in": "query", "schema": each} for name, each in query.items()],
            **({"requestBody": {"required": True, **content(route.body)}} if route.body else {}),
            "responses": {
                "200": {"description": "OK", **content(route.answer)},
                "default": {"description": "Refused", **content(Problem)},
            },
        }
    tokens = {name: {"type": "http", "scheme": "bearer"} for name in ("token", "admin_token", "operator")}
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
_PUBLIC |= {path: partial(_page, *file) for path, file in _PAGE_FILES.items()}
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
        and (tenant := replica.recognize(request.headers.get(b"authorization", b"")))
    ):
        deciding.post_event(replica, request, tenant)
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
