"""What sandhost needs of a database. Statements number their values `$1`, `$2`, and failures are `StoreError`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

Rows = list[Any]
Values = Sequence[Any]
Statement = tuple[str, Values]

# How long a write waits for someone else's lock.
PATIENCE_SECONDS = 5


class StateConnection(Protocol):
    """Its locks keep other processes out. Once it has lost them, all its calls fail."""

    async def try_lock(self, keys: Collection[int]) -> set[int]:
        """Returns those that it got."""

    async def unlock(self, keys: Collection[int]) -> None: ...

    async def read_each(self, statement: str, values: Sequence[Values]) -> Rows: ...

    async def write_each(self, statement: str, values: Sequence[Values]) -> None:
        """In one transaction."""


class Database(ABC):
    """No call blocks the event loop while it waits, and each method waits apart from the others."""

    # Whether a write that failed may have been committed all the same.
    may_lose_replies = False
    # Whether other servers may be using it too.
    has_replicas = False
    # Called when the database ends a connection, which may be the first sign that it is down.
    on_disconnect: Callable[[], None] | None = None

    @abstractmethod
    async def run(self, statement: str, *values: Any) -> Rows:
        """For a quick statement."""

    @abstractmethod
    async def scan(self, statement: str, *values: Any) -> Rows:
        """For one that may take long."""

    @abstractmethod
    async def transact(self, statements: Sequence[Statement]) -> bool:
        """All or none: if one with a `RETURNING` gives no row, nothing is changed and the result is False."""

    @abstractmethod
    async def append(self, statement: str, values: Sequence[Values]) -> int | None:
        """Writes to the log, in one transaction. Returns the last row's id, if the others have those before it."""

    async def check_log(self, statement: str, *values: Any) -> Rows:
        """A read for the log's writer. It waits with `append`, so that a locked log holds up nothing else."""
        return await self.run(statement, *values)

    @abstractmethod
    async def state_connection(self) -> StateConnection: ...

    @abstractmethod
    def claim(self) -> None:
        """Raises `BadInput` if this server may not use it."""

    @abstractmethod
    async def close(self) -> None: ...
