"""Each route once: who may call it, what answers, and what the OpenAPI description says of it."""

import hmac
import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from sandhost import __version__
from sandhost.adapters.lines import EventLine
from sandhost.config.schema import PolicySettings
from sandhost.decisions import Decision
from sandhost.errors import SandhostError
from sandhost.jsonio import Json
from sandhost.server import deciding, managing, reporting, stream
from sandhost.server.accounts import hashed
from sandhost.server.exchange import REPLICA, Refused, bearer, caller, describe, failure, reply
from sandhost.server.replica import Replica, Role
from sandhost.server.tenant import NO_DATABASE, Tenant
from sandhost.store.decisions import Record

_PAGE = Path(__file__).with_name("page")
_PAGE_FILES = {"/": "index.html", "/page.js": "page.js", "/page.css": "page.css"}
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self';"
    " frame-ancestors 'none'; form-action 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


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
    handle: Callable[[web.Request, Tenant], Awaitable[web.StreamResponse]]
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


def _guarded(route: Route) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
    async def handle(request: web.Request) -> web.StreamResponse:
        tenant = None
        try:
            tenant = await caller(request, route.role)
            if route.role == "admin_token" and not tenant.is_current:
                raise Refused(503, NO_DATABASE)  # the token may have been revoked
            return await route.handle(request, tenant)
        except SandhostError as error:
            return failure(describe(error, request.app[REPLICA], tenant))

    return handle


async def _health(request: web.Request) -> web.Response:
    replica = request.app[REPLICA]
    ready = replica.is_up and not replica.draining.is_set()
    return reply({"ready": ready}, 200 if ready else 503)


async def _metrics(request: web.Request) -> web.Response:
    replica, token = request.app[REPLICA], os.environ.get("SANDHOST_METRICS_TOKEN")
    if not token or not hmac.compare_digest(hashed(token), hashed(bearer(request))):
        return failure(describe(Refused(401, "this needs the server's SANDHOST_METRICS_TOKEN"), replica, None))
    return web.Response(body=replica.commons.metrics.text(), headers={"content-type": "text/plain; version=0.0.4"})


async def _page(request: web.Request) -> web.FileResponse:
    return web.FileResponse(_PAGE / _PAGE_FILES[request.path], headers=_PAGE_HEADERS)


async def _openapi(request: web.Request) -> web.Response:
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


def application(replica: Replica) -> web.Application:
    app = web.Application()
    app[REPLICA] = replica
    app.add_routes(web.route(route.method, route.path, _guarded(route)) for route in ROUTES)
    app.add_routes([web.get("/healthz", _health), web.get("/metrics", _metrics), web.get("/openapi.json", _openapi)])
    app.add_routes(web.get(path, _page) for path in _PAGE_FILES)
    return app
