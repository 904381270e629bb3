"""Tenants as the database has them: their tokens, files and settings."""

import hashlib
import re
import secrets
from typing import Any, NamedTuple

import msgspec

from sandhost.errors import BadInput
from sandhost.storage.database import Database
from sandhost.storage.storage import Backend
from sandhost.util import jsonio
from sandhost.util.text import quoted, unknown

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


class Account(NamedTuple):
    id: str
    name: str
    # Hashes.
    token: str
    admin_token: str
    revision: int


class Library(msgspec.Struct, frozen=True):
    # By path: policies, and modules under `lib/`.
    files: dict[str, str] = {}
    # By policy: the keys of its table in a `config.toml`.
    settings: dict[str, Any] = {}


def hashed(token: str) -> str:
    """A token is 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _revision() -> int:
    return secrets.randbits(40)


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def all(self) -> list[Account]:
        rows = await self._database.run("SELECT id, name, token, admin_token, revision FROM tenants ORDER BY name")
        return [Account(*row) for row in rows]

    async def stamp(self) -> tuple[Any, ...]:
        """Changes whenever any tenant does."""
        return tuple((await self._database.run("SELECT count(*), sum(revision) FROM tenants"))[0])

    async def add(self, name: str) -> dict[str, str]:
        if not _NAME.fullmatch(name):
            raise BadInput(f"{quoted(name)}: a tenant's name may have only letters, digits, - _ and .")
        tokens = _new_tokens()
        values = (secrets.token_hex(16), name, *map(hashed, tokens.values()), _revision())
        if not await self._database.run(
            "INSERT INTO tenants VALUES ($1, $2, $3, $4, $5, '{}') ON CONFLICT DO NOTHING RETURNING id", *values
        ):
            raise BadInput(f'the tenant "{name}" exists; `sandhost tenant rotate` gives it new tokens')
        return {"name": name} | tokens

    async def rotate(self, name: str) -> dict[str, str]:
        account, tokens = await self._named(name), _new_tokens()
        await self._database.run(
            "UPDATE tenants SET token = $2, admin_token = $3, revision = $4 WHERE id = $1",
            *(account.id, *map(hashed, tokens.values()), _revision()),
        )
        return {"name": name} | tokens

    async def remove(self, name: str) -> None:
        account = await self._named(name)
        await self._database.run("DELETE FROM tenants WHERE id = $1", account.id)
        await self._database.scan("DELETE FROM state WHERE tenant = $1", account.id)
        await Backend(self._database, is_required=True).delete_decisions("tenant = $1", account.id)

    async def _named(self, name: str) -> Account:
        accounts = {account.name: account for account in await self.all()}
        if name not in accounts:
            raise BadInput(unknown("tenant", name, accounts))
        return accounts[name]

    async def library(self, tenant: str) -> tuple[int, Library]:
        """With its revision. A tenant that has just been removed has none, and must not pass as an empty one."""
        for revision, text in await self._database.run("SELECT revision, library FROM tenants WHERE id = $1", tenant):
            return revision, msgspec.json.decode(text, type=Library)
        raise BadInput("this tenant has been removed")

    async def replace_library(self, tenant: str, revision: int, library: Library) -> bool:
        """False if it is no longer at that revision."""
        statement = "UPDATE tenants SET library = $3, revision = $4 WHERE id = $1 AND revision = $2 RETURNING id"
        return bool(await self._database.run(statement, tenant, revision, jsonio.encode(library).decode(), _revision()))


def _new_tokens() -> dict[str, str]:
    return {
        "token": f"sandhost_{secrets.token_urlsafe(32)}",
        "admin_token": f"sandhost_admin_{secrets.token_urlsafe(32)}",
    }
