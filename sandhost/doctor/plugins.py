"""Checks that a plugin file is the one that this release writes, and that its agent will load it."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from sandhost.doctor.finding import Finding, fail, warn
from sandhost.doctor.switches import install_command
from sandhost.install import plugins
from sandhost.install.hook_files import Installation, PluginInstallation
from sandhost.install.hooklines import read_own_file
from sandhost.util.jsonfile import rough_text
from sandhost.util.text import edit_command

_CHANGED = "has been changed, or is from another release"


def check_plugin(place: Installation) -> Iterator[Finding]:
    agent, again = place.agent, install_command(place)
    if place.adds_cline_plugin and not plugins.is_intact(path := plugins.cline_plugin(), agent, place.scope):
        problem = _CHANGED if path.exists() else "is missing, so a refusal ends the run and no output is redacted"
        yield warn(f"{agent}: sandhost's plugin {path} {problem}; run `{again}`")
    if not isinstance(place, PluginInstallation):
        return
    if not plugins.is_intact(place.plugin, agent, place.scope):
        yield fail(f"{agent}: the plugin {place.plugin} {_CHANGED}", again)
    if place.project and read_own_file(place.path) != plugins.loader_text(agent):
        yield fail(f"{agent}: the plugin {place.path} {_CHANGED}", again)
    if agent == "pi":
        yield from _ignored_by_pi(place)


def _ignored_by_pi(place: Installation) -> Iterator[Finding]:
    """pi obeys the ignore files in its folder of extensions."""
    is_ignored, by = False, place.path
    for file in map(place.path.with_name, (".gitignore", ".ignore", ".fdignore")):
        for line in map(str.strip, rough_text(file).splitlines()):
            if fnmatchcase(place.path.name, line.removeprefix("!").removeprefix("**").removeprefix("/")):
                is_ignored, by = not line.startswith("!"), file
    if is_ignored:
        yield fail(f"pi: it skips {place.path}, which {by} tells it to ignore", edit_command(by))
