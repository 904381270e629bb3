"""A script's arguments to `ctx.fetch`, checked."""

import re
from typing import Any, NamedTuple

from sandhost.errors import BadInput
from sandhost.jail.frames import check_json
from sandhost.model.urls import Address
from sandhost.util import jsonio
from sandhost.util.text import quoted, unknown

_OPTIONS = ("method", "headers", "body", "wait")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
# These decide where a request goes or where it ends, which the grant has settled.
_HOST_HEADERS = re.compile(r"host|content-length|transfer-encoding|connection|upgrade|te|trailer|expect|proxy-.*")
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9a-z-]+")


class Request(NamedTuple):
    address: Address
    method: str
    headers: dict[str, str]
    body: bytes | None
    wait: bool


def read_request(url: str, options: jsonio.Json) -> Request:
    for key in options:
        if key not in _OPTIONS:
            raise BadInput(unknown("option", str(key), _OPTIONS))
    method = str(options.get("method", "GET")).upper()
    if method not in _METHODS:
        raise BadInput(unknown("method", method, _METHODS))
    headers = _read_headers(options.get("headers") or {})
    body = options.get("body")
    if isinstance(body, str):
        body = body.encode()
        headers.setdefault("content-type", "text/plain; charset=utf-8")
    elif body is not None and not isinstance(body, bytes):
        check_json(body, "the body")
        body = jsonio.encode(body)
        headers.setdefault("content-type", "application/json")
    return Request(Address.parse(url), method, headers, body, options.get("wait") is not False)


def _read_headers(given: Any) -> dict[str, str]:
    if not isinstance(given, dict):
        raise BadInput("headers must be a table of names and values")
    headers = {}
    for key, value in given.items():
        name = str(key).lower()
        if not _HEADER_NAME.fullmatch(name) or _HOST_HEADERS.fullmatch(name):
            raise BadInput(f"a policy cannot set the header {quoted(name)}")
        if type(value) not in (str, int) or not str(value).isprintable():
            raise BadInput(f"the header {quoted(name)} must be one line of text")
        headers[name] = str(value)
    return headers
