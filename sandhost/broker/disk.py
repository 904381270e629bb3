"""`ctx.inspect`, `ctx.keep` and `ctx.read`: the checks of their arguments and grants. `disk/` does the work."""

import posixpath
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from sandhost.broker.call import BrokeredCall, unavailable
from sandhost.detection import mask_secrets
from sandhost.disk import messages
from sandhost.disk.messages import Finding, Reply, Request, Selection, Session
from sandhost.disk.service import Disk
from sandhost.errors import BadInput, PolicyFault
from sandhost.library.globs import escaped, names_file
from sandhost.library.path import contains, normalise
from sandhost.model.decisions import Decision
from sandhost.model.host_calls import ANY_FILE
from sandhost.util.jsonio import Json, as_object
from sandhost.util.text import one_line, quoted

_MOST_PATHS = 5000
_LONGEST_PATH = 4096
_MOST_EXCLUDES = 256
_LOOKING_SECONDS = 3
_COPYING_SECONDS = 6
# Left for the hook to act on the result.
_SPARE_SECONDS = 1
_LONGEST_SUMMARY = 2000
_NOT_MOCKED = "the case mocks no disk"


class _DiskCall(BrokeredCall):
    def _absolute(self, path: str, base: str | None) -> str:
        # No file has such a name, so the answer is the same as for the whole.
        path = path[:_LONGEST_PATH].replace("\0", "\ufffd")
        home = self.caller.event and self.caller.event.home
        return posixpath.join(base or "/", home + path[1:] if home and f"{path}/".startswith("~/") else path)

    def _session(self) -> Session:
        event, root = self.caller.event, self.caller.root
        assert event and root
        spans = [(start, end) for start, end in self.caller.activity]
        return Session(one_line(event.agent), one_line(event.session), root, event.home, spans)

    def _seconds(self, most: float) -> float:
        left = self.caller.seconds_left
        return min(most, max(left - _SPARE_SECONDS, left / 2))

    async def _ask(self, request: Request) -> Reply:
        assert self.broker.network.disk
        return await self.broker.network.disk.ask(request)

    def _mock(self, results: Json, path: str) -> Any:
        """A case may name a path from the project's root."""
        paths = {normalise(self._absolute(key, self.caller.root)): value for key, value in results.items()}
        return paths.get(normalise(path))


class _SelectingCall(_DiskCall):
    def check(self) -> None:
        super().check()
        if len(self.arguments[0]) > _MOST_PATHS:
            raise BadInput(f"it takes at most {_MOST_PATHS} paths")
        self._selections = list(map(self._selection, self.arguments[0]))

    def _selection(self, given: object) -> Selection:
        # In Lua an empty list is an empty table.
        fields = (
            {key: value for key, value in given.items() if value != {}} if isinstance(given, dict) else {"path": given}
        )
        try:
            selection = msgspec.convert(fields, Selection)
        except msgspec.ValidationError as error:
            raise BadInput(one_line(f"each of the paths must be a string or a selection: {error}", 200)) from None
        if len(selection.exclude) > _MOST_EXCLUDES:
            raise BadInput(f"a selection takes at most {_MOST_EXCLUDES} patterns to exclude")
        root, source = self.caller.root, selection.source
        return msgspec.structs.replace(
            selection, path=self._absolute(selection.path, root), source=source and self._absolute(source, root)
        )

    async def _find(self, selections: Sequence[Selection]) -> list[Finding] | str:
        """Or an error. What is found is remembered for `keep`, as asking git again would double the wait."""
        reply = await self._ask(messages.Inspect(self._seconds(_LOOKING_SECONDS), self._session(), list(selections)))
        self._found.update(zip(selections, reply.findings, strict=False))
        return reply.error or reply.findings

    @property
    def _found(self) -> dict[Selection, Finding]:
        found: dict[Selection, Finding] = self.caller.done.setdefault("inspect", {})
        return found

    def describe(self) -> str:
        return " ".join([self._declared.name, *(each.path for each in self._selections)])


class Inspect(_SelectingCall):
    async def perform(self) -> Json:
        found = await self._find(self._selections)
        if isinstance(found, str):
            return {"ok": False, "error": found}
        return {"ok": True, "paths": [msgspec.to_builtins(finding.facts) for finding in found]}

    def mocked(self, results: Json) -> Json:
        """A path that is not mocked is absent."""
        if not results:
            return unavailable(_NOT_MOCKED)
        paths = []
        for each in self._selections:
            facts = self._mock(results, each.path)
            usual = {"path": each.path, "real": normalise(each.path)} | ({} if facts is None else {"exists": True})
            paths.append(usual | as_object(facts))
        return {"ok": True, "paths": paths}


