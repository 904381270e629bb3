"""The routes for single policies. Each change is a release."""

import re
from pathlib import Path
from typing import Annotated

import msgspec

from sandhost.config.folder import is_policy_file
from sandhost.config.lock import FILE_NAME
from sandhost.config.schema import KIB, PolicySettings
from sandhost.detection import mask_secrets
from sandhost.errors import BadInput
from sandhost.policies.policy import LoadedPolicy
from sandhost.policies.sources import MODULE_FILE, module_files
from sandhost.server.differences import texts_of, without_secrets
from sandhost.server.exchange import Response, Route, reply
from sandhost.server.publishing import publish
from sandhost.server.releases import Library
from sandhost.server.replica import Replica
from sandhost.server.request import Refused, Request
from sandhost.server.rules import BUNDLED, OPERATOR
from sandhost.server.tenant import Caller, Tenant
from sandhost.util import jsonio
from sandhost.util.files import decode_text
from sandhost.util.jsonio import Json
from sandhost.util.text import byte_size, quoted

SETTINGS_BYTES = 256 * KIB

_DEEPEST_SETTINGS = 32
# How far back the listing looks for the last change to a policy's code.
_RECENT_RELEASES = 100
_TEXT = b"content-type: text/plain; charset=utf-8\r\nx-content-type-options: nosniff\r\n"


class Version(msgspec.Struct, forbid_unknown_fields=True):
    # By default, the live one.
    release: Annotated[int, msgspec.Meta(ge=1, le=1 << 62)] | None = None


def checked_name(file: str) -> str:
    if not (MODULE_FILE.fullmatch(file) or (re.match(FILE_NAME, file) and is_policy_file(file))):
        raise BadInput(f"{quoted(file)}: a name is NAME.lua, NAME.star or lib/NAME.lua, of letters, digits, - _ and .")
    return file


def name_of(file: str) -> str:
    """NAME.star takes the place of NAME.lua."""
    return file if "/" in file else Path(file).stem


def _source_bytes(tenant: Tenant) -> int:
    return int(tenant.rules.config.limits.source_kib * KIB)


def within_limit(tenant: Tenant, file: str, source: bytes) -> bytes:
    if len(source) > _source_bytes(tenant):
        raise Refused(413, f"{file} is larger than the limit of {byte_size(_source_bytes(tenant))}")
    return source


def check_settings(tenant: Tenant, name: str, table: object) -> None:
    checked_name(f"{name}.lua")
    if not isinstance(table, dict) or jsonio.deeper_than(table, _DEEPEST_SETTINGS):
        raise BadInput(f"a policy's settings must be a JSON object, at most {_DEEPEST_SETTINGS} levels deep")
    tenant.rules.check_settings(tenant.account.name, name, table)


def as_seen_by(caller: Caller, library: Library) -> Library:
    if caller.role == "admin":
        return library
    return Library(
        {file: mask_secrets(text) for file, text in library.files.items()}, without_secrets(library.settings)
    )


async def listing(replica: Replica, caller: Caller) -> list[Json]:
    tenant = caller.tenant
    await replica.sync()
    await tenant.catch_up()
    settings = as_seen_by(caller, Library({}, tenant.library.settings)).settings
    running = {policy.name: policy for policy in tenant.policies}
    listed = []
    for entry in tenant.rules.entries(tenant.account.name, tenant.library) + tenant.rules.policies:
        policy, is_own = running.get(entry.name), not entry.name.endswith(OPERATOR)
        described: Json = {"name": entry.name, "file": entry.path.name, "enabled": entry.enabled}
        described |= {"mode": entry.settings.mode, "offline": entry.settings.offline}
        if is_own:
            described["settings"] = settings.get(entry.name, {})
        if isinstance(policy, LoadedPolicy):
            described |= {
                "description": policy.manifest.description,
                "sha256": policy.digest,
                "hooks": list(policy.hooks),
            }
            if is_own and entry.source is not None:
                described["modules"] = list(module_files(entry.path, policy.version))
            # The operator's may name internal addresses.
            if is_own:
                grants = {"holds": sorted(policy.permissions.held), "lacks": policy.permissions.missing}
                described |= grants if caller.role == "admin" else without_secrets(grants)
        elif policy:
            described["problem"] = (
                policy.problem if is_own and caller.role == "admin" else mask_secrets(policy.problem or "")
            )
        listed.append(described)
    return listed


