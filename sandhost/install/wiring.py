"""`install` and `uninstall` for any agent, hydra too. Each yields what it has to say.

Uninstalling must work when a package is missing, so this module imports only the standard library.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from sandhost.adapters.agents.dialects import AGENTS
from sandhost.config.links import unlink
from sandhost.config.receipts import Receipt, moved_settings, receipts, set_receipt
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.install import hydra
from sandhost.install.hook_files import Installation, installations
from sandhost.install.hooklines import choose_home
from sandhost.install.managed import is_installed, is_machine_managed, managed_installations
from sandhost.install.ownership import check_no_sudo, readable_by_all
from sandhost.install.sites import SITES
from sandhost.library.agents import LAYOUTS
from sandhost.relay import control
from sandhost.util.repository import up_to_root

_RESTART_HYDRA = "Restart the daemon to apply it: hydra daemon restart"
_START_PROXY = "Have the editor start `sandhost acp -- AGENT-COMMAND` in place of the agent."


def start_folders() -> list[Path]:
    """Where the person may start an agent: here, or in this repository's root."""
    return list(dict.fromkeys([Path.cwd(), *map(Path, up_to_root(os.getcwd())[-1:])]))


def advice(agent: str) -> str:
    return SITES[agent].advice if agent in AGENTS else _START_PROXY if agent == "acp" else _RESTART_HYDRA


def _to_install(agent: str, in_project: bool) -> list[Installation]:
    users = installations(agent, None)
    if not in_project:
        return users
    # Copilot looks for hooks in a repository's root only.
    (place,) = installations(agent, start_folders()[-1 if agent == "copilot" else 0])
    if _is_users(place):
        raise BadInput(f"{place.path} holds your own hooks, not a project's; leave out --project, or run it in one")
    return [place]


def _is_users(place: Installation) -> bool:
    """So it is in the home folder, or through a link."""
    return any(place.path.resolve() == each.path.resolve() for each in installations(place.agent, None))


def _to_uninstall(agent: str, in_project: bool) -> list[Installation]:
    """A project's hooks are also found from below."""
    above = [place for folder in up_to_root(os.getcwd()) if in_project for place in installations(agent, Path(folder))]
    nearest = next((place for place in above if not _is_users(place) and place.commands()), None)
    return [nearest] if nearest else _to_install(agent, in_project)


def install(home: Home, agent: str, in_project: bool, force: bool) -> Iterator[str]:
    protected = set(moved_settings(home))

    def installed(path: Path, scope: str, changed: bool) -> str:
        home.create()
        set_receipt(home, path, Receipt(agent, scope, str(path.resolve()), LAYOUTS[agent].moved_paths()))
        return f"{'Installed' if changed else 'Already installed'} in {path}"

    if agent == "hydra":
        yield installed(hydra.config_path(), "user", hydra.install())
    elif agent != "acp":
        places = _to_install(agent, in_project)
        for place in places:
            place.check()
        for place in places:
            with readable_by_all(place.path) if in_project else contextlib.nullcontext():
                changed = place.install(home)
            yield installed(place.path, place.scope, changed)
            yield from remove_switches(place) if force else ()
            if problem := why_not_running(place):
                yield problem
    if is_machine_managed():
        choose_home(home)
    # The host learns what to protect when it starts.
    if set(moved_settings(home)) - protected:
        control.stop(home)


def remove_switches(place: Installation) -> Iterator[str]:
    from sandhost.install.switches import switch_on

    return (f"Removed {switch}" for start in start_folders() for switch in switch_on(place, start))


def why_not_running(place: Installation) -> str | None:
    from sandhost.install.flaws import why_unread
    from sandhost.install.layers import read_layers
    from sandhost.install.switches import switches

    if problem := why_unread(place):
        return f"The hooks do not run yet, because of {problem}."
    for switch in switches(place, read_layers(place.agent, Path.cwd())):
        way = "An administrator must edit that file." if switch.layer.owner == "admin" else "--force removes that."
        return f"The hooks do not run yet, because of {switch}. {way}"
    return None


@contextlib.contextmanager
def _receipts_withdrawn(homes: set[Home], path: Path) -> Iterator[None]:
    """Before the hooks go, or a running Claude Code would be told to keep them. If they stay, so do the receipts."""
    held = {home: each for home in homes for each in receipts(home) if each.path == str(path.resolve())}
    for home in held:
        with contextlib.suppress(OSError):
            set_receipt(home, path, None)
    try:
        yield
    except (BadInput, OSError):
        for home, receipt in held.items():
            set_receipt(home, path, receipt)
        raise


def uninstall(agent: str, in_project: bool) -> Iterator[str]:
    check_no_sudo()
    homes: set[Home] = set()
    # This needs a package that may be broken. The hooks then name their home.
    with contextlib.suppress(Exception):
        homes.add(Home.locate())
    if agent == "hydra":
        removals = {hydra.config_path(): hydra.uninstall}
    elif agent == "acp":
        removals = {}
    else:
        places = _to_uninstall(agent, in_project)
        removals = {place.path: place.uninstall for place in places}
        homes = homes or {relay.home for place in places for relay in place.relays()}
    for path, remove in removals.items():
        with _receipts_withdrawn(homes, path):
            changed = remove()
        yield f"Removed from {path}" if changed else f"Not installed in {path}"
        if changed and agent == "hydra":
            yield _RESTART_HYDRA
    for managed in filter(is_installed, managed_installations(agent)):
        yield f"The administrator's hooks in {managed.path} stay; `sandhost uninstall {agent} --managed` removes those."
    for home in () if in_project else homes:
        yield from unlink(home, agent)
    if agent == "acp":
        yield "To take the proxy out too, have the editor start the agent itself."
