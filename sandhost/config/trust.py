"""What the person has trusted of each clone. It is kept among sandhost's data, where the agent may not write."""

import hashlib
import os
from pathlib import Path
from typing import Any, Literal

import msgspec

from sandhost.config.lock import Pin
from sandhost.config.schema import Layer
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.util.files import read_text, replace_text

# The keys that a repository may set for its own policies without trust.
FREE_KEYS = ("config", "mode")


class Content(msgspec.Struct, frozen=True):
    """All that a repository asks for. Comments, order and layout are not part of it."""

    layer: Layer = Layer()
    pins: list[Pin] = []
    # By name: the digest of each of its own policies, with that policy's `config` and `mode`.
    own: dict[str, str] = {}

    @property
    def pinned(self) -> set[str]:
        return {name for pin in self.pins for name in pin.names}

    @property
    def others(self) -> dict[str, dict[str, Any]]:
        """Its tables for the person's policies, and for the bundled ones."""
        ours = self.pinned.union(self.own)
        return {name: keys for name, keys in self.layer.policies.items() if keys and name not in ours}

    @property
    def guarded(self) -> dict[str, dict[str, Any]]:
        """Its tables, less what is empty or holds without trust."""
        tables = {
            name: {
                key: value
                for key, value in keys.items()
                if value not in ({}, []) and not (name in self.own and key in FREE_KEYS)
            }
            for name, keys in self.layer.policies.items()
        }
        return {name: keys for name, keys in tables.items() if keys}

    @property
    def terms(self) -> bytes:
        """What trust is for. Of the policies, only those with grants count: others may be edited freely."""
        guarded = self.guarded
        code = {
            name: self.own[name] if keys.get("grants") else "" for name, keys in guarded.items() if name in self.own
        }
        pins = sorted(self.pins, key=lambda pin: pin.source)
        return msgspec.json.encode([guarded, self.layer.tasks, self.layer.limits, pins, code], order="deterministic")

    def kinds(self) -> list[str]:
        """What in it needs trust, in words that the repository has no say in."""
        keys = {key for table in self.guarded.values() for key in table}
        kinds = {
            "settings": keys - {"grants", "granted_to"} or self.layer.limits,
            "grants": "grants" in keys,
            "tasks": self.layer.tasks,
            "packs of policies": self.pins,
        }
        return [kind for kind, is_there in kinds.items() if is_there]


class Trusted(msgspec.Struct, frozen=True):
    content: Content
    # Where it was given. Trust that is given there again takes its place.
    branch: str
    time: float
    # Names the folder with a copy of its own policies, to show a change against.
    code: str


class Clone(msgspec.Struct):
    format: Literal[1]
    folder: str
    # Newest first.
    trusted: list[Trusted]


class TrustStore:
    def __init__(self, home: Home) -> None:
        # Each change renames a file in it, so its own stamp tells of all.
        self.folder = home.data / "trust"

    def files_of(self, digest: str) -> Path:
        """The folder of a pack."""
        return self.folder.resolve() / "files" / digest

    def _file(self, clone: str) -> Path:
        return self.folder / f"{hashlib.sha256(os.fsencode(clone)).hexdigest()}.json"

    def read(self, clone: str) -> list[Trusted]:
        """Raises `BadInput`."""
        return self.read_file(file).trusted if os.path.lexists(file := self._file(clone)) else []

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.json"))

    def read_file(self, file: Path) -> Clone:
        try:
            return msgspec.json.decode(read_text(file), type=Clone)
        except msgspec.DecodeError as error:
            raise BadInput(f"{file}: not a record of trust that this sandhost can read: {error}") from None

    def write(self, clone: str, trusted: list[Trusted]) -> bool:
        """Says whether there was a record before."""
        existed = os.path.lexists(file := self._file(clone))
        if trusted:
            replace_text(file, msgspec.json.encode(Clone(1, printable(clone), trusted)).decode() + "\n")
        else:
            file.unlink(missing_ok=True)
        return existed


def printable(path: str) -> str:
    """JSON cannot hold a name that is not UTF-8."""
    return os.fsencode(path).decode(errors="replace")
