"""Commands for other people's policies."""

from pathlib import Path

import click

from sandhost.cli.common import say
from sandhost.errors import BadInput

_yes = click.option("--yes", "-y", is_flag=True, help="Ask nothing. Only what --allow names is granted.")
_allow = click.option(
    "--allow", metavar="PERMISSION", multiple=True, help="Grant this to each policy that asks for it."
)
_ref = click.option("--ref", help="The git branch, tag or full commit. SOURCE#REF does the same.")


@click.command()
@click.argument("source", required=False)
@_ref
@_yes
@_allow
def add(source: str | None, ref: str | None, yes: bool, allow: tuple[str, ...]) -> None:
    """Add policies from a file, a folder, an https URL or a git URL.

    With a lock file as SOURCE, or with no SOURCE your own, installs exactly what it pins.
    """
    from sandhost.cli.review import Consent, Installer
    from sandhost.config.lock import read_lock
    from sandhost.home import Home
    from sandhost.sharing.source import Source

    home = Home.locate()
    installer = Installer(home, Consent(yes, allow))
    if source and not source.endswith(".lock"):
        installer.add(Source.parse(source, ref))
        return
    lock = Path(source or home.lock)
    if not (pins := read_lock(lock)):
        raise BadInput(f"{lock}: does not exist, or pins nothing; name a SOURCE to add")
    for pin in pins:
        installer.restore(pin)


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@_ref
@_yes
@_allow
def update(names: tuple[str, ...], ref: str | None, yes: bool, allow: tuple[str, ...]) -> None:
    """Update added policies from their sources.

    Shows the changes first. A policy whose code changes keeps no grant that you do not give again.
    """
    from sandhost.cli.review import Consent, Installer
    from sandhost.config.lock import read_lock
    from sandhost.home import Home
    from sandhost.sharing.added import pin_with
    from sandhost.sharing.source import Source

    home = Home.locate()
    pins = read_lock(home.lock)
    chosen = {pin.source: pin for pin in [pin_with(pins, name) for name in names] or pins}
    if ref and len(chosen) != 1:
        raise BadInput("--ref is for one source; name one of its policies")
    if not chosen:
        say("No policy has been added.")
    for pin in chosen.values():
        Installer(home, Consent(yes, allow)).add(Source(pin.source, ref or pin.ref), pin.removed)


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
def remove(names: tuple[str, ...]) -> None:
    """Remove added policies, with their grants, settings and state."""
    from sandhost.home import Home
    from sandhost.sharing.added import remove_added

    remove_added(Home.locate(), names)
    say(f"Removed {', '.join(names)}")


COMMANDS = (add, update, remove)
