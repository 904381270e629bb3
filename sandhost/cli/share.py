"""Commands for other people's policies."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandhost.cli import completion
from sandhost.cli.common import expect_policies, say
from sandhost.errors import BadInput

if TYPE_CHECKING:
    from sandhost.sharing.targets import Target

_yes = click.option("--yes", "-y", is_flag=True, help="Ask nothing. Only what --allow names is granted.")
_allow = click.option(
    "--allow", metavar="PERMISSION", multiple=True, help="Grant this to each policy that asks for it."
)
_ref = click.option("--ref", help="The git branch, tag or full commit. SOURCE#REF does the same.")
_project = click.option(
    "--project",
    "is_shared",
    is_flag=True,
    help="In this repository's .sandhost/, to commit for the team. Without it, among your own.",
)


def _target(is_shared: bool) -> "Target":
    from sandhost.home import Home
    from sandhost.policies.here import Here
    from sandhost.sharing.targets import ProjectTarget, UserTarget

    home = Home.locate()
    return ProjectTarget(home, Here(home).root) if is_shared else UserTarget(home)


def _check_added(target: "Target", names: tuple[str, ...], is_shared: bool) -> None:
    """Where a name is that of another kind of policy, says which."""
    from sandhost.policies.here import Here

    added = {name for pin in target.pins() for name in pin.names}
    for name in (name for name in names if name not in added):
        entry = next((each for each in Here(target.home).listed().values() if each.path.stem == name), None)
        if entry and entry.origin == "added":
            whose, way = ("one that you added", "leave out") if is_shared else ("pinned by the repository", "add")
            raise BadInput(f"{name} is {whose}; {way} --project")
        if entry:
            what = "comes with sandhost" if entry.origin == "bundled" else f"is the file {entry.path}"
            raise BadInput(f"{name} was not added: it {what}. To switch it off, run: sandhost disable {name}")


def _finish(target: "Target") -> None:
    if step := target.next_step():
        say(step)


@click.command()
@click.argument("source", required=False)
@_ref
@_yes
@_allow
@_project
def add(source: str | None, ref: str | None, yes: bool, allow: tuple[str, ...], is_shared: bool) -> None:
    """Add policies from a file, a folder, an https URL or a git URL.

    If SOURCE is a lock file, installs exactly what that pins. With no SOURCE, does so for your own lock file.
    """
    expect_policies()
    from sandhost.cli.review import Consent, Installer
    from sandhost.config.lock import read_lock
    from sandhost.sharing.source import Source

    target = _target(is_shared)
    installer = Installer(target, Consent(yes, allow))
    if source and not source.endswith(".lock"):
        installer.add(Source.parse(source, ref))
    elif is_shared and not source:
        raise BadInput("name a SOURCE to add; `sandhost trust` fetches what the project already pins")
    elif pins := read_lock(lock := Path(source or target.lock)):
        for pin in pins:
            installer.restore(pin)
    else:
        raise BadInput(f"{lock}: does not exist, or pins nothing; name a SOURCE to add")
    _finish(target)


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=completion.added_names)
@_ref
@_yes
@_allow
@_project
def update(names: tuple[str, ...], ref: str | None, yes: bool, allow: tuple[str, ...], is_shared: bool) -> None:
    """Update added policies from their sources.

    Shows the changes first. A policy whose code changes keeps no grant that you do not give again.
    """
    expect_policies()
    from sandhost.cli.review import Consent, Installer
    from sandhost.sharing.added import pin_with
    from sandhost.sharing.source import Source

    target = _target(is_shared)
    _check_added(target, names, is_shared)
    pins = target.pins()
    chosen = {pin.source: pin for pin in [pin_with(pins, name) for name in names] or pins}
    if ref and len(chosen) != 1:
        raise BadInput("--ref is for one source; name one of its policies")
    if not chosen:
        say("This repository pins no policy." if is_shared else "You have added no policy.")
    for pin in chosen.values():
        Installer(target, Consent(yes, allow)).add(Source(pin.source, ref or pin.ref), pin.removed)
    if chosen:
        _finish(target)


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=completion.added_names)
@_project
def remove(names: tuple[str, ...], is_shared: bool) -> None:
    """Remove added policies, with their grants, settings and state."""
    target = _target(is_shared)
    _check_added(target, names, is_shared)
    target.remove(names)
    say(f"Removed {', '.join(names)}")
    _finish(target)


COMMANDS = (add, update, remove)
