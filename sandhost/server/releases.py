"""A tenant's releases, as the database has them. The newest is live, and the tenant's own row repeats it."""

import time
from typing import Any, Literal

import msgspec

from sandhost.errors import BadInput
from sandhost.server.request import Refused
from sandhost.server.tokens import new_revision
from sandhost.storage.database import Database
from sandhost.util import jsonio

# Older releases stay in the history, without their sources.
_KEPT_BYTES = 128 << 20
_MOST_RELEASES = 10_000


class Library(msgspec.Struct, frozen=True):
    """What a release holds."""

    # By path: policies, and modules under `lib/`.
    files: dict[str, str] = {}
    # By policy: the keys of its table in a `config.toml`.
    settings: dict[str, Any] = {}


class Change(msgspec.Struct, omit_defaults=True):
    file: str
    change: Literal["added", "changed", "removed"]
    diff: str | None = None


class Release(msgspec.Struct, omit_defaults=True):
    number: int
    time: float
    changes: list[Change]
    user: str | None = None
    message: str | None = None
    # For a rollback: the release that it went back to.
    restores: int | None = None


class Releases:
    def __init__(self, database: Database, tenant: str) -> None:
        self._database = database
        self._tenant = tenant

    async def live(self) -> tuple[int, Library]:
        """With its number, which is 0 before the first. A removed tenant must not pass as an empty one."""
        for number, text in await self._database.run("SELECT live, library FROM tenants WHERE id = $1", self._tenant):
            return number, msgspec.json.decode(text, type=Library)
        raise BadInput("this tenant has been removed")

    async def library(self, number: int) -> Library:
        statement = "SELECT library FROM releases WHERE tenant = $1 AND number = $2"
        for (text,) in await self._database.run(statement, self._tenant, number):
            if text is None:
                raise Refused(410, f"release {number} is so old that its sources are no longer kept")
            return msgspec.json.decode(text, type=Library)
        raise Refused(404, f"there is no release {number}")

    async def newest(self, before: int, limit: int) -> list[Release]:
        statement = "SELECT description FROM releases WHERE tenant = $1 AND number < $2 ORDER BY number DESC LIMIT $3"
        rows = await self._database.run(statement, self._tenant, before, limit)
        return [msgspec.json.decode(text, type=Release) for (text,) in rows]

    async def add(self, release: Release, library: Library) -> bool:
        """Makes it live. False if another has taken its number meanwhile."""
        tenant, number, text = self._tenant, release.number, jsonio.encode(library).decode()
        release.time = time.time()
        swap = "UPDATE tenants SET live = $2, library = $3, revision = $4 WHERE id = $1 AND live = $5 RETURNING id"
        row = (tenant, number, jsonio.encode(release).decode(), len(text), text)
        totals = "SELECT number, sum(size) OVER (ORDER BY number DESC) AS total FROM releases WHERE tenant = $1"
        too_old = f"size > 0 AND number IN (SELECT number FROM ({totals}) AS totals WHERE total > {_KEPT_BYTES})"
        return await self._database.transact(
            [
                (swap, (tenant, number, text, new_revision(), number - 1)),
                ("INSERT INTO releases VALUES ($1, $2, $3, $4, $5)", row),
                (f"UPDATE releases SET size = 0, library = NULL WHERE tenant = $1 AND {too_old}", (tenant,)),
                ("DELETE FROM releases WHERE tenant = $1 AND number <= $2", (tenant, number - _MOST_RELEASES)),
            ]
        )
