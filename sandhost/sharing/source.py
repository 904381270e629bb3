"""Where a pack comes from: a file, a folder, an https URL or a git URL."""

import asyncio
import os
import re
from pathlib import Path
from typing import NamedTuple

from yarl import URL

from sandhost.errors import BadInput
from sandhost.model.languages import LANGUAGES
from sandhost.model.urls import LOOPBACK
from sandhost.sharing.git import read_repository
from sandhost.sharing.pack import MOST_BYTES, MOST_POLICIES, Pack, read_file, read_folder
from sandhost.util.text import byte_size, quoted

_SCP_STYLE = re.compile(r"\w[\w.-]*@\w[\w.-]*:(?!:)\S+")
_REF = re.compile(r"\w[\w./+@-]*")
_SECONDS = 60


class Source(NamedTuple):
    location: str
    ref: str | None = None

    @classmethod
    def parse(cls, text: str, ref: str | None = None) -> "Source":
        if os.path.lexists(text):
            return cls(str(Path(text).resolve()), ref)
        location, _, fragment = text.partition("#")
        return cls(location.removeprefix("git+"), ref or fragment or None)

    @property
    def is_local(self) -> bool:
        return "://" not in self.location and not _SCP_STYLE.fullmatch(self.location)

    def seen_from(self, root: str) -> "Source":
        """A project's lock file names a folder by the way from the project's root."""
        return self._replace(location=os.path.join(root, self.location)) if self.is_local else self

    def fetch(self) -> Pack:
        """Raises `BadInput`."""
        pack = self._read()
        if not pack.policies:
            raise BadInput(f"{self.location}: has no NAME.lua or NAME.star at its root")
        if len(pack.policies) > MOST_POLICIES:
            raise BadInput(f"{self.location}: has more than the limit of {MOST_POLICIES} policies")
        return pack

    def _read(self) -> Pack:
        location, ref = self
        if ref and not _REF.fullmatch(ref):
            raise BadInput(f"{quoted(ref)} is not the name of a branch, a tag or a commit")
        if _SCP_STYLE.fullmatch(location):
            return read_repository(location, ref, "ssh")
        if "://" not in location:
            if not os.path.lexists(location):
                raise BadInput(f"{quoted(location)} is no file, folder, https URL or git URL")
            if ref:
                return read_repository(location, ref, "file")
            path = Path(location).resolve()
            return read_folder(path) if path.is_dir() else read_file(path)
        url = _checked(location)
        if url.suffix.lower() in LANGUAGES and url.scheme == "file" and os.path.isfile(url.path):
            return read_file(Path(url.path).resolve())
        if url.suffix.lower() in LANGUAGES and url.scheme in ("http", "https") and not ref:
            return asyncio.run(_download(url))
        return read_repository(location, ref, url.scheme)


def _checked(location: str) -> URL:
    try:
        url = URL(location)
    except ValueError as error:
        raise BadInput(f"{quoted(location)} is not a URL: {error}") from None
    if url.password or (url.user and url.scheme != "ssh"):
        raise BadInput("a source cannot hold credentials, which the lock file would keep; let git supply them")
    if url.scheme not in ("https", "ssh", "file") and not (url.scheme == "http" and url.host in LOOPBACK):
        raise BadInput(f"{quoted(location)}: a source's URL must start with https://, ssh:// or file://")
    return url


async def _download(url: URL) -> Pack:
    import aiohttp

    pack, body = Pack(), bytearray()
    try:
        async with (
            aiohttp.ClientSession(trust_env=True, timeout=aiohttp.ClientTimeout(_SECONDS)) as client,
            client.get(url, raise_for_status=True) as response,
        ):
            if any(step.url.scheme != "https" for step in (*response.history, response)) and url.scheme == "https":
                raise BadInput(f"{url}: redirects to plain http")
            if response.content_type == "text/html":
                raise BadInput(f"{url}: is a web page; give the address of the raw file")
            async for chunk in response.content.iter_chunked(1 << 16):
                body += chunk
                if len(body) > MOST_BYTES:
                    raise BadInput(f"{url}: larger than the limit of {byte_size(MOST_BYTES)}")
    except (aiohttp.ClientError, TimeoutError) as error:
        raise BadInput(f"{url}: {str(error) or f'no answer within {_SECONDS} s'}") from None
    if pack.wants(url.name, len(body), False):
        pack.put(url.name, bytes(body))
    return pack
