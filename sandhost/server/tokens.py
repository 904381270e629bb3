"""A tenant's named tokens, as the database has them. Only their hashes are stored."""

import hashlib
import re
import secrets
import time
from typing import Literal, NamedTuple

import msgspec

from sandhost.errors import BadInput, OverQuota
from sandhost.server.request import Refused
from sandhost.storage.database import Database, Statement
from sandhost.util.text import quoted, unknown

Role = Literal["agent", "reader", "admin"]

MOST_TOKENS = 10_000

# It may be an e-mail address.
_NAME = re.compile(r"\w[\w.@+-]{0,127}")
_PREFIXES = {"agent": "sandhost_", "reader": "sandhost_reader_", "admin": "sandhost_admin_"}
_INSERT = "INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6)"


class Token(msgspec.Struct, omit_defaults=True):
    name: str
    role: Role
    created: float | None = None
    # The name of the admin's token that made it, unless the operator did.
    created_by: str | None = None


class Holder(NamedTuple):
    """Whose a token is."""

    tenant: str
    user: str
    role: Role


def hashed(token: str) -> str:
    """A token is 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def new_revision() -> int:
    return secrets.randbits(40)


def _new_token(role: Role) -> str:
    return _PREFIXES[role] + secrets.token_urlsafe(32)


def _announcement(tenant: str) -> Statement:
    """Has every replica read this tenant's tokens again."""
    return "UPDATE tenants SET tokens_revision = $2 WHERE id = $1 RETURNING id", (tenant, new_revision())


def starting_over(tenant: str) -> tuple[dict[str, str], list[Statement]]:
    """The two tokens that an operator hands over, and the statements that put them in place of all others."""
    roles: dict[str, Role] = {"token": "agent", "admin_token": "admin"}
    tokens = {name: _new_token(role) for name, role in roles.items()}
    rows = [(tenant, name, role, hashed(tokens[name]), time.time(), None) for name, role in roles.items()]
    revoking = ("DELETE FROM tokens WHERE tenant = $1", (tenant,))
    return tokens, [_announcement(tenant), revoking, *((_INSERT, row) for row in rows)]


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def holders(self, tenants: list[str]) -> dict[str, Holder]:
        """By the token's hash."""
        marks = ", ".join(f"${number}" for number in range(1, len(tenants) + 1))
        statement = f"SELECT hash, tenant, name, role FROM tokens WHERE tenant IN ({marks})"
        return {digest: Holder(*holder) for digest, *holder in await self._database.run(statement, *tenants)}

    async def of(self, tenant: str) -> list[Token]:
        statement = "SELECT name, role, created, created_by FROM tokens WHERE tenant = $1 ORDER BY name"
        return [Token(*row) for row in await self._database.run(statement, tenant)]

    async def add(self, tenant: str, name: str, role: Role, admin: str) -> str:
        if not _NAME.fullmatch(name):
            raise BadInput(f"{quoted(name)}: a token's name has at most 128 letters, digits and - _ . @ +")
        if (await self._database.run("SELECT count(*) FROM tokens WHERE tenant = $1", tenant))[0][0] >= MOST_TOKENS:
            raise OverQuota("tokens", 60)
        token = _new_token(role)
        row = (tenant, name, role, hashed(token), time.time(), admin)
        adding = (f"{_INSERT} ON CONFLICT DO NOTHING RETURNING name", row)
        if not await self._database.transact([_announcement(tenant), adding]):
            raise Refused(409, f"there is a token named {quoted(name)}; revoke it first, or choose another name")
        return token

    async def revoke(self, tenant: str, name: str) -> None:
        if name not in (names := [token.name for token in await self.of(tenant)]):
            raise Refused(404, unknown("token", name, names[:200]))
        another_admin = "EXISTS (SELECT 1 FROM tokens WHERE tenant = $1 AND name != $2 AND role = 'admin')"
        revoking = f"DELETE FROM tokens WHERE tenant = $1 AND name = $2 AND {another_admin} RETURNING name"
        # The first statement locks the tenant's row, so two admins cannot revoke one another at once.
        if not await self._database.transact([_announcement(tenant), (revoking, (tenant, name))]):
            raise Refused(409, f"{quoted(name)} is the last admin's token; add another first")
