"""Checks the settings, the trust and the environment that decide whether an agent runs an installation's hooks."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from sandhost.doctor.finding import Finding, fail, untrusted, warn
from sandhost.install.administering import as_root
from sandhost.install.hook_files import Installation
from sandhost.install.layers import Layer, deciding, gemini_trust_file, read_layer, read_layers, trusts
from sandhost.install.switches import (
    CLAUDE_VARIABLES,
    QWEN_VARIABLES,
    codex_switch,
    is_set,
    switches,
    untrusted_by_codex,
)
from sandhost.library.agents import LAYOUTS
from sandhost.relay.client import MANAGED
from sandhost.util.jsonfile import rough_text
from sandhost.util.repository import up_to_root
from sandhost.util.text import edit_command

# A line of a .env file, as far as the first word of its value.
_ASSIGNMENT = re.compile(r"""^[\ufeff \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:][ \t]*["'`]?(\w+)""", re.MULTILINE)


def install_command(place: Installation) -> str:
    if place.scope == MANAGED:
        pythons = [relay.python for relay in place.relays() if os.path.exists(relay.python)]
        return as_root(min(pythons, default=sys.executable), "install", place.agent)
    if place.project is None:
        return f"sandhost install {place.agent}"
    move = "" if place.project == Path.cwd() else f"cd {shlex.quote(str(place.project))} && "
    return f"{move}sandhost install {place.agent} --project"


def _edit(layer: Layer) -> str:
    return f"sudoedit {shlex.quote(str(layer.path))}" if layer.owner == "admin" else edit_command(layer.path)


def check_switches(place: Installation, starts: list[Path]) -> Iterator[Finding]:
    agent, told = place.agent, set()
    for start in starts:
        layers = read_layers(agent, start)
        where = "" if start == Path.cwd() else f", for a session that is started in {start}"
        for layer in layers:
            if layer.problem and agent in ("codex", "gemini"):
                yield fail(f"{agent}: it cannot start, because of {layer.problem}", _edit(layer))
            elif layer.problem:
                yield warn(f"{agent}: it ignores {layer.problem}")
        for switch in switches(place, layers):
            if str(switch) not in told:
                told.add(str(switch))
                by_hand = switch.layer.owner == "admin" or place.scope == MANAGED
                mend = _edit(switch.layer) if by_hand else f"{install_command(place)} --force"
                yield fail(f"{agent}: hooks are switched off by {switch}{where}", mend)
    for start in starts[:1]:
        layers = read_layers(agent, start)
        yield from _folder_trust(place, start, layers)
        # Those two run an administrator's hooks whatever the variables and the trust.
        if agent in _EXTRAS and not (place.scope == MANAGED and agent in ("claude", "codex")):
            yield from _EXTRAS[agent](place, layers)


def _folder_trust(place: Installation, start: Path, layers: list[Layer]) -> Iterator[Finding]:
    agent = place.agent
    # Gemini runs not even the user's hooks there.
    if not (place.project or agent == "gemini"):
        return
    trust = trusts(agent, start, layers)
    if trust is None:
        yield untrusted(f"{agent}: it runs the hooks in {place.path} only once you have told it to trust {start}")
    elif not trust:
        mend = f"sandhost install {agent} && sandhost uninstall {agent} --project"
        if agent == "gemini":
            variable = "GEMINI_CLI_TRUST_WORKSPACE"
            mend = f"unset {variable}" if os.environ.get(variable) == "false" else edit_command(gemini_trust_file())
        yield fail(f"{agent}: it skips the hooks in {place.path}, as you told it not to trust {start}", mend)


def _variables(agent: str, *variables: str) -> Iterator[Finding]:
    for variable in variables:
        if is_set(os.environ.get(variable)):
            yield fail(f"{agent}: hooks are switched off by {variable} in this shell", f"unset {variable}")


def _qwen(_: Installation, layers: list[Layer]) -> Iterator[Finding]:
    yield from _variables("qwen", *QWEN_VARIABLES)
    folders = [*map(Path, up_to_root(os.getcwd()) or [os.getcwd()]), Path.home()]
    for path in dict.fromkeys(folder / name for folder in folders for name in (".qwen/.env", ".env")):
        for variable, value in _ASSIGNMENT.findall(rough_text(path)):
            if variable in QWEN_VARIABLES and is_set(value):
                yield fail(f"qwen: hooks are switched off by {variable} in {path}", edit_command(path))


def _opencode(place: Installation, _: list[Layer]) -> Iterator[Finding]:
    return _variables("opencode", "OPENCODE_PURE", *(["OPENCODE_DISABLE_PROJECT_CONFIG"] if place.project else []))


def _claude(_: Installation, layers: list[Layer]) -> Iterator[Finding]:
    yield from _variables("claude", *CLAUDE_VARIABLES)
    if (found := deciding(layers, "env", "CLAUDE_CODE_SHELL_PREFIX")) and found[1]:
        yield warn(f"claude: CLAUDE_CODE_SHELL_PREFIX in {found[0].path} has each hook run through {found[1]}")


def _codex(place: Installation, layers: list[Layer]) -> Iterator[Finding]:
    folder = LAYOUTS["codex"].locate("~/.codex")
    for path in sorted(folder.glob("*.config.toml")):
        for switch in codex_switch([read_layer("codex", path, "user")]):
            yield warn(f"codex: under --profile {path.name.removesuffix('.config.toml')}, {switch} switches hooks off")
    if events := ", ".join(untrusted_by_codex(place, layers)):
        problem = f"codex: it skips these hooks in {place.path} until you trust them in its /hooks: {events}"
        has_been_used = any((folder / name).exists() for name in ("sessions", "auth.json"))
        yield fail(problem, "codex") if has_been_used else untrusted(problem)


def _cline(_: Installation, layers: list[Layer]) -> Iterator[Finding]:
    if (found := deciding(layers, "hooksEnabled")) and found[1] is False:
        yield warn(f"cline: hooksEnabled in {found[0].path} switches hooks off in the editor, if not in the terminal")


_EXTRAS = {"claude": _claude, "codex": _codex, "cline": _cline, "qwen": _qwen, "opencode": _opencode}
