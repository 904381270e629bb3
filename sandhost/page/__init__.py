"""The web page's files and the headers that go with them, for `sandhost serve` and `sandhost ui` alike."""

import base64
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

_FOLDER = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

# By the path of its URL. No other file can be asked for.
FILES = {f"/{file.relative_to(_FOLDER)}": file for file in _FOLDER.rglob("*") if file.suffix in _TYPES}
FILES["/"] = FILES.pop("/index.html")


class Served(NamedTuple):
    status: int
    body: bytes
    headers: dict[str, str]


def _content_security_policy(html: bytes) -> str:
    digests = (hashlib.sha256(script).digest() for script in re.findall(rb"<script>(.*?)</script>", html, re.DOTALL))
    inline = "".join(f" 'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)
    return (
        f"default-src 'none'; script-src 'self'{inline}; style-src 'self'; img-src 'self'; connect-src 'self';"
        " frame-ancestors 'none'; form-action 'none'; base-uri 'none'; require-trusted-types-for 'script'"
    )


_HEADERS = {
    "content-security-policy": _content_security_policy(FILES["/"].read_bytes()),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def serve_file(path: str, if_none_match: str) -> Served:
    """`path` is one of `FILES`."""
    body = FILES[path].read_bytes()
    tag = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
    headers = {"content-type": _TYPES[FILES[path].suffix], "etag": tag, **_HEADERS}
    return Served(304 if tag in if_none_match else 200, body, headers)
