"""The lock file: where each added policy came from, and the digest of its code."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from sandhost.config.schema import Mode
from sandhost.config.toml import line_of, parse_toml
from sandhost.errors import BadInput
from sandhost.util.files import read_text, replace_text

FILE_NAME = r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,63}\.(?i:lua|star)\Z"

_Digest = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
_Commit = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{40,64}\Z")]
_FileName = Annotated[str, msgspec.Meta(pattern=FILE_NAME)]


class Pin(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """One source."""

    source: str
    ref: str | None = None
    commit: _Commit | None = None
    # Of all its files. It names the folder that holds them.
    sha256: _Digest
    # Policies of this source that the user has removed.
    removed: tuple[_FileName, ...] = ()
    # By file: the digest of the policy with its modules.
    policies: dict[_FileName, _Digest]
    # By policy: the mode that the source ships it in, unless that is "enforce".
    modes: dict[str, Mode] = {}

    @property
    def names(self) -> list[str]:
        return [Path(file).stem for file in self.policies]

    @property
    def version(self) -> str:
        return " ".join(filter(None, [self.ref, (self.commit or self.sha256)[:12]]))


class _Lock(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1]
    sources: list[Pin] = []


def read_lock(path: Path) -> list[Pin]:
    return parse_lock(read_text(path), path) if os.path.lexists(path) else []


def parse_lock(text: str, path: Path) -> list[Pin]:
    try:
        return msgspec.convert(parse_toml(text, str(path)), _Lock).sources
    except msgspec.ValidationError as error:
        raise BadInput(f"{path}:{_line(text, error)}: not a lock file that this sandhost can read: {error}") from None


def _line(text: str, error: msgspec.ValidationError) -> int:
    message, _, place = str(error).partition(" - at `")
    keys = re.findall(r"\.(\w+)", place) + re.findall(r"unknown field `(.*)`", message)
    lines = text.split("\n")
    headers = [number for number, line in enumerate(lines) if line.strip() == "[[sources]]"]
    index = re.search(r"sources\[(\d+)\]", place)
    start = headers[int(index[1])] if index and int(index[1]) < len(headers) else 0
    return start + line_of("\n".join(lines[start:]), keys)


def write_lock(path: Path, pins: list[Pin], new_mode: int = 0o600) -> None:
    import tomlkit

    lock = _Lock(1, sorted(pins, key=lambda pin: pin.source))
    replace_text(path, tomlkit.dumps(msgspec.to_builtins(lock)), new_mode)
