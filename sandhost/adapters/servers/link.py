"""A server's URL and token, one request to it, and `servers.json`."""

import contextlib
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from yarl import URL

from sandhost.errors import BadInput, SandhostError
from sandhost.home import Home
from sandhost.model.urls import LOOPBACK
from sandhost.util import jsonio
from sandhost.util.files import read_text, replace_text
from sandhost.util.text import one_line, quoted

if TYPE_CHECKING:
    from aiohttp import ClientSession

# With the local policies' time, this stays within the relay's deadline.
SECONDS = 8


class RequestFailed(SandhostError):
    def __init__(self, message: str, status: int | None = None, is_own: bool = False) -> None:
        """With `is_own`, the status is sandhost's and not a proxy's."""
        super().__init__(message)
        self.status = status
        self.is_own = is_own


class Unreachable(RequestFailed):
    """No answer came, or one from something that stands in the server's place."""


class NoConnection(Unreachable):
    """So the request was not sent."""


class Refusal(RequestFailed):
    """The server is there, and will not do this."""


class Reply(NamedTuple):
    # None if it has not been modified.
    answer: Any
    headers: Mapping[str, str]


def new_client(seconds: float = SECONDS) -> "ClientSession":
    import aiohttp

    return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(seconds), cookie_jar=aiohttp.DummyCookieJar())


class ServerLink(msgspec.Struct, frozen=True):
    url: str
    token: str

    @classmethod
    def checked(cls, url: str, token: str) -> "ServerLink":
        try:
            parsed = URL(url)
        except ValueError:
            parsed = URL()
        if parsed.user or not (parsed.scheme == "https" or (parsed.scheme == "http" and parsed.host in LOOPBACK)):
            raise BadInput(f"{quoted(url)}: a server's URL must start with https://, and hold no credentials")
        if not re.fullmatch(r"[!-~]+", token := token.strip()):
            raise BadInput("that is no token: it is empty, or holds a space or a character that is not ASCII")
        # The address of the page, as copied from a browser, will do.
        return cls(url.partition("#")[0].rstrip("/"), token)

    async def exchange(
        self, client: "ClientSession", method: str, path: str, body: bytes = b"", etag: str | None = None
    ) -> Reply:
        """Raises `Unreachable` or `Refusal`."""
        import aiohttp

        headers = {"authorization": f"Bearer {self.token}"} | ({"if-none-match": f'"{etag}"'} if etag else {})
        try:
            async with client.request(
                method, self.url + path, data=body, headers=headers, allow_redirects=False
            ) as response:
                data = await response.read()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            kind = NoConnection if isinstance(error, aiohttp.ClientConnectorError) else Unreachable
            raise kind(f"{self.url} does not answer: {_cause(error)}") from None
        status, answer = response.status, None
        if response.content_type == "application/json":
            with contextlib.suppress(BadInput):
                answer = jsonio.decode(data)
        if (status == 200 and answer is not None) or (status == 304 and etag):
            return Reply(answer, response.headers)
        fields = jsonio.as_object(answer)
        problem = one_line(jsonio.as_text(fields.get("error")) or response.reason or "", 500)
        message = f"{self.url} answered {status}: {'not in JSON' if status == 200 else problem}"
        is_own = fields.get("status") == status and "error" in fields
        if status == 404 and not is_own:
            message += " (no sandhost is at that address, or an older one that has to be upgraded)"
        # A proxy with no server behind it may say 404. Its other refusals, like the server's, can be provoked.
        is_refusal = 400 <= status < 500 and (is_own or status != 404)
        raise (Refusal if is_refusal else Unreachable)(message, status, is_own)


def _cause(error: Exception) -> str:
    """Without the address and the options that aiohttp repeats."""
    inner = error.__cause__ or error
    if isinstance(error, TimeoutError):
        return "it timed out"
    if text := getattr(inner, "verify_message", None):
        return f"its certificate is not trusted: {text}"
    if isinstance(inner, ConnectionError) and inner.errno:
        return os.strerror(inner.errno)
    return getattr(inner, "strerror", None) or str(error)


def read_servers(home: Home) -> dict[str, ServerLink]:
    try:
        text = read_text(home.servers) if os.path.lexists(home.servers) else "{}"
        return msgspec.json.decode(text, type=dict[str, ServerLink])
    except msgspec.DecodeError as error:
        raise BadInput(f"{home.servers}: {error}") from None


def remember_server(home: Home, agent: str, link: ServerLink) -> None:
    before = read_servers(home)
    if before.get(agent) != link:
        replace_text(home.servers, jsonio.encode(before | {agent: link}).decode() + "\n")