async def _described(replica: Replica, caller: Caller, name: str) -> Response:
    return reply(next((each for each in await listing(replica, caller) if each["name"] == name), {"name": name}))


async def policies(replica: Replica, request: Request, caller: Caller) -> Response:
    listed = await listing(replica, caller)
    recent = await caller.tenant.releases.newest(caller.tenant.release + 1, _RECENT_RELEASES)
    times = {change.file: release.time for release in reversed(recent) for change in release.changes}
    for policy in (each for each in listed if "modules" in each):
        if changed := max(times.get(file, 0) for file in (policy["file"], *policy["modules"])):
            policy["changed"] = changed
    return reply({"tenant": caller.tenant.account.name, "release": caller.tenant.release, "policies": listed})


async def get(replica: Replica, request: Request, caller: Caller) -> Response:
    file, releases = request.parameters["file"], caller.tenant.releases
    number = jsonio.convert_query(request.query, Version).release
    with caller.tenant.reader_admission.request():
        library = await releases.library(number) if number else (await releases.live())[1]
    only_this = Library({file: library.files[file]} if file in library.files else {}, library.settings)
    text, bundled = texts_of(as_seen_by(caller, only_this)).get(file), BUNDLED.get(name_of(file))
    if text is None and bundled and bundled.name == file and bundled.stem in library.settings:
        text = bundled.read_text()
    if text is None:
        raise Refused(404, f"there is no {quoted(file)}")
    return Response(200, text.encode(), _TEXT)


async def put(replica: Replica, request: Request, caller: Caller) -> Response:
    file = checked_name(request.parameters["file"])
    with caller.tenant.admin_admission.request() as take:
        source = decode_text(await request.read(_source_bytes(caller.tenant), take), file)

        def edit(library: Library) -> Library:
            others = {each: text for each, text in library.files.items() if name_of(each) != name_of(file)}
            return Library(others | {file: source}, library.settings)

        await publish(replica, caller, edit)
    return await _described(replica, caller, name_of(file))


async def delete(replica: Replica, request: Request, caller: Caller) -> Response:
    file = checked_name(request.parameters["file"])
    name = name_of(file)

    def edit(library: Library) -> Library:
        if file not in library.files and (name not in library.settings or name in map(name_of, library.files)):
            raise Refused(404, f"there is no {file}")
        files = {each: text for each, text in library.files.items() if each != file}
        return Library(files, {each: table for each, table in library.settings.items() if each != name})

    with caller.tenant.admin_admission.request():
        # First, or another process could still run the policy and save its state again.
        await publish(replica, caller, edit)
        await caller.tenant.usage.forget_state(name)
    return await _described(replica, caller, name)


async def put_settings(replica: Replica, request: Request, caller: Caller) -> Response:
    name = request.parameters["name"]
    with caller.tenant.admin_admission.request() as take:
        check_settings(caller.tenant, name, table := jsonio.decode(await request.read(SETTINGS_BYTES, take)))
        await publish(replica, caller, lambda library: Library(library.files, library.settings | {name: table}))
    return await _described(replica, caller, name)


_FILE = r"/v1/policies/{file:.+}"
ROUTES = (
    Route("GET", "/v1/policies", "reader", policies, "List policies"),
    Route("PUT", "/v1/policies/{name}/settings", "admin", put_settings, "Replace its settings", PolicySettings),
    Route("GET", _FILE, "reader", get, "A file's source, or the settings as config.toml", None, str, Version),
    Route("PUT", _FILE, "admin", put, "Upload NAME.lua, NAME.star or a module under lib/", str),
    Route("DELETE", _FILE, "admin", delete, "Delete a file, with its settings and state"),
)
