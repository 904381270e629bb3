"""What sandhost needs of a database. Statements number their values `$1`, `$2`, and failures are `StoreError`."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

Rows = list[Any]
Values = Sequence[Any]
Statement = tuple[str, Values]
# A statement, and the values for each time that it is run.
Write = tuple[str, Sequence[Values]]
Read = Callable[[str, Values], Awaitable[Rows]]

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
    def reader(self) -> AbstractAsyncContextManager[Read]:
        """For a series of reads of the log."""

    @abstractmethod
    async def append(self, columns: Sequence[str], rows: Sequence[Values], batch: int) -> int | None:
        """Adds to the log, in one transaction. Returns the last row's id, if the others have those before it.

        Batches are numbered upwards. One that failed can be given again, and is stored once even if the first try was.
        """

    @abstractmethod
    async def change_log(self, writes: Sequence[Write]) -> None:
        """In one transaction, which overlaps no other of these in any process. It may take long."""

    @abstractmethod
    async def rewrite_log(self) -> None:
        """Leaves no bytes of the rows that have been changed or deleted."""

    @abstractmethod
    async def settled_id(self) -> int:
        """The log's highest id. No record with a lower one can appear after this returns."""

    @abstractmethod
    async def state_connection(self) -> StateConnection: ...

    @abstractmethod
    def claim(self) -> None:
        """Raises `BadInput` if this server may not use it."""

    @abstractmethod
    async def close(self) -> None: ...
