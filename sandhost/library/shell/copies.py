"""Where a command copies, moves or links its operands. What that replaces depends on what is there."""

import re
from typing import NamedTuple

from sandhost.library.shell.model import Command

_PROGRAMS = ("cp", "mv", "ln", "install", "scp", "rsync", "git mv")
_REMOTE = re.compile(r"[^/]+:")
_TARGET = "-t --target-directory"


class Transfer(NamedTuple):
    """The operands, as they are written."""

    sources: list[str]
    target: str
    # The target is known to be a folder.
    is_into: bool
    # What is at the target is kept, or backed up.
    keeps: bool
    # What the sources lack is deleted from the target.
    deletes: bool


class Copy(NamedTuple):
    # One that ends in `/.` stands for what it holds, as for `cp`.
    sources: list[str]
    target: str
    replaces: bool
    deletes: bool
    exclude: list[str]


def transfer_of(command: Command) -> Transfer:
    texts = [word.text for word in command.arguments]
    target = command.value(_TARGET) or (texts.pop() if len(texts) > 1 else ".")
    if command.name == "rsync":
        keeps = command.has("-b --backup --ignore-existing")
    else:
        must_be_forced = command.name in ("ln", "git")
        keeps = command.has("-n --no-clobber -i -b --backup") and command.name not in ("ln", "scp")
        keeps = keeps or (must_be_forced and not command.has("-f --force"))
    deletes = command.name == "rsync" and any(flag.startswith("--del") for flag in command.flags)
    return Transfer(texts, target, command.has(_TARGET), keeps, deletes)


def is_remote(command: Command, text: str) -> bool:
    return command.name in ("scp", "rsync") and _REMOTE.match(text) is not None


def copy_of(command: Command) -> Copy | None:
    if command.program not in _PROGRAMS or not command.files or {"docker", "podman", "nerdctl"} & {*command.via}:
        return None
    sources, target, _, keeps, deletes = transfer_of(command)
    if is_remote(command, target):
        return None
    is_content, is_rsync = command.has("-T --no-target-directory"), command.name == "rsync"
    # So that the name of `host:a.txt` is `a.txt`.
    sources = [each.replace(":", ":/", 1) if is_remote(command, each) else each for each in sources]
    exact = [command.exact(each) + "/." * (is_content or (is_rsync and each.endswith("/"))) for each in sources]
    return Copy(exact, command.exact(target), not keeps, deletes, command.flags.all("--exclude"))
