"""One way to reach SQLite and PostgreSQL. Statements number their values `$1`, `$2`; failures are `StoreError`."""

import asyncio
import contextlib
import fcntl
import re
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

from sandhost.errors import BadInput
from sandhost.server.schema import migrations
from sandhost.store.store import Store

Rows = list[Any]

# Another kind of URL, one that has lost its scheme or a slash, or the key=value pairs of libpq or ODBC.
_NOT_A_FILE = re.compile(r"://|^[^/]*:[^/]*@|^\s*(?i:postgres(?:ql)?|jdbc):|^\s*[A-Za-z_ ]+=")
_HOST = re.compile(r"(?:\[[^]]*\]|[^][:#]*)(?::\d*)?")
_PARAMETER = re.compile(r"[\w.]+=.*")


class Connection(Protocol):
    async def run(self, statement: str, *values: Any) -> Rows: ...

    async def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        """In one transaction."""


class Database(Connection, Protocol):
    # Whether other replicas may write to it.
    is_shared: bool

    async def run_slow(self, statement: str, *values: Any) -> Rows:
        """For a scan, which no decision should wait behind."""

    def locked(self, key: int) -> contextlib.AbstractAsyncContextManager[Connection]:
        """Keeps other replicas out. The connection fails if the lock is lost."""

    def claim(self) -> None:
        """Raises `BadInput` if this process may not serve from it."""

    async def close(self) -> None: ...


class Sqlite:
    is_shared = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self._quick, self._slow = (Store(path, migrations("INTEGER")) for _ in range(2))
        self._scanner = ThreadPoolExecutor(1)
        self._claim = contextlib.ExitStack()
        self._batch: list[tuple[str, Sequence[Sequence[Any]], asyncio.Future[None]]] = []

    async def run(self, statement: str, *values: Any) -> Rows:
        return self._quick.execute(statement.replace("$", "?"), values)

    async def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        """All that come in one turn of the event loop share a commit."""
        loop = asyncio.get_running_loop()
        if not self._batch:
            loop.call_soon(self._commit)
        committed = loop.create_future()
        self._batch.append((statement.replace("$", "?"), rows, committed))
        await committed

    def _commit(self) -> None:
        batch, self._batch = self._batch, []
        problem = None
        try:
            self._quick.execute_many(*((statement, rows) for statement, rows, _ in batch))
        except Exception as error:
            problem = error
        for *_, committed in batch:
            if not committed.done():
                committed.set_exception(problem) if problem else committed.set_result(None)

    async def run_slow(self, statement: str, *values: Any) -> Rows:
        return await asyncio.wrap_future(self._scanner.submit(self._slow.execute, statement.replace("$", "?"), values))

    @contextlib.asynccontextmanager
    async def locked(self, key: int) -> AsyncIterator[Connection]:
        yield self  # `claim` sees to it that there is no other replica

    def claim(self) -> None:
        try:
            lock = self._claim.enter_context(self._path.with_suffix(".lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(f"another server uses {self._path}; replicas need --database postgresql://...") from None

    async def close(self) -> None:
        self._scanner.submit(self._slow.close)
        await asyncio.to_thread(self._scanner.shutdown)
        self._quick.close()
        self._claim.close()


def open_database(url: str) -> Database:
    """No error repeats `url`, which may hold a password."""
    if url.lower().startswith(("postgresql://", "postgres://")):
        from sandhost.server.postgres import Postgres

        return Postgres(_checked_postgres_url(url))
    if not url.startswith("sqlite:///") and _NOT_A_FILE.search(url):
        raise BadInput(
            "a database is postgresql://USER:PASSWORD@HOST/NAME, or the path of a SQLite file;"
            " write sqlite:///PATH for a path that looks like a URL or like key=value pairs"
        )
    return Sqlite(Path(url.removeprefix("sqlite:///")))


def _checked_postgres_url(url: str) -> str:
    """A character that should have been encoded ends the password early, and the rest is taken for a host or a name."""
    address, _, query = url.partition("://")[2].partition("?")
    authority, _, name = address.partition("/")
    hosts = authority.rpartition("@")[2].split(",")
    is_query = all(_PARAMETER.fullmatch(pair) for pair in query.split("&") if pair)
    is_address = "@" not in name and authority.count("@") < 2 and all(map(_HOST.fullmatch, hosts))
    if not (is_query and is_address) or re.search(r"[][#]", authority.rpartition("@")[0]):
        raise BadInput(
            "the database's URL is not postgresql://USER:PASSWORD@HOST:PORT/NAME;"
            " in a password, write / as %2F, @ as %40, ? as %3F, # as %23, [ as %5B and ] as %5D"
        )
    return url