def _withdraw(disk: Disk, copy: int, decision: Decision) -> None:
    """The call will not run, so there is nothing to undo."""
    disk.ask_later(messages.Forget(_COPYING_SECONDS, copy))
    decision.messages = [each for each in decision.messages if not each.text.endswith(f"sandhost undo {copy}")]


class Keep(_SelectingCall):
    async def perform(self) -> Json:
        reply, permissions = await self._keep(), self.broker.permissions
        # The cause, and whether there was anything to keep, are facts of the disk.
        if not (permissions.trusted or "inspect" in permissions):
            return {"ok": False, "error": "no copy could be made"} if reply.error else {"ok": True}
        if reply.error:
            return {"ok": False, "error": reply.error}
        return {"ok": True} | ({"id": str(reply.copy)} if reply.copy else {})

    async def _keep(self) -> Reply:
        disk, caller, found = self.broker.network.disk, self.caller, self._found
        assert disk
        unknown = [each for each in self._selections if each not in found]
        if unknown and isinstance(error := await self._find(unknown), str):
            return Reply(error)
        findings = [found[each] for each in self._selections]
        if problem := next(filter(None, (finding.facts.error for finding in findings)), None):
            return Reply(problem)
        files = [file for finding in findings for file in finding.uncommitted]
        summary = one_line(mask_secrets(caller.summary[: 2 * _LONGEST_SUMMARY]), _LONGEST_SUMMARY)
        seconds, earlier = self._seconds(_COPYING_SECONDS), caller.done.get("keep")
        request = messages.Keep(seconds, self._session(), files, summary, earlier, disk.settings, caller.is_trial)
        reply = await self._ask(request)
        caller.done["keep"] = reply.copy or earlier
        if reply.copy and not earlier:
            caller.done.setdefault("on_block", []).append(partial(_withdraw, disk, reply.copy))
        return reply

    def mocked(self, results: Json) -> Json:
        error = next(filter(None, (self._mock(results, each.path) for each in self._selections)), None)
        return {"ok": False, "error": error} if error else {"ok": True, "id": "1"}


class Read(_DiskCall):
    def check(self) -> None:
        permissions, root = self.broker.permissions, self.caller.root
        self._path = normalise(self._absolute(self.arguments[0], root))
        granted = [each.removeprefix("read:") for each in permissions.held if each.startswith("read:")]
        self._globs = None if permissions.trusted or ANY_FILE in permissions else self._absolutes(granted)
        # With a disk, a path that is not granted may yet be a link to one that is.
        if self._globs is not None and not (self._is_granted() or (granted and self.caller.on_disk)):
            raise self._refusal()

    def _absolutes(self, globs: list[str]) -> list[str]:
        home = self.caller.event and self.caller.event.home
        starts = {
            "/": "/",
            "~/": home and f"{escaped(home)}/",
            "": self.caller.root and f"{escaped(self.caller.root)}/",
        }
        found = []
        for glob in globs:
            mark = next(filter(glob.startswith, starts))
            found += [f"{start}{glob.removeprefix(mark).removeprefix('./')}" for start in filter(None, [starts[mark]])]
        return found

    def _is_granted(self) -> bool:
        return any(names_file(glob, self._path) for glob in self._globs or ())

    def _refusal(self) -> PolicyFault:
        permissions, root = self.broker.permissions, self.caller.root
        for asked in sorted(each for each in permissions.asked if each.startswith("read:")):
            if any(names_file(glob, self._path) for glob in self._absolutes([asked.removeprefix("read:")])):
                return PolicyFault("permission", permissions.refusal(asked))
        path = self._path.removeprefix(f"{root}/")
        return PolicyFault("permission", permissions.refusal(f"read:{path}"))

    async def perform(self) -> Json:
        disk, session = self.broker.network.disk, self._session()
        assert disk
        # Tokens, and other policies' settings and state, are there.
        private = [str(folder) for folder in disk.home if not contains(str(folder), session.root)]
        seconds, is_committed = self._seconds(_LOOKING_SECONDS), self.arguments[1].get("committed") is True
        reply = await self._ask(messages.Read(seconds, session, self._path, is_committed, self._globs, private))
        if reply.is_refused and self._globs is not None and not self._is_granted():
            raise self._refusal()
        if reply.text is None:
            error = f"{quoted(self.arguments[0])}: {reply.error}"
            return {"ok": False, "error": error} | ({"missing": True} if reply.is_missing else {})
        return {"ok": True, "text": reply.text}

    def mocked(self, results: Json) -> Json:
        text = None if self.arguments[1].get("committed") else self._mock(results, self._path)
        if not isinstance(text, str):
            return {"ok": False, "error": f"{quoted(self.arguments[0])}: it is not mocked", "missing": True}
        return {"ok": True, "text": text}
