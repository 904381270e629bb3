"""The routes for releases: make one, list them, and go back to one."""

import asyncio
from typing import Annotated, Any

import msgspec

from sandhost.errors import BadInput
from sandhost.server import managing
from sandhost.server.differences import changes
from sandhost.server.exchange import Response, Route, body_as, reply
from sandhost.server.publishing import check, check_base, publish
from sandhost.server.releases import Change, Library, Release
from sandhost.server.replica import STALE_SECONDS, Replica
from sandhost.server.request import Refused, Request
from sandhost.server.rules import BUNDLED, MOST_LIBRARY_BYTES
from sandhost.server.tenant import Caller
from sandhost.util.files import decode_text
from sandhost.util.jsonio import Json, convert_query
from sandhost.util.text import one_line, quoted, unknown

_MOST_FILES = 1024
_LAST = 1 << 62

_Number = Annotated[int, msgspec.Meta(ge=0, le=_LAST)]
_Message = Annotated[str, msgspec.Meta(max_length=500)]


class Push(msgspec.Struct, forbid_unknown_fields=True):
    files: Annotated[dict[str, str], msgspec.Meta(max_length=_MOST_FILES)] = {}
    # If given, these are all the settings of the policies in `files`.
    settings: Annotated[dict[str, Any], msgspec.Meta(max_length=_MOST_FILES)] | None = None
    # Removes the files that are not in `files`; and, if `settings` is given, the settings that are not in it.
    prune: bool = False
    message: _Message | None = None
    # The release that must be live. By default, the one that is when this arrives.
    base: _Number | None = None
    # Only checks it.
    dry_run: bool = False

    def applied_to(self, live: Library) -> Library:
        names = set(map(managing.name_of, self.files))
        kept = {file: text for file, text in live.files.items() if managing.name_of(file) not in names}
        gone = set(map(managing.name_of, kept)) if self.prune else set()
        if self.settings is not None:
            gone |= live.settings.keys() if self.prune else names
        settings = {name: table for name, table in live.settings.items() if name not in gone} | (self.settings or {})
        library = Library(self.files if self.prune else kept | self.files, {k: v for k, v in settings.items() if v})
        known = {*map(managing.name_of, library.files), *BUNDLED}
        if strangers := (self.settings or {}).keys() - known:
            raise BadInput(f"config.toml: {unknown('policy', min(strangers), known)}")
        return library


class Rollback(msgspec.Struct, forbid_unknown_fields=True):
    # By default, the release before the live one.
    number: _Number | None = None
    message: _Message | None = None


class Outcome(msgspec.Struct, omit_defaults=True):
    # The release that is live now.
    release: int
    changes: list[Change]
    policies: list[Json] = []
    # How many seconds other replicas may still take to run it.
    everywhere_in: float = 0
    # The server's files that a push left as they are, as it did not have them.
    kept: list[str] = []
    # For a dry run: what is live, and what would be.
    before: Library | None = None
    after: Library | None = None


class History(msgspec.Struct):
    releases: list[Release]
    # The `before` of the next page.
    next: int | None


class HistoryPage(msgspec.Struct, forbid_unknown_fields=True):
    before: _Number = _LAST
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100


def _checked(push: Push, caller: Caller) -> Push:
    tenant, names = caller.tenant, dict[str, str]()
    for file, text in push.files.items():
        if (other := names.setdefault(managing.name_of(managing.checked_name(file)), file)) != file:
            raise BadInput(f"{other} and {file} have the same name; keep one")
        push.files[file] = decode_text(managing.within_limit(tenant, file, text.encode()), file)
    for name, table in (push.settings or {}).items():
        managing.check_settings(tenant, name, table)
    return push


async def _release(
    replica: Replica,
    caller: Caller,
    live: int,
    before: Library,
    after: Library,
    message: str | None,
    restores: int | None = None,
) -> Outcome:
    """Puts `after` in the place of `before`, unless that is no longer live."""
    release = await publish(replica, caller, lambda _: after, live, message and one_line(message), restores)
    policies = await managing.listing(replica, caller)
    if release is None:
        return Outcome(live, [], policies)
    delay = STALE_SECONDS * replica.shared.backend.database.has_replicas
    return Outcome(release.number, await asyncio.to_thread(changes, before, after, True), policies, delay)


async def push(replica: Replica, request: Request, caller: Caller) -> Response:
    tenant = caller.tenant
    with tenant.admin_admission.request() as take:
        # Twice, as JSON may spell a character at length.
        asked = _checked(body_as(await request.read(2 * MOST_LIBRARY_BYTES, take), Push), caller)
        live, before = await tenant.releases.live()
        check_base(asked.base, live)
        after = asked.applied_to(before)
        if asked.dry_run:
            await check(tenant, before, after)
            outcome = Outcome(live, await asyncio.to_thread(changes, before, after, True), before=before, after=after)
        else:
            outcome = await _release(replica, caller, live, before, after, asked.message)
    outcome.kept = sorted(after.files.keys() - asked.files.keys())
    return reply(outcome)


async def rollback(replica: Replica, request: Request, caller: Caller) -> Response:
    releases = caller.tenant.releases
    with caller.tenant.admin_admission.request() as take:
        asked = body_as(await request.read(managing.SETTINGS_BYTES, take), Rollback)
        live, before = await releases.live()
        if asked.number is None and live < 2:
            raise Refused(404, "there is no earlier release to go back to")
        after = await releases.library(number := live - 1 if asked.number is None else asked.number)
        return reply(await _release(replica, caller, live, before, after, asked.message, number))


async def history(replica: Replica, request: Request, caller: Caller) -> Response:
    page = convert_query(request.query, HistoryPage)
    with caller.tenant.reader_admission.request():
        found = await caller.tenant.releases.newest(page.before, page.limit + 1)
    return reply(History(found[: page.limit], found[page.limit - 1].number if len(found) > page.limit else None))


async def one(replica: Replica, request: Request, caller: Caller) -> Response:
    text, releases = request.parameters["number"], caller.tenant.releases
    if not (text.isascii() and text.isdecimal() and len(text) < 18):
        raise Refused(404, f"there is no release {quoted(text)}")
    with caller.tenant.reader_admission.request():
        after = await releases.library(number := int(text))
        before = await releases.library(number - 1) if number > 1 else Library()
        (release,) = await releases.newest(number + 1, 1)
        before, after = [await asyncio.to_thread(managing.as_seen_by, caller, each) for each in (before, after)]
        diffs = {each.file: each for each in await asyncio.to_thread(changes, before, after, True)}
    # A change of nothing but a secret has no difference for a reader.
    release.changes = list(({each.file: each for each in release.changes} | diffs).values())
    return reply(release)


ROUTES = (
    Route("POST", "/v1/releases", "admin", push, "Make a release, whole or not at all", Push, Outcome),
    Route("POST", "/v1/rollback", "admin", rollback, "Release again what an earlier release held", Rollback, Outcome),
    Route("GET", "/v1/releases", "reader", history, "The releases, newest first", None, History, HistoryPage),
    Route("GET", "/v1/releases/{number}", "reader", one, "One release, with its differences", answer=Release),
)
