"""What is checked only of an administrator's hooks."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path

from sandhost.doctor.finding import Finding, fail, note, warn
from sandhost.errors import SandhostError
from sandhost.home import Home
from sandhost.install.admin_layers import ADMIN_LAYERS, usual_path
from sandhost.install.hook_files import Installation
from sandhost.install.layers import read_layers
from sandhost.install.managed import is_installed, is_machine_managed, managed_installations
from sandhost.install.ownership import why_changeable
from sandhost.library.agents import LAYOUTS


def prepare_user(home: Home) -> None:
    """Does what the first call of an administrator's hook would, so that the checks see the guards that it gets."""
    if is_machine_managed():
        from sandhost.config.edit import enable_default_guards

        with contextlib.suppress(SandhostError, OSError):  # the checks of the config and of the hooks report these
            enable_default_guards(home)


def check_redirection(agent: str) -> Iterator[Finding]:
    for place in managed_installations(agent):
        usual = place._replace(path=usual_path(agent))
        if is_installed(usual) and not is_installed(place):
            variable = next(name for name, path in LAYOUTS[agent].moved_by if path == ADMIN_LAYERS[agent].linux)
            yield fail(f"{agent}: {variable} hides the administrator's hooks in {usual.path}", f"unset {variable}")


def check_managed(place: Installation) -> Iterator[Finding]:
    named = [Path(path) for relay in place.relays() for path in (relay.python, relay.script)]
    for path in (place.path, *named):
        if weakness := why_changeable([path]):
            problem = f"{place.agent}: an ordinary user can change the administrator's hooks, as {weakness}"
            yield fail(problem, f"sudo chown root {(at := shlex.quote(str(weakness.path)))} && sudo chmod go-w {at}")
    for layer in read_layers(place.agent, Path.cwd()):
        is_remote = layer.path.name == "remote-settings.json" and layer.settings
        if is_remote and layer.settings.get("managedSourcesBehavior") != "merge":
            yield warn(f"{place.agent}: your organisation's settings, cached in {layer.path}, may replace {place.path}")
    yield note(f"{place.agent}: {ADMIN_LAYERS[place.agent].strength}")
