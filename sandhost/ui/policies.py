"""The policies in force in the current folder, in the shape that a server gives a tenant's."""

import asyncio
import contextlib

from sandhost.adapters.servers.link import read_servers
from sandhost.config.entry import Entry, Incomplete
from sandhost.config.toml import toml_value
from sandhost.detection import mask_secrets
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.policies.here import Here
from sandhost.policies.inspection import inspect
from sandhost.policies.needs import Needs
from sandhost.policies.policy import LoadedPolicy, Policy
from sandhost.policies.sources import module_files, read_version
from sandhost.util.jsonio import Json


def _content(entry: Entry) -> tuple[Entry, str]:
    try:
        return entry, read_version(entry).digest
    except BadInput as error:
        return entry, str(error)


def _described(policy: Policy, here: Here) -> Json:
    entry = policy.entry
    described: Json = {
        "name": policy.name,
        "path": str(entry.path),
        "origin": entry.origin,
        "enabled": entry.enabled,
        "mode": entry.settings.mode,
        "in_force": [
            {"setting": mask_secrets(f"{key} = {toml_value(value)}"), "source": source}
            for _, key, value, source in here.in_force(entry, policy.digest)
        ],
    }
    if not isinstance(policy, LoadedPolicy):
        return described | {"problem": policy.problem}
    modules = list(module_files(entry.path, policy.version))
    with contextlib.suppress(OSError):
        files = (entry.path, *(entry.path.parent / module for module in modules))
        # Unlike the time of modification, a copy or an archive cannot set this one.
        described["changed"] = max(file.stat().st_ctime for file in files)
    return described | {
        "modules": modules,
        "description": policy.manifest.description,
        "sha256": policy.digest,
        "hooks": list(policy.hooks),
        "holds": sorted(map(mask_secrets, policy.permissions.held)),
        "lacks": list(map(mask_secrets, policy.permissions.missing)),
        "needs": Needs(policy, here.tasks).summary(),
    }


class LocalPolicies:
    """The page asks every few seconds, so they are loaded in the jail again only when one has changed."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._loading = asyncio.Lock()
        self._contents: list[tuple[Entry, str]] = []
        self._policies: list[Policy] = []

    async def listing(self) -> Json:
        """With a `problem`, there may be policies that it could not list."""
        try:
            here = Here(self._home)
            servers = sorted({mask_secrets(link.url) for link in read_servers(self._home).values()})
        except BadInput as error:
            return {"policies": [], "problem": str(error)}
        try:
            entries, problem = here.entries(), None
        except Incomplete as error:
            entries, problem = here.listed(), str(error)
        async with self._loading:
            if (contents := list(map(_content, entries.values()))) != self._contents:
                self._policies, self._contents = await inspect(entries.values()), contents
        policies = [_described(policy, here) for policy in self._policies]
        warnings = list(map(str, here.warnings()))
        return {"policies": policies, "problem": problem, "warnings": warnings, "servers": servers}

    async def versions(self) -> dict[str, str | None]:
        return {policy["name"]: policy.get("sha256") for policy in (await self.listing())["policies"]}

    def source(self, name: str, module: str | None) -> str | None:
        if (entry := Here(self._home).listed().get(name)) is None:
            return None
        version = read_version(entry)
        text = version.source if module is None else module_files(entry.path, version).get(module)
        return text and mask_secrets(text)
