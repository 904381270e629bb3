"""Where the data of each linked server is kept, and how a link ends. Standard library only, as `uninstall` needs it."""

import contextlib
import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.util.jsonfile import LENIENT, dig, edit_json, read_json

UNDELIVERED = "undelivered"


def cache_folder(home: Home, url: object, token: object) -> Path:
    return home.server_cache / hashlib.sha256(f"{url} {token}".encode(errors="replace")).hexdigest()[:32]


def forget_unlinked(home: Home) -> None:
    """Deletes the policies and state of links that have ended. Their undelivered decisions wait for the same token."""
    with contextlib.suppress(BadInput, OSError):
        links = read_json(home.servers, LENIENT).values()
        in_use = {cache_folder(home, dig(link, "url"), dig(link, "token")) for link in links}
        for folder in set(home.server_cache.iterdir()) - in_use:
            if not any(folder.glob(f"{UNDELIVERED}/*")):
                shutil.rmtree(folder)
            for file in filter(Path.is_file, list(folder.glob("*"))):
                file.unlink()


def unlink(home: Home, agent: str) -> Iterator[str]:
    """Yields what it has to say."""
    with edit_json(home.servers, LENIENT) as servers:
        link = servers.document.pop(agent, None)
    forget_unlinked(home)
    if link is None:
        return
    yield f"Its events no longer go to {dig(link, 'url')}"
    folder = cache_folder(home, dig(link, "url"), dig(link, "token"))
    if link not in servers.document.values() and (count := len(list(folder.glob(f"{UNDELIVERED}/*")))):
        yield f"Undelivered decisions: {count}. They stay in {folder}, and are sent if that token is installed again"
