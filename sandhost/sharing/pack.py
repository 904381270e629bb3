"""What a source holds: policies at its root, their tests, and modules under `lib/`."""

import difflib
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sandhost.config.entry import Entry
from sandhost.config.folder import is_policy_file
from sandhost.config.lock import FILE_NAME
from sandhost.config.parse import settings_from
from sandhost.config.repository import MOST_BYTES as MOST_CONFIG_BYTES
from sandhost.config.schema import MIB, Mode, PolicySettings
from sandhost.config.toml import parse_toml
from sandhost.errors import BadInput
from sandhost.policies.sources import MODULE_FILE, module_files, read_version
from sandhost.util import jsonio
from sandhost.util.files import decode_text, read_text, replace_text
from sandhost.util.text import byte_size, quoted

MOST_BYTES = 8 * MIB
MOST_FILES = 256
MOST_POLICIES = 32

_CONFIG = "config.toml"


class Pack:
    def __init__(self, commit: str | None = None) -> None:
        self.commit = commit
        # By path from the root.
        self.files: dict[str, str] = {}
        # By policy, from its `config.toml`. They are not in the digest, as the lock file has them whole.
        self.modes: dict[str, Mode] = {}
        self._size = 0

    def wants(self, path: str, size: int, is_link: bool) -> bool:
        """Whether the file is part of a pack. Raises `BadInput` for one that a pack may not have."""
        is_part = bool(MODULE_FILE.fullmatch(path) or re.fullmatch(r"[^./][^/]*\.(?i:lua|star)", path))
        is_part |= path == _CONFIG and not is_link and size <= MOST_CONFIG_BYTES
        if is_link and (is_part or path.partition("/")[0] == "lib"):
            raise BadInput(f"{quoted(path)}: a shared policy cannot use symbolic links")
        if not is_part:
            return False
        if "/" not in path and path != _CONFIG and not re.match(FILE_NAME, path):
            raise BadInput(f"{quoted(path)}: a shared policy's name may have only letters, digits, - _ and .")
        if len(self.files) >= MOST_FILES or self._size + size > MOST_BYTES:
            most = f"{MOST_FILES} files and {byte_size(MOST_BYTES)} of code"
            raise BadInput(f"{quoted(path)} does not fit: a source may have at most {most}")
        self._size += size
        return True

    def put(self, path: str, data: bytes) -> None:
        if path == _CONFIG:
            self.modes = _modes(decode_text(data, path))
        else:
            self.files[path] = decode_text(data, path)

    @property
    def policies(self) -> list[str]:
        return sorted(path for path in self.files if "/" not in path and is_policy_file(path))

    @property
    def digest(self) -> str:
        return hashlib.sha256(jsonio.encode(sorted(self.files.items()))).hexdigest()

    def digests(self, policies: Iterable[str]) -> dict[str, str]:
        """Of each of these that it has, with its modules."""
        entries = (
            Entry(Path(file).stem, Path(file), "added", PolicySettings(), source=self.files[file], modules=self.files)
            for file in policies
            if file in self.files
        )
        return {entry.path.name: read_version(entry).digest for entry in entries}

    def write(self, folder: Path) -> None:
        """Leaves the folder with exactly these files."""
        for stray in [path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()]:
            if stray.is_symlink() or stray.relative_to(folder).as_posix() not in self.files:
                stray.unlink()
        for path, text in self.files.items():
            replace_text(folder / path, text)

    def diff(self, before: "Pack") -> Iterator[str]:
        for path in sorted(before.files.keys() | self.files.keys()):
            old, new = (pack.files.get(path, "").splitlines() for pack in (before, self))
            yield from difflib.unified_diff(old, new, f"old/{path}", f"new/{path}", lineterm="")


def _modes(text: str) -> dict[str, Mode]:
    """All else in the file is for other uses, such as `sandhost push`, and is not read."""
    tables = parse_toml(text, f"the pack's {_CONFIG}").get("policies")
    written = (
        {name: keys for name, keys in tables.items() if isinstance(keys, dict)} if isinstance(tables, dict) else {}
    )
    try:
        modes = {
            name: settings_from(name, {"mode": keys.get("mode", "enforce")}).mode for name, keys in written.items()
        }
    except BadInput as error:
        raise BadInput(f"the pack's {_CONFIG}: policies.{error}") from None
    return {name: mode for name, mode in modes.items() if mode != "enforce"}


def read_folder(folder: Path) -> Pack:
    pack = Pack()
    paths = sorted(folder.iterdir())
    if not (folder / "lib").is_symlink():
        paths += sorted(Path(top, name) for top, more, files in os.walk(folder / "lib") for name in more + files)
    for path in paths:
        name = path.relative_to(folder).as_posix()
        if pack.wants(name, path.lstat().st_size, path.is_symlink()):
            pack.put(name, read_text(path, MOST_BYTES).encode())
    return pack


def read_file(policy: Path) -> Pack:
    """One policy, with its test and the modules that they require."""
    pack = Pack()
    test = policy.with_stem(f"{policy.stem}.test")
    for path in (policy, test) if os.path.lexists(test) else (policy,):
        version = read_version(Entry(path.stem, path, "added", PolicySettings()))
        files = {path.name: version.source} | module_files(path, version)
        pack.files |= {name: text for name, text in files.items() if pack.wants(name, len(text), False)}
    return pack
