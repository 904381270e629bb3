"""URLs as `fetch` grants see them: parsed once, and compared by origin and whole path segments."""

import re
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote

from sandhost.errors import BadInput
from sandhost.util.text import quoted

if TYPE_CHECKING:
    from yarl import URL

LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SESSION = "%7Bsession%7D"
_CLIMBS = re.compile(r"(?:^|[/\\])\.\.?\s*(?:[/\\;\x00]|$)")
_LONGEST = 16384


class Address(NamedTuple):
    """An http(s) URL, or with no origin a path on the hydra daemon."""

    url: "URL"
    origin: tuple[str, str, int | None] | None
    segments: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Address":
        from yarl import URL  # slow to import, and most commands meet no URL

        if len(text) > _LONGEST:
            raise BadInput(f"the URL {quoted(text)} is longer than {_LONGEST} characters")
        on_daemon = text.startswith("/") and not text.startswith("//")
        try:
            url = URL(f"http://daemon{text}" if on_daemon else text).with_fragment(None)
            origin = (url.scheme, url.raw_host or "", url.port)
        except ValueError as error:
            raise BadInput(f"{quoted(text)} is not a URL: {error}") from None
        if url.scheme not in ("http", "https") or not url.raw_host:
            raise BadInput(f"{quoted(text)} must start with https://, http:// or /")
        if "@" in url.raw_authority:
            raise BadInput("a URL must not hold a user name or password")
        # Plain dot segments are gone by now. Servers differ on the encoded ones, and some decode twice.
        if _CLIMBS.search(unquote(unquote(url.path))):
            raise BadInput(f"{quoted(text)} hides a dot segment in its path")
        return cls(url.relative() if on_daemon else url, None if on_daemon else origin, url.raw_parts[1:] or ("",))

    def __str__(self) -> str:
        return str(self.url).replace(_SESSION, "{session}")

    def bound_to(self, session: str | None) -> "Address":
        """With `{session}` filled in, on a daemon path."""
        if self.origin or session is None or _SESSION not in self.segments:
            return self
        return self.parse(str(self).replace("{session}", quote(session, safe="")))

    def covers(self, other: "Address") -> bool:
        if self.origin != other.origin or len(other.segments) < len(self.segments):
            return False
        fixed = self.segments if self.segments[-1] else self.segments[:-1]
        return other.segments[: len(fixed)] == fixed
