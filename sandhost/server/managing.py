"""The routes with which a tenant's admin manages its policies."""

import re
from pathlib import Path

from sandhost.config.folder import is_policy_file
from sandhost.config.lock import FILE_NAME
from sandhost.config.schema import KIB
from sandhost.errors import BadInput
from sandhost.policies.policy import LoadedPolicy
from sandhost.policies.sources import MODULE_FILE
from sandhost.server import cluster
from sandhost.server.accounts import Library
from sandhost.server.exchange import Response, reply
from sandhost.server.replica import Replica
from sandhost.server.request import Refused, Request
from sandhost.server.rules import OPERATOR
from sandhost.server.tenant import Tenant
from sandhost.util import jsonio
from sandhost.util.files import decode_text
from sandhost.util.jsonio import Json
from sandhost.util.text import quoted

_SETTINGS_BYTES = 256 * KIB
_DEEPEST_SETTINGS = 32


def _checked(file: str) -> str:
    if not (MODULE_FILE.fullmatch(file) or (re.match(FILE_NAME, file) and is_policy_file(file))):
        raise BadInput(f"{quoted(file)}: a name is NAME.lua, NAME.star or lib/NAME.lua, of letters, digits, - _ and .")
    return file


async def _listing(replica: Replica, tenant: Tenant) -> list[Json]:
    await replica.sync()
    await tenant.catch_up()
    running = {policy.name: policy for policy in tenant.policies}
    listing = []
    for entry in tenant.rules.entries(tenant.account.name, tenant.library) + tenant.rules.policies:
        policy, is_own = running.get(entry.name), not entry.name.endswith(OPERATOR)
        described: Json = {"name": entry.name, "file": entry.path.name, "enabled": entry.enabled}
        if is_own:
            described["settings"] = tenant.library.settings.get(entry.name, {})
        if isinstance(policy, LoadedPolicy):
            described |= {
                "description": policy.manifest.description,
                "sha256": policy.digest,
                "hooks": list(policy.hooks),
            }
            # The operator's may name internal addresses.
            described |= (
                {"holds": sorted(policy.permissions.held), "lacks": policy.permissions.missing} if is_own else {}
            )
        elif policy:
            described["problem"] = policy.problem
        listing.append(described)
    return listing


async def _changed(replica: Replica, tenant: Tenant, name: str) -> Response:
    """Answers once every process of this replica runs the change."""
    await cluster.catch_up(replica, tenant)
    return reply(next((each for each in await _listing(replica, tenant) if each["name"] == name), {"name": name}))


def _name(file: str) -> str:
    return file if "/" in file else Path(file).stem


async def policies(replica: Replica, request: Request, tenant: Tenant) -> Response:
    return reply({"tenant": tenant.account.name, "policies": await _listing(replica, tenant)})


async def put(replica: Replica, request: Request, tenant: Tenant) -> Response:
    file = _checked(request.parameters["file"])
    with tenant.admin_admission.request() as take:
        source = decode_text(await request.read(int(tenant.rules.config.limits.source_kib * KIB), take), file)

        def edit(library: Library) -> Library:
            # NAME.star takes the place of NAME.lua.
            others = {each: text for each, text in library.files.items() if _name(each) != _name(file)}
            return Library(others | {file: source}, library.settings)

        await tenant.change(edit)
    return await _changed(replica, tenant, _name(file))


async def delete(replica: Replica, request: Request, tenant: Tenant) -> Response:
    file = _checked(request.parameters["file"])
    name = _name(file)

    def edit(library: Library) -> Library:
        if file not in library.files and (name not in library.settings or name in map(_name, library.files)):
            raise Refused(404, f"there is no {file}")
        files = {each: text for each, text in library.files.items() if each != file}
        return Library(files, {each: table for each, table in library.settings.items() if each != name})

    with tenant.admin_admission.request():
        await tenant.change(edit, may_grow=False)
        # First, or another process could still run the policy and save its state again.
        await cluster.catch_up(replica, tenant)
        await tenant.usage.forget_state(name)
    return await _changed(replica, tenant, name)


async def put_settings(replica: Replica, request: Request, tenant: Tenant) -> Response:
    name = request.parameters["name"]
    _checked(f"{name}.lua")
    with tenant.admin_admission.request() as take:
        table = jsonio.decode(await request.read(_SETTINGS_BYTES, take))
        if not isinstance(table, dict) or jsonio.deeper_than(table, _DEEPEST_SETTINGS):
            raise BadInput(f"the body must be a JSON object, at most {_DEEPEST_SETTINGS} levels deep")
        tenant.rules.check_settings(tenant.account.name, name, table)
        await tenant.change(lambda library: Library(library.files, library.settings | {name: table}))
    return await _changed(replica, tenant, name)
