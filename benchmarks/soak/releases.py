"""A tenant's admin, who pushes a policy with its module and rolls back. Both files carry one version number."""

import contextlib
import itertools
import random
from collections.abc import Iterator

from benchmarks.interfaces.hosted import Hosted
from benchmarks.soak.findings import Findings

_POLICY = """local module = require "version"
return {
  match = { ["tool:permission"] = { command = "^version$" } },
  hooks = {
    ["tool:permission"] = function() return { block = true, reason = "versions %d and " .. module.number } end,
  },
}
"""


class Releases:
    def __init__(self, client: Hosted, findings: Findings, seed: int) -> None:
        self._client = client
        self._findings = findings
        self._random = random.Random(f"{seed} releases")
        self._versions = itertools.count(1)
        # By the number of each release that was acknowledged: its version.
        self._acknowledged: dict[int, int] = {}
        # The versions that may be live now; and for each call under way, those that may have been since it began.
        self._possible: set[int] = set()
        self._watchers: dict[object, set[int]] = {}

    @contextlib.contextmanager
    def watching(self) -> Iterator[set[int]]:
        self._watchers[key := object()] = set(self._possible)
        try:
            yield self._watchers[key]
        finally:
            del self._watchers[key]

    async def _post(self, path: str, **body: object) -> tuple[int | None, dict]:
        try:
            return await self._client.request("POST", path, self._client.tokens["admin_token"], json=body)
        except ConnectionError:
            return None, {}

    async def _release(self, path: str, version: int, **body: object) -> bool:
        for possible in (self._possible, *self._watchers.values()):
            possible.add(version)
        status, fields = await self._post(path, message=str(version), **body)
        if status == 200:
            self._possible = {version}
            self._acknowledged |= {fields["release"]: version} if fields["changes"] else {}
        else:
            self._findings.last_refusal = fields
        return status == 200

    def _files(self, version: int) -> dict[str, str]:
        return {"versioned.lua": _POLICY % version, "lib/version.lua": f"return {{ number = {version} }}\n"}

    async def push(self) -> bool:
        return await self._release("/v1/releases", version := next(self._versions), files=self._files(version))

    async def push_broken(self) -> bool:
        """Its good files must never run either."""
        status, _ = await self._post("/v1/releases", files=self._files(next(self._versions)) | {"broken.lua": "((("})
        if status == 200:
            self._findings.violate("a broken release was accepted")
        return status == 422

    async def roll_back(self) -> bool:
        number, version = self._random.choice([*self._acknowledged.items()])
        return await self._release("/v1/rollback", version, number=number)

    async def check_the_history(self) -> None:
        for number, version in self._acknowledged.items():
            _, release = await self._client.request("GET", f"/v1/releases/{number}", self._client.tokens["admin_token"])
            if release.get("message") != str(version):
                self._findings.violate(f"release {number}, of version {version}, is now {release}")
