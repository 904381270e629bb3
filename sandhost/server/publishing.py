"""Makes a release: all of it is checked first, and then it goes live in one write."""

from collections.abc import Callable

from sandhost.server import cluster
from sandhost.server.differences import changes
from sandhost.server.releases import Library, Release
from sandhost.server.replica import Replica
from sandhost.server.request import Refused
from sandhost.server.tenant import Caller, Tenant

Edit = Callable[[Library], Library]


async def check(tenant: Tenant, before: Library, after: Library) -> None:
    """Raises unless it is within the quotas, and all that it touches loads."""
    name, rules = tenant.account.name, tenant.rules
    # An operator who lowers a quota must leave the tenant a way to get below it.
    if not (after.files.items() <= before.files.items() and after.settings.items() <= before.settings.items()):
        rules.check_quotas(name, after)
    old = {entry.name: entry for entry in rules.entries(name, before)}
    for entry in rules.entries(name, after):
        was = old.get(entry.name)
        is_touched = was != entry and (entry.enabled or not was or was.source != entry.source)
        if is_touched and (problem := await tenant.problem_of(entry)):
            raise Refused(422, problem)


def check_base(base: int | None, live: int) -> None:
    if base not in (None, live):
        raise Refused(409, f"this was prepared on release {base}, but now release {live} is live; nothing was changed")


async def publish(
    replica: Replica,
    caller: Caller,
    edit: Edit,
    base: int | None = None,
    message: str | None = None,
    restores: int | None = None,
) -> Release | None:
    """None if it would change nothing. Returns once every process of this replica runs it.

    With `base`, it is refused unless that release is live. Without, it is made on top of whichever is.
    """
    tenant = caller.tenant
    async with tenant.changing:
        while True:
            live, before = await tenant.releases.live()
            check_base(base, live)
            if (after := edit(before)) == before:
                release = None
                break
            await check(tenant, before, after)
            release = Release(live + 1, 0, changes(before, after), caller.user, message, restores)
            if await tenant.releases.add(release, after):
                break
    await cluster.catch_up(replica, tenant)
    return release
