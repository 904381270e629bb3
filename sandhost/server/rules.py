"""What the operator lays down for every tenant, and a tenant's policies within that."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from sandhost.config.entry import Entry
from sandhost.config.finders import InstalledFinder
from sandhost.config.folder import policy_files
from sandhost.config.lock import read_lock
from sandhost.config.parse import read_config, settings_from
from sandhost.config.schema import MIB, Config, Limits, PolicySettings, Quotas
from sandhost.errors import BadInput, OverQuota
from sandhost.home import Home
from sandhost.model.host_calls import HOST_CALLS
from sandhost.model.permissions import SIMPLE, covers
from sandhost.policies.inspection import try_out
from sandhost.policies.policy import Services
from sandhost.policies.sources import module_files, read_version
from sandhost.resources import BUNDLED_POLICIES
from sandhost.server.releases import Library
from sandhost.server.request import Refused
from sandhost.util.logs import log
from sandhost.util.text import byte_size, quoted

# Ends the names of the operator's policies. A tenant's cannot have it.
OPERATOR = "@operator"
MOST_LIBRARY_BYTES = 8 * MIB

BUNDLED = {path.stem: path for path in policy_files(BUNDLED_POLICIES)}


def entries_of(library: Library, settings_of: Callable[[str], PolicySettings]) -> list[Entry]:
    """A tenant's own policies, enabled or not, and the bundled ones that it has enabled."""
    files = {Path(file).stem: file for file in library.files if "/" not in file}
    modules = {file: text for file, text in library.files.items() if "/" in file}
    entries = []
    for name in sorted(files.keys() | (library.settings.keys() & BUNDLED.keys())):
        settings = settings_of(name)
        if name in files:
            source = library.files[files[name]]
            entries.append(Entry(name, Path(files[name]), "tenant", settings, source=source, modules=modules))
        elif settings.enabled:
            entries.append(Entry(name, BUNDLED[name], "tenant", settings))
    return entries


class Rules(NamedTuple):
    config: Config
    # They hold their code, so a tenant that loads later gets the same.
    policies: list[Entry]

    @classmethod
    async def read(cls, home: Home, services: Services) -> "Rules":
        """Raises `BadInput` unless everything loads."""
        config = read_config(home.config)
        read_lock(home.lock)
        finder, policies = InstalledFinder(home), []
        for warning in finder.warnings(config):
            log.warning("%s", warning)
        for entry in finder.active(config):
            version = read_version(entry)
            held = entry._replace(
                name=entry.name + OPERATOR,
                path=Path(entry.path.name),
                origin=entry.origin if entry.is_foreign else "embedded",
                is_mandatory=True,
                source=version.source,
                modules=module_files(entry.path, version),
            )
            if problem := (await try_out(held, services)).problem:
                raise BadInput(problem)
            policies.append(held)
        return cls(config, policies)

    @property
    def body_bytes(self) -> int:
        return self.config.limits.event_bytes

    def quotas(self, tenant: str) -> Quotas:
        return self.config.tenants.get(tenant, self.config.quotas)

    def check_settings(self, tenant: str, policy: str, table: object) -> None:
        """Raises `BadInput` for what `entries` would cut back."""
        settings, ceilings = settings_from(policy, table, self.config.limits), self.config.limits
        for grant in settings.grants:
            if not self._may_grant(tenant, grant):
                raise BadInput(f"{policy}: grants: the operator does not let this tenant grant {quoted(grant)}")
        for key in Limits.__struct_fields__:
            if getattr(settings.limits, key) > getattr(ceilings, key):
                raise BadInput(f"{policy}: limits.{key}: the operator's ceiling is {getattr(ceilings, key):g}")

    def check_quotas(self, tenant: str, library: Library) -> None:
        quotas, entries = self.quotas(tenant), self.entries(tenant, library)
        if max(len(entries), len(library.settings)) > quotas.policies:
            raise OverQuota("policies", 60)
        needed = sum(entry.settings.limits.memory_mib for entry in entries if entry.enabled)
        if quotas.memory_mib and needed > quotas.memory_mib:
            raise OverQuota("memory_mib", 60)
        if (size := len(msgspec.json.encode(library))) > MOST_LIBRARY_BYTES:
            raise Refused(
                413, f"the policies would take {byte_size(size)}, past the limit of {byte_size(MOST_LIBRARY_BYTES)}"
            )
        if size > quotas.stored_mib * MIB:
            raise OverQuota("stored_mib", 60)

    def entries(self, tenant: str, library: Library) -> list[Entry]:
        entries = entries_of(library, partial(self._settings, tenant, library=library))
        if memory := self.quotas(tenant).memory_mib:
            each = memory / max(1, sum(entry.enabled for entry in entries))
            entries = [entry._replace(settings=entry.settings.within(worker_memory_mib=each)) for entry in entries]
        return entries

    def _settings(self, tenant: str, policy: str, library: Library) -> PolicySettings:
        """The operator may have become stricter since they were stored."""
        settings = settings_from(policy, library.settings.get(policy, {}), self.config.limits)
        grants = tuple(grant for grant in settings.grants if self._may_grant(tenant, grant))
        return msgspec.structs.replace(settings, grants=grants).within(**msgspec.structs.asdict(self.config.limits))

    def _may_grant(self, tenant: str, grant: str) -> bool:
        if (call := HOST_CALLS.get(grant.partition(":")[0])) and call.is_local:
            return True  # here it gives nothing
        return grant in SIMPLE or any(covers(f"fetch:{prefix}", grant) for prefix in self.quotas(tenant).fetch)
