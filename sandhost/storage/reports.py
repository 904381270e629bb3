"""The answers to `/v1/decisions` and `/v1/stats`, for a server and for `sandhost ui`."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar, get_args

import msgspec

from sandhost.errors import BadInput
from sandhost.model.catalogue import HOOKS
from sandhost.model.decisions import Verdict
from sandhost.storage.log import steps
from sandhost.storage.log.figures import Figures, Versions, figures
from sandhost.storage.log.filter import NO_LAST_ID, Query
from sandhost.storage.log.search import Page, search
from sandhost.storage.storage import Storage
from sandhost.util import jsonio
from sandhost.util.text import unknown

# A URL's query. A filter that is given several times accepts each value.
Parameters = Mapping[str, str | Sequence[str]]

_Id = Annotated[int, msgspec.Meta(ge=0, le=NO_LAST_ID)]
_Time = Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]
_Values = Annotated[list[str], msgspec.Meta(max_length=32)]
_Parsed = TypeVar("_Parsed", bound=msgspec.Struct)

_LISTS = ("agent", "session", "hook", "user", "verdict", "policy", "rule")
# Their values have no comma, so they can also be listed with commas.
_WITH_COMMAS = ("hook", "verdict")
# With what a policy in audit mode may have wanted.
_VERDICTS = (*get_args(Verdict), "transform", "redact", "context")


class Search(msgspec.Struct, forbid_unknown_fields=True):
    agent: _Values = []
    session: _Values = []
    hook: _Values = []
    user: _Values = []
    verdict: _Values = []
    policy: _Values = []
    rule: _Values = []
    text: str = ""
    audit: bool = False
    faults: bool = False
    since: _Time = 0
    until: _Time | None = None
    # With `after`, the oldest come first.
    after: _Id | None = None
    before: _Id = NO_LAST_ID
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100


class Span(msgspec.Struct, forbid_unknown_fields=True):
    hours: Annotated[float, msgspec.Meta(ge=0.01, le=24 * 366)] = 24


def _parse(parameters: Parameters, kind: type[_Parsed]) -> _Parsed:
    fields: dict[str, object] = {}
    for name, given in parameters.items():
        values = [given] if isinstance(given, str) else given
        if name in _WITH_COMMAS:
            values = ",".join(values).split(",")
        if values := list(filter(None, values)):
            fields[name] = values if name in _LISTS else values[0]
    return jsonio.convert_query(fields, kind)


async def read_page(storage: Storage, query: Query, limit: int, newest_first: bool) -> Page:
    """Oldest first, it ends before any id that a slower writer has yet to commit, so that a cursor misses none."""
    database = storage.backend.database
    if not newest_first:
        query = msgspec.structs.replace(query, before=min(query.before, await database.settled_id() + 1))
    return await steps.run(search(storage.tables, query, limit, newest_first), database)


async def decisions(storage: Storage, parameters: Parameters) -> dict[str, Any]:
    asked = _parse(parameters, Search)
    for name, known in (("verdict", _VERDICTS), ("hook", HOOKS)):
        if wrong := set(getattr(asked, name)).difference(known):
            raise BadInput(f"the query: {unknown(name, min(wrong), known)}")
    fields: dict[str, Any] = msgspec.structs.asdict(asked) | {"after": asked.after or 0}
    fields["until"] = math.inf if asked.until is None else asked.until
    limit = fields.pop("limit")
    page = await read_page(storage, Query(**fields), limit, newest_first=asked.after is None)
    return {"decisions": [row.json for row in page.rows], "next": page.rows[-1].id if page.has_more else None}


async def decision(storage: Storage, id_text: str) -> msgspec.Raw | None:
    if not (id_text.isascii() and id_text.isdigit() and len(id_text) <= 18):
        raise BadInput("a decision's id is a number")
    number = int(id_text)
    page = await read_page(storage, Query(after=number - 1, before=number + 1), 1, newest_first=True)
    return page.rows[0].json if page.rows else None


async def stats(storage: Storage, parameters: Parameters, versions: Versions) -> Figures:
    return await steps.run(figures(storage.tables, _parse(parameters, Span).hours, versions), storage.backend.database)
