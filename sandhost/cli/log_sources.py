"""Where `sandhost log` reads: this user's store, a server, or a server's database."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlencode

import msgspec

from sandhost.errors import BadInput, NewerStore, SandhostError, StoreError
from sandhost.storage.log.filter import NO_LAST_ID, Query
from sandhost.util.jsonio import Json

if TYPE_CHECKING:
    from asyncio import Runner

    from sandhost.adapters.servers import ServerLink

# A search of a log that has yet to be indexed can take this long.
_SERVER_SECONDS = 60


class Outage(SandhostError):
    """The log cannot be read now, and may be later."""


class Page(NamedTuple):
    # As they are stored, so that an export loses no field that only a newer server knows.
    records: list[Json]
    has_more: bool
    # Oldest first and with no more: the id up to which the log has been searched, if that is known.
    reached: int = 0


# Takes a query, the most records, and whether the newest come first.
Source = Callable[[Query, int, bool], Page]


def _until(query: Query, last: int) -> Query:
    return msgspec.structs.replace(query, before=min(query.before, last + 1))


def _runner() -> "Runner":
    import asyncio

    import uvloop

    return asyncio.Runner(loop_factory=uvloop.new_event_loop)


@contextlib.contextmanager
def own_store() -> Iterator[Source]:
    from sandhost.home import Home
    from sandhost.storage.query import read_page
    from sandhost.storage.user_file import UserFile

    def read(query: Query, limit: int, newest_first: bool) -> Page:
        last = file.read("SELECT max(id) FROM decisions")[0][0] or 0
        page = read_page(file, _until(query, last), limit, newest_first)
        return Page([msgspec.json.decode(row.json) for row in page.rows], page.has_more, last)

    with contextlib.closing(UserFile(Home.locate().database, mends=False)) as file:
        yield read


def _parameters(query: Query, limit: int, newest_first: bool) -> dict[str, Any]:
    unset = ((), "", 0, math.inf, NO_LAST_ID)
    parameters = {name: value for name, value in msgspec.structs.asdict(query).items() if value not in unset}
    parameters.pop("after", None)
    return parameters | {"limit": limit} | ({} if newest_first else {"after": query.after})


@contextlib.contextmanager
def server(link: "ServerLink") -> Iterator[Source]:
    from sandhost.adapters.servers import new_client
    from sandhost.adapters.servers.link import Refusal, Unreachable

    async def connect() -> Any:
        return new_client(_SERVER_SECONDS)

    def read(query: Query, limit: int, newest_first: bool) -> Page:
        path = f"/v1/decisions?{urlencode(_parameters(query, limit, newest_first), doseq=True, errors='replace')}"
        try:
            answer, _ = runner.run(link.exchange(client, "GET", path))
        except Unreachable as error:
            raise Outage(str(error)) from None
        except Refusal as error:
            # A proxy's refusal may end, and so does the server's for too many requests.
            raise (Outage(str(error)) if error.status in (None, 429) else error) from None
        if not (isinstance(answer, dict) and isinstance(answer.get("decisions"), list)):
            raise SandhostError(f"{link.url} gave no page of a log")
        # With `after`, the server would give the oldest first.
        records = [each for each in answer["decisions"] if each["id"] > query.after]
        return Page(records, answer["next"] is not None and len(records) == len(answer["decisions"]))

    with _runner() as runner:
        client = runner.run(connect())
        try:
            yield read
        finally:
            runner.run(client.close())


@contextlib.contextmanager
def database(url: str, names: Sequence[str]) -> Iterator[Source]:
    """Of the tenants with these names, or else of all."""
    from sandhost.storage.connect import open_database
    from sandhost.storage.log import steps
    from sandhost.storage.log.all_tenants import search_tenants
    from sandhost.util.text import unknown

    async def search(query: Query, limit: int, newest_first: bool) -> Page:
        last = await opened.settled_id()
        # After that, so that it has the tenant of each record.
        tenants = dict(await opened.scan("SELECT id, name FROM tenants"))
        for name in set(names).difference(tenants.values()):
            raise BadInput(unknown("tenant", name, tenants.values()))
        chosen = {tenant for tenant, name in tenants.items() if not names or name in names}
        found, has_more = await steps.run(search_tenants(chosen, _until(query, last), limit, newest_first), opened)
        return Page([{"tenant": tenants[each], **msgspec.json.decode(row.json)} for each, row in found], has_more, last)

    def read(query: Query, limit: int, newest_first: bool) -> Page:
        try:
            return runner.run(search(query, limit, newest_first))
        except StoreError as error:
            raise (error if isinstance(error, NewerStore) else Outage(str(error))) from None

    opened = open_database(url, must_exist=True)
    with _runner() as runner:
        try:
            yield read
        finally:
            runner.run(opened.close())
