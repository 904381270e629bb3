"""What the page asks for, answered from this machine. Nothing here changes anything."""

import hmac
import re
from typing import Any
from urllib.parse import parse_qs

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from sandhost import page
from sandhost.errors import BadInput, SandhostError
from sandhost.home import Home
from sandhost.stops import explaining, finding
from sandhost.stops.allowing import why_not
from sandhost.storage import reports
from sandhost.storage.records import Record
from sandhost.storage.storage import Storage
from sandhost.ui.policies import LocalPolicies
from sandhost.util import jsonio
from sandhost.util.jsonio import Json
from sandhost.util.text import quoted

# With any port, so that it works through `ssh -L`.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


def _reply(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=jsonio.encode(value), status=status, content_type="application/json", headers=_HEADERS)


def _refusal(status: int, error: str) -> web.Response:
    return _reply({"status": status, "error": error}, status)


async def _file(request: web.Request) -> web.Response:
    status, body, headers = page.serve_file(request.path, request.headers.get("if-none-match", ""))
    return web.Response(body=body, status=status, headers=headers)


class Routes:
    def __init__(self, home: Home, storage: Storage, token: str) -> None:
        self._home = home
        self._storage = storage
        self._authorization = f"Bearer {token}".encode()
        self._policies = LocalPolicies(home)

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard])
        application.add_routes(
            [
                *(web.get(path, _file) for path in page.FILES),
                web.get("/v1/me", self._me),
                web.get("/v1/decisions", self._decisions),
                web.get("/v1/decisions/{id}", self._decision),
                web.get("/v1/stats", self._stats),
                web.get("/v1/policies", self._listing),
                web.get("/v1/policies/{name:.+}", self._source),
            ]
        )
        return application

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # A web site can point its own name at 127.0.0.1, but cannot make a browser send another name.
        if not _LOOPBACK.fullmatch(request.headers.get("host", "")):
            return _refusal(403, "this answers only as 127.0.0.1 or localhost")
        given = request.headers.get("authorization", "").encode(errors="replace")
        if request.path not in page.FILES and not hmac.compare_digest(given, self._authorization):
            return _refusal(401, "this needs the token in the address that `sandhost ui` printed")
        try:
            return await handler(request)
        except (SandhostError, OSError) as error:
            return _refusal(400 if isinstance(error, BadInput) else 503, str(error))

    async def _me(self, request: web.Request) -> web.Response:
        return _reply({"role": "reader", "local": True})

    async def _decisions(self, request: web.Request) -> web.Response:
        return _reply(await reports.decisions(self._storage, parse_qs(request.rel_url.raw_query_string)))

    async def _decision(self, request: web.Request) -> web.Response:
        if (found := await reports.decision(self._storage, request.match_info["id"])) is None:
            return _refusal(404, "the log has no such decision; it may have expired")
        record = msgspec.json.decode(found, type=Record)
        is_stop = record.verdict in finding.STOPS_QUERY.verdict and record.hook in finding.STOPS_QUERY.hook
        return _reply(msgspec.to_builtins(record) | {"allow": self._how_to_allow(record)} if is_stop else found)

    def _how_to_allow(self, stop: Record) -> Json:
        return {
            "why_not": why_not(stop, "once"),
            "ways": explaining.ways_to_allow(stop),
            "settings": "\n".join(explaining.setting_lines(stop)),
            "config_file": str(self._home.config),
        }

    async def _stats(self, request: web.Request) -> web.Response:
        return _reply(await reports.stats(self._storage, dict(request.query), await self._policies.versions()))

    async def _listing(self, request: web.Request) -> web.Response:
        return _reply(await self._policies.listing())

    async def _source(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        if (source := self._policies.source(name, request.query.get("module"))) is None:
            return _refusal(404, f"there is no policy {quoted(name)}")
        return web.Response(text=source, headers=_HEADERS)
