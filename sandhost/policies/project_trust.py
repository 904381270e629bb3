"""Compares what a repository asks for with what the person has trusted."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from sandhost.config.entry import Entry
from sandhost.config.folder import ConfigWarning
from sandhost.config.projects import has_sandhost_folder, main_folder
from sandhost.config.repository import RepositoryFiles
from sandhost.config.trust import Content, Trusted, TrustStore, printable
from sandhost.errors import BadInput
from sandhost.policies.sources import read_version
from sandhost.storage.versions import Version
from sandhost.util import repository


class ProjectTrust:
    def __init__(self, store: TrustStore, root: str, files: RepositoryFiles, own: Mapping[str, Entry]) -> None:
        """`own` has the repository's policies, by their plain names."""
        self.root = root
        self.clone = main_folder(root)
        self.files = files
        self.own = own
        self.records: list[Trusted] = []
        self._store_problem: str | None = None
        try:
            self.records = store.read(self.clone) if has_sandhost_folder(root) else []
        except BadInput as error:
            self._store_problem = str(error)
        matching = [] if files.problems else [each for each in self.records if each.content.terms == self._terms]
        # Those for the content as it is now.
        self.held = [each.content for each in matching]
        # What to compare with; and if none holds, the one whose stricter part stays.
        candidates = matching or self.records
        self.last = min(candidates, key=lambda each: each.branch != self.branch, default=None)

    @cached_property
    def branch(self) -> str:
        head = repository.head_file(self.root)
        return (head and repository.branch(head)) or printable(self.root)

    @cached_property
    def versions(self) -> dict[Path, Version]:
        """Read once, so that what is shown is what is trusted."""
        versions = {}
        for entry in self.own.values():
            with suppress(BadInput):
                versions[entry.path] = read_version(entry)
        return versions

    @cached_property
    def content(self) -> Content:
        own = {
            printable(name): entry.binding(self.versions[entry.path].digest) if entry.path in self.versions else ""
            for name, entry in self.own.items()
        }
        content = Content(msgspec.structs.replace(self.files.layer, source=""), self.files.pins, own)
        # As it would come back from the store, where 60 seconds are 60.0.
        return msgspec.json.decode(msgspec.json.encode(content), type=Content)

    @cached_property
    def _terms(self) -> bytes:
        return self.content.terms

    @property
    def outline(self) -> Content:
        """The content without digests, for which no code is read."""
        return Content(self.files.layer, self.files.pins, dict.fromkeys(self.own, ""))

    def binding(self, name: str) -> str | None:
        """That of an own policy, if it is trusted as it is now."""
        now = self.content.own.get(name) if self.held else None
        return now if now and any(each.own.get(name) == now for each in self.held) else None

    @property
    def is_complete(self) -> bool:
        """Whether `sandhost trust` would add nothing."""
        if not self.held:
            return not (self.records or self.own or self.outline.kinds())
        return all(self.binding(name) for name, binding in self.content.own.items() if binding)

    def warnings(self) -> list[ConfigWarning]:
        """What waits is said in sandhost's words alone."""
        if self.files.problems:
            return self.files.problems
        command = shlex.join(["sandhost", "trust", self.root])
        if self._store_problem:
            return [ConfigWarning(f"{self._store_problem}. Meanwhile this project is not trusted", command)]
        if self.held and not self.is_complete:
            text = (
                "a policy of this project is new or changed, so the model does not get its reasons until you trust it"
            )
        elif self.records and not self.held:
            text = (
                "this project's .sandhost/ has changed since you trusted it. Until you trust the change, its stricter"
                " rules stay, and it loosens, grants and runs nothing"
            )
        elif not self.held and (kinds := self.outline.kinds()):
            listed = " and ".join(filter(None, [", ".join(kinds[:-1]), kinds[-1]]))
            text = f"this project has {listed} for sandhost, which do not hold until you have seen and trusted them"
        else:
            return []
        return [ConfigWarning(text, command, is_mistake=False)]
