"""A policy as the roster knows it, before it is read."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from sandhost.config.schema import PolicySettings
from sandhost.definitions import Transformer
from sandhost.errors import BadInput
from sandhost.languages import LANGUAGES

_SUFFIXES = tuple(LANGUAGES)
_TEST_SUFFIXES = tuple(f".test{suffix}" for suffix in _SUFFIXES)


class Entry(NamedTuple):
    name: str
    path: Path
    origin: Literal["own", "bundled", "embedded", "added", "project", "tenant"]
    settings: PolicySettings
    # Why it cannot load, where that is known without reading it.
    problem: str | None = None
    # In place of the file: its text, or hooks written in Python.
    source: str | None = None
    hooks: Transformer | None = None
    # With `source`, in place of the folder: the text of each module, by its path from there.
    modules: dict[str, str] | None = None
    # The digest that its code must have.
    pin: str | None = None

    @property
    def enabled(self) -> bool:
        return self.origin != "bundled" if self.settings.enabled is None else self.settings.enabled

    @property
    def is_foreign(self) -> bool:
        """Someone else wrote it."""
        return self.origin in ("added", "project")

    def grants(self, digest: str | None = None) -> tuple[str, ...]:
        """Those that hold for the code with this digest."""
        bound = self.settings.granted_to
        if self.is_foreign:
            return self.settings.grants if bound and bound == digest else ()
        return ("explain", *(self.settings.grants if bound in (None, digest) else ()))


def is_policy_file(name: str) -> bool:
    # Names with a leading dot are editors' locks and other litter.
    return name.endswith(_SUFFIXES) and not name.endswith(_TEST_SUFFIXES) and name[0] != "."


def policy_files(folder: Path) -> list[Path]:
    try:
        names = sorted(os.listdir(folder))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise BadInput(f"{folder}: {error.strerror}") from None
    return [folder / name for name in names if is_policy_file(name)]
