"""`install --managed` and `uninstall --managed`. Each yields what it has to say. Standard library only."""

import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.install.admin_layers import ADMIN_LAYERS
from sandhost.install.hook_files import Installation
from sandhost.install.hooklines import EACH_USERS_HOME, choose_home
from sandhost.install.managed import managed_installations
from sandhost.install.ownership import closed_to_others, programs, why_changeable
from sandhost.install.wiring import remove_switches, why_not_running


def as_root(python: str, verb: str, agent: str) -> str:
    """With the whole path, as sudo has a PATH of its own."""
    return f"sudo {shlex.quote(python)} -I -m sandhost {verb} {agent} --managed"


def _place(verb: str, agent: str) -> Installation:
    if agent not in ADMIN_LAYERS:
        raise BadInput(
            f"sandhost knows no administrator's layer in {agent}; --managed is for {', '.join(ADMIN_LAYERS)}"
        )
    (place,) = managed_installations(agent)
    if os.geteuid() != 0:
        raise BadInput(f"only root may change {place.path}; run `{as_root(sys.executable, verb, agent)}`")
    return place


def install(home: Home, agent: str, force: bool) -> Iterator[str]:
    place = _place("install", agent)
    if weakness := why_changeable(programs(), with_contents=True):
        raise BadInput(
            f"every user's agent would run this copy of sandhost, and {weakness}; nothing was changed."
            " Use a copy that only root can change, such as one in a virtual environment in /opt"
        )
    if weakness := why_changeable([place.path]):
        raise BadInput(f"{weakness}, so the hooks in {place.path} could be taken out; nothing was changed")
    yield f"{'Installed' if place.install(EACH_USERS_HOME) else 'Already installed'} in {place.path}"
    # Under sudo, HOME may still be another user's.
    if Path.home().exists() and Path.home().stat().st_uid == 0:
        choose_home(home)
    yield from remove_switches(place) if force else ()
    # A failure, as this is often run by a script whose output nobody reads.
    if problem := why_not_running(place):
        raise BadInput(problem)
    if closed := closed_to_others(programs()):
        yield f"Warning: other users cannot read {closed}, so their hooks fail, and most agents then refuse all work."
    if closed := closed_to_others([place.path]):
        yield f"Warning: other users cannot read {closed}, so their agents will not get these hooks."
    yield ADMIN_LAYERS[agent].strength


def uninstall(agent: str) -> Iterator[str]:
    place = _place("uninstall", agent)
    yield f"Removed from {place.path}" if place.uninstall() else f"Not installed in {place.path}"
