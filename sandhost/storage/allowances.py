"""The stops that the person has lifted. Commands write them, and a host looks only when a policy stops a call."""

import time
from typing import Literal

import msgspec

from sandhost.errors import StoreError
from sandhost.storage.sqlite_file import SqliteFile

Scope = Literal["once", "session", "project", "always"]

SAVE = "INSERT OR REPLACE INTO allowances VALUES ($1, $2, $3, $4)"
TAKE = "DELETE FROM allowances WHERE id = $1 RETURNING id"
_IN_FORCE = "SELECT data FROM allowances WHERE (expires IS NULL OR expires > $1)"


class Allowance(msgspec.Struct, omit_defaults=True):
    # That of the stop which it was given for.
    id: int
    scope: Scope
    policy: str
    rule: str | None
    time: float
    expires: float | None
    agent: str
    session: str
    project: str | None
    # The stopped call: its digest, and how it is shown.
    call: str
    summary: str

    @property
    def row(self) -> tuple[int, str, float | None, str]:
        return self.id, self.policy, self.expires, msgspec.json.encode(self).decode()


class Allowances:
    """Its methods raise `StoreError`."""

    def __init__(self, file: SqliteFile) -> None:
        self._file = file

    def in_force(self, policy: str | None = None) -> list[Allowance]:
        statement, values = (_IN_FORCE, ()) if policy is None else (f"{_IN_FORCE} AND policy = $2", (policy,))
        try:
            rows = self._file.read(statement, (time.time(), *values))
            return [msgspec.json.decode(data, type=Allowance) for (data,) in rows]
        except msgspec.DecodeError:
            raise StoreError("an allowance is damaged; `sandhost repair` mends it") from None

    def add(self, allowance: Allowance) -> None:
        self._file.run("DELETE FROM allowances WHERE expires < $1", (time.time(),))
        self._file.run(SAVE, allowance.row)

    def revoke(self, number: int) -> None:
        self._file.run(TAKE, (number,))
