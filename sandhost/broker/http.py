"""Sends one policy's requests. Importing aiohttp is slow, so this module loads only for a policy that may fetch."""

import socket

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from sandhost import __version__
from sandhost.broker.addresses import Resolve, may_connect
from sandhost.broker.call import Daemon
from sandhost.broker.daemon import NO_DAEMON
from sandhost.broker.request import Request
from sandhost.errors import BadInput, PolicyFault
from sandhost.model.permissions import Permissions
from sandhost.model.urls import Address
from sandhost.util.jsonio import Json
from sandhost.util.text import byte_size

_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
# The only headers of a script that follow a redirect to another origin: any other might be a credential.
_HARMLESS_HEADERS = ("accept", "accept-language", "content-type", "user-agent")


class _CheckedResolver(AbstractResolver):
    """The client connects to the very addresses that were checked, so a name cannot change in between."""

    def __init__(self, resolve: Resolve, permissions: Permissions) -> None:
        self._resolve = resolve
        self._permissions = permissions

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        addresses = await self._resolve(host, port)
        for address in addresses:
            if not (self._permissions.trusted or may_connect(address, port, self._permissions.prefixes)):
                problem = f"{host} resolves to the private address {address}, which no grant names"
                raise PolicyFault("permission", problem)
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in addresses
        ]

    async def close(self) -> None:
        pass


def new_session(resolver: AbstractResolver | None = None) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(resolver=resolver, use_dns_cache=False),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"user-agent": f"sandhost/{__version__}"},
    )


class HttpClient:
    def __init__(self, permissions: Permissions, daemon: Daemon | None, resolve: Resolve, body_limit: int) -> None:
        self._permissions = permissions
        self._daemon = daemon
        self._body_limit = body_limit
        self._web = new_session(_CheckedResolver(resolve, permissions))
        # The daemon's address is the operator's choice, and usually private.
        self._local = new_session()

    async def close(self) -> None:
        await self._web.close()
        await self._local.close()

    async def send(self, request: Request, session: str | None) -> Json:
        """`request` is within the grant. Each redirect is checked against it again."""
        try:
            for _ in range(_MOST_REDIRECTS + 1):
                client, url, headers = self._route(request)
                async with client.request(
                    request.method, url, headers=headers, data=request.body, allow_redirects=False
                ) as response:
                    if response.status not in _REDIRECTS or "location" not in response.headers:
                        return await self._read(response)
                    request = self._follow(request, url, response, session)
            return {"ok": False, "error": f"more than {_MOST_REDIRECTS} redirects"}
        except (aiohttp.ClientError, OSError, ValueError, BadInput) as error:
            # The repr of aiohttp's errors holds the request's headers; only their text is safe to pass on.
            return {"ok": False, "error": self._without_token(str(error) or type(error).__name__)}

    def _route(self, request: Request) -> tuple[aiohttp.ClientSession, URL, dict[str, str]]:
        if request.address.origin:
            return self._web, request.address.url, request.headers
        if self._daemon is None:
            raise BadInput(NO_DAEMON)
        url = URL(self._daemon.http_url.rstrip("/") + request.address.url.raw_path_qs, encoded=True)
        return self._local, url, request.headers | {"authorization": f"Bearer {self._daemon.token}"}

    def _follow(self, request: Request, url: URL, response: aiohttp.ClientResponse, session: str | None) -> Request:
        target = url.join(URL(response.headers["location"]))
        same_origin = (target.scheme, target.raw_host, target.port) == (url.scheme, url.raw_host, url.port)
        address = Address.parse(target.raw_path_qs if same_origin and not request.address.origin else str(target))
        if url.scheme == "https" and target.scheme != "https":
            raise BadInput("a redirect from https to http is not followed")
        if not self._permissions.may_fetch(address, session):
            refusal = self._permissions.fetch_refusal(address, session)
            raise PolicyFault("permission", f"a redirect led outside the grant: {refusal}")
        headers = {name: value for name, value in request.headers.items() if same_origin or name in _HARMLESS_HEADERS}
        request = request._replace(address=address, headers=headers)
        if response.status == 303 or (response.status in (301, 302) and request.method == "POST"):
            return request._replace(method="HEAD" if request.method == "HEAD" else "GET", body=None)
        return request

    async def _read(self, response: aiohttp.ClientResponse) -> Json:
        body = bytearray()
        async for chunk in response.content.iter_chunked(1 << 16):
            body += chunk
            if len(body) > self._body_limit:
                response.close()
                raise PolicyFault("size", f"the fetched body is larger than the limit of {byte_size(self._body_limit)}")
        return {
            "ok": 200 <= response.status < 300,
            "status": response.status,
            "headers": {self._text(name).lower(): self._text(value) for name, value in response.raw_headers},
            "body": self._text(body),
        }

    def _text(self, data: bytes | bytearray) -> str:
        return self._without_token(data.decode(errors="replace"))

    def _without_token(self, text: str) -> str:
        return text.replace(self._daemon.token, "[masked]") if self._daemon else text
