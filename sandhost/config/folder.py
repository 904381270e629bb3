"""What a folder of policies holds: those that load, and files that look as if they were meant to."""

import os
import re
import shlex
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sandhost.errors import BadInput
from sandhost.model.languages import LANGUAGES
from sandhost.util.files import check_no_broken_link

_SUFFIXES = tuple(LANGUAGES)
_TEST_SUFFIXES = tuple(f".test{suffix}" for suffix in _SUFFIXES)
# As a text editor, a browser or a guess names a policy. Backups, such as NAME.lua.bak, are off on purpose.
_MISNAMED = re.compile(r"(.+)\.(?:(lua|star)(?:\.(?:txt|text|md|rtf)|\s+)|(luau)|starlark|bzl|sky)", re.IGNORECASE)
_OTHER_LANGUAGES = (".py", ".js", ".mjs", ".ts", ".sh", ".rego")
# A repository chooses what its folder holds, and must not be able to stall the host or flood the person.
_MOST_FOLDERS = 64
_MOST_STRAYS = 16


class ConfigWarning(NamedTuple):
    """Something that the person has set up, and that has no effect."""

    text: str
    # A shell command.
    mend: str
    # Whether it is almost surely a mistake, and whether it is a file that does not load.
    is_mistake: bool = True
    is_problem: bool = False

    def __str__(self) -> str:
        return f"{self.text}; run `{self.mend}`"


def is_policy_file(name: str) -> bool:
    # Names with a leading dot are editors' locks and other litter.
    name = name.lower()
    return name.endswith(_SUFFIXES) and not name.endswith(_TEST_SUFFIXES) and name[0] != "."


def policy_name(file: Path) -> str:
    """Of a policy's file, or of its tests'."""
    return re.sub(r"(?i)\.test$", "", file.stem)


def _names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except FileNotFoundError:
        check_no_broken_link(folder)
        return []
    except OSError as error:
        raise BadInput(f"{folder}: {error.strerror}") from None


def policy_files(folder: Path) -> list[Path]:
    return [folder / name for name in _names(folder) if is_policy_file(name)]


def watched_files(folder: Path) -> list[Path]:
    """The policies, and whatever could be or hold a stray."""
    return [folder / name for name in _names(folder) if _looks_like_a_policy(name) or "." not in name]


def _looks_like_a_policy(name: str) -> bool:
    is_script = is_policy_file(name) or name.lower().endswith(_OTHER_LANGUAGES) or _MISNAMED.fullmatch(name)
    return bool(is_script) and name[0] != "."


def _files_below(folder: Path, policies: Path) -> Iterator[Path]:
    for top, folders, names in islice(os.walk(folder), _MOST_FOLDERS):
        is_top = top == str(policies)
        folders[:] = sorted(name for name in folders if name[0] != "." and not (is_top and name == "lib"))
        yield from (Path(top, name) for name in sorted(names) if not (is_top and is_policy_file(name)))
        # `os.walk` does not enter a link, and a linked pack is as easily expected to load as a copied one.
        for linked in filter(Path.is_symlink, (Path(top, name) for name in folders)):
            yield from linked.glob("*") if linked != policies else ()


def strays(policies: Path, around: Path | None = None) -> list[ConfigWarning]:
    """Those in `policies` or just beside it; with `around`, those anywhere in that folder."""
    beside = () if around else sorted(policies.parent.glob("*.*"))
    files = (*filter(lambda path: is_policy_file(path.name), beside), *_files_below(around or policies, policies))
    found = (_stray(path, policies) for path in files if _looks_like_a_policy(path.name))
    return list(islice(found, _MOST_STRAYS))


def _stray(path: Path, policies: Path) -> ConfigWarning:
    if path.name.lower().endswith(_OTHER_LANGUAGES):
        text = f"{path} is not loaded: a policy is NAME.lua or NAME.star"
        return ConfigWarning(text, shlex.join(["sandhost", "new", path.stem]), is_mistake=False)
    name, why = path.name, f"policies must be directly in {policies}"
    if misnamed := _MISNAMED.fullmatch(name):
        name = f"{misnamed[1]}.{misnamed[2] or ('lua' if misnamed[3] else 'star')}"
        why = "a policy's name must end in .lua or .star"
    move = shlex.join(["mv", "-n", str(path), str(policies / name)])
    make = "" if policies.is_dir() else f"{shlex.join(['mkdir', str(policies)])} && "
    return ConfigWarning(f"{path} is not loaded: {why}", make + move)
