"""Tenants as the database has them."""

import re
import secrets
from typing import Any, NamedTuple

from sandhost.errors import BadInput
from sandhost.server.tokens import new_revision, starting_over
from sandhost.storage.database import Database
from sandhost.storage.log.expiry import delete_decisions
from sandhost.util.text import quoted, unknown

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


class Account(NamedTuple):
    id: str
    name: str
    # These change with its policies, and with its tokens.
    revision: int
    tokens_revision: int


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def all(self) -> list[Account]:
        rows = await self._database.run("SELECT id, name, revision, tokens_revision FROM tenants ORDER BY name")
        return [Account(*row) for row in rows]

    async def stamp(self) -> tuple[Any, ...]:
        """Changes whenever any tenant does."""
        return tuple((await self._database.run("SELECT count(*), sum(revision), sum(tokens_revision) FROM tenants"))[0])

    async def add(self, name: str) -> dict[str, str]:
        if not _NAME.fullmatch(name):
            raise BadInput(f"{quoted(name)}: a tenant's name may have only letters, digits, - _ and .")
        tenant = secrets.token_hex(16)
        tokens, statements = starting_over(tenant)
        adding = "INSERT INTO tenants (id, name, revision, library) VALUES ($1, $2, $3, '{}') ON CONFLICT DO NOTHING"
        if not await self._database.transact([(f"{adding} RETURNING id", (tenant, name, new_revision())), *statements]):
            raise BadInput(f'the tenant "{name}" exists; `sandhost tenant rotate` gives it new tokens')
        return {"name": name} | tokens

    async def rotate(self, name: str) -> dict[str, str]:
        """The named tokens go too, as whoever had the admin's could have made them."""
        tokens, statements = starting_over((await self.named(name)).id)
        if not await self._database.transact(statements):
            raise BadInput("this tenant has been removed")
        return {"name": name} | tokens

    async def remove(self, name: str) -> None:
        account = await self.named(name)
        tables = {"tenants": "id", "tokens": "tenant", "releases": "tenant"}
        await self._database.transact(
            [(f"DELETE FROM {table} WHERE {column} = $1", (account.id,)) for table, column in tables.items()]
        )
        await self._database.scan("DELETE FROM state WHERE tenant = $1", account.id)
        await delete_decisions(self._database, "tenant = $1", account.id)

    async def named(self, name: str) -> Account:
        accounts = {account.name: account for account in await self.all()}
        if name not in accounts:
            raise BadInput(unknown("tenant", name, accounts))
        return accounts[name]
