"""The settings that keep an agent from running sandhost's hooks, and how to take them back."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import NamedTuple

from sandhost.adapters.agents.dialect import Moment
from sandhost.config.receipts import receipts
from sandhost.home import Home
from sandhost.install.flaws import flaws, is_as_written, why_unread
from sandhost.install.hook_files import Handler, Installation
from sandhost.install.layers import Layer, deciding, read_layer, read_layers
from sandhost.install.toml_settings import edit_toml
from sandhost.library.agents import LAYOUTS
from sandhost.relay.client import MANAGED
from sandhost.util.jsonfile import LENIENT, dig, edit_json
from sandhost.util.jsonio import as_list

# The variables behind `claude --bare` and `claude --safe-mode`.
CLAUDE_VARIABLES = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")
QWEN_VARIABLES = ("QWEN_CODE_SIMPLE", "QWEN_CODE_SAFE_MODE")


class Switch(NamedTuple):
    layer: Layer
    key: tuple[str, ...]
    # Where the key holds a list of disabled hooks: those that are sandhost's.
    items: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{'.'.join(self.key)} in {self.layer.path}"

    def take_back(self) -> None:
        path, (*parents, name) = self.layer.path, self.key
        with edit_toml(path) if path.suffix == ".toml" else edit_json(path, LENIENT) as file:
            holder = reduce(getitem, parents, file.document)
            if self.items:
                holder[name] = [item for item in holder[name] if item not in self.items]
            else:
                del holder[name]


def is_set(variable: object) -> bool:
    return str(variable).strip().lower() in ("1", "true", "yes", "on")


def _set_to(layers: list[Layer], value: bool, *key: str) -> Iterator[Switch]:
    """The switch, if the strongest layer that sets `key` gives it this value."""
    if (found := deciding(layers, *key)) and found[1] is value:
        yield Switch(found[0], key)


def _listing(layers: list[Layer], names: set[str], *key: str) -> Iterator[Switch]:
    for layer in layers:
        if items := tuple(name for name in names if name in as_list(dig(layer.settings, *key))):
            yield Switch(layer, key, items)


def _owned_by(layers: list[Layer], *owners: str) -> list[Layer]:
    return [layer for layer in layers if layer.owner in owners]


def _only_managed_hooks(layers: list[Layer]) -> Iterator[Switch]:
    yield from _set_to(_owned_by(layers, "admin"), True, "allowManagedHooksOnly")
    yield from _set_to(_owned_by(layers, "admin"), True, "strictPluginOnlyCustomization")
    yield from _listing(_owned_by(layers, "admin"), {"hooks"}, "strictPluginOnlyCustomization")


def _claude(layers: list[Layer], _: Installation) -> Iterator[Switch]:
    yield from _set_to(layers, True, "disableAllHooks")
    yield from _only_managed_hooks(layers)
    # A project may not set these.
    for variable in CLAUDE_VARIABLES:
        if (found := deciding(_owned_by(layers, "user", "admin"), "env", variable)) and is_set(found[1]):
            yield Switch(found[0], ("env", variable))


def codex_switch(layers: list[Layer]) -> Iterator[Switch]:
    yield from _set_to(layers, False, "features", "hooks" if deciding(layers, "features", "hooks") else "codex_hooks")


def _codex(layers: list[Layer], place: Installation) -> Iterator[Switch]:
    yield from codex_switch(layers)
    yield from _set_to(_owned_by(layers, "admin"), True, "allow_managed_hooks_only")
    for handler in place.handlers():
        for key in _codex_keys(place, handler):
            yield from _set_to(_owned_by(layers, "user"), False, "hooks", "state", key, "enabled")


def _gemini(layers: list[Layer], place: Installation) -> Iterator[Switch]:
    yield from _set_to(layers, False, "hooksConfig", "enabled")
    names = {str(handler.fields.get("name") or handler.command) for handler in place.handlers()}
    yield from _listing(layers, names, "hooksConfig", "disabled")
    # Objects are merged, but any other value replaces the hooks of the weaker layers.
    for layer in reversed(layers):
        if layer.path == place.path:
            break
        if not isinstance(layer.settings.get("hooks", {}), dict):
            yield Switch(layer, ("hooks",))


def _copilot(layers: list[Layer], place: Installation) -> Iterator[Switch]:
    yield from _set_to(layers, True, "disableAllHooks")
    yield from _set_to([read_layer("copilot", place.path, place.scope)], True, "disableAllHooks")
    yield from _only_managed_hooks(layers)
    keys = {_sha256(f"{handler.event}\0{_compact(handler.fields)}") for handler in place.handlers()}
    yield from _listing(_owned_by(layers, "user"), keys, "disabledHooks")


def _qwen(layers: list[Layer], _: Installation) -> Iterator[Switch]:
    yield from _set_to(layers, True, "disableAllHooks")
    # Its sandbox for tools runs no hooks. A project may not set it.
    if found := deciding(_owned_by(layers, "user", "admin"), "tools", "executionSandbox"):
        yield Switch(found[0], ("tools", "executionSandbox"))


def _pi(layers: list[Layer], place: Installation) -> Iterator[Switch]:
    """Of the `extensions` in the same scope, `-PATH` wins over `+PATH`, and that over `!GLOB`."""
    paths = (str(place.path), f"extensions/{place.path.name}", f"./extensions/{place.path.name}")
    for layer in _owned_by(layers, "project" if place.project else "user"):
        items = [item for item in as_list(layer.settings.get("extensions")) if isinstance(item, str)]
        names = {f"-{path}" for path in paths}
        if not any(f"+{path}" in items for path in paths):
            globs = (item for item in items if item.startswith("!"))
            names |= {item for item in globs if any(fnmatchcase(path, item[1:]) for path in (*paths, place.path.name))}
        yield from _listing([layer], names, "extensions")


_FINDERS: dict[str, Callable[[list[Layer], Installation], Iterator[Switch]]] = {
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
    "copilot": _copilot,
    "qwen": _qwen,
    "pi": _pi,
}


def switches(place: Installation, layers: list[Layer]) -> list[Switch]:
    found = list(_FINDERS[place.agent](layers, place)) if place.agent in _FINDERS else []
    return _despite_administrator(place, layers, found) if place.scope == MANAGED else found


def _despite_administrator(place: Installation, layers: list[Layer], found: list[Switch]) -> list[Switch]:
    """Those of the switches that also hold for an administrator's hooks."""
    if place.agent == "claude":
        return list(_set_to(_owned_by(layers, "admin"), True, "disableAllHooks"))
    if place.agent == "codex":
        return list(codex_switch(layers))
    return [] if place.agent == "copilot" else found


def switch_on(place: Installation, start: Path) -> Iterator[Switch]:
    """Takes back and yields each switch that applies in `start`, but for the administrator's."""
    # One at a time, as each may have hidden another in a weaker layer.
    while own := [each for each in switches(place, read_layers(place.agent, start)) if each.layer.owner != "admin"]:
        own[0].take_back()
        yield own[0]


def _compact(value: object, sort_keys: bool = False) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, sort_keys=sort_keys)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _codex_event(handler: Handler) -> str:
    return re.sub(r"\B[A-Z]", r"_\g<0>", handler.event).lower()


def _codex_keys(place: Installation, handler: Handler) -> list[str]:
    paths = dict.fromkeys([place.path, place.path.parent.resolve() / place.path.name])
    return [":".join(map(str, (path, _codex_event(handler), *handler.position))) for path in paths]


def untrusted_by_codex(place: Installation, layers: list[Layer]) -> Iterator[str]:
    """The events whose hook the person has not trusted in its present form."""
    for handler in place.handlers():
        identity = handler.entry | {"event_name": _codex_event(handler), "hooks": [{"async": False} | handler.fields]}
        digest = f"sha256:{_sha256(_compact(identity, sort_keys=True))}"
        keys = _codex_keys(place, handler)
        found = [deciding(_owned_by(layers, "user"), "hooks", "state", key, "trusted_hash") for key in keys]
        if not any(each and each[1] == digest for each in found):
            yield handler.event


def refusal_of_change(home: Home, file: str) -> str | None:
    """Why a running Claude Code must not take up the settings that are now in `file`, its event's `file_path`."""
    if not file.endswith(".json") or "\0" in file:
        return None
    path = Path(file)
    installed = {receipt.path: receipt for receipt in receipts(home) if receipt.agent == "claude"}
    receipt = installed.get(os.path.realpath(path))
    place = Installation("claude", path, receipt.scope if receipt else "project")
    is_users = place.scope == "user" or path == LAYOUTS["claude"].locate("~/.claude/settings.json")
    # With its neighbours, as to take a `false` out of one file brings a `true` in a weaker one to life.
    layers = [] if is_users else _owned_by(read_layers("claude", path.parent.parent), "user", "project")
    if all(layer.path != path for layer in layers):
        layers.append(read_layer("claude", path, "user" if is_users else "project"))
    for switch in _claude(layers, place):
        return f"{switch} would switch sandhost's hooks off"
    return _loss(place, home) if receipt else None


def _loss(place: Installation, home: Home) -> str | None:
    if problem := why_unread(place):
        return f"sandhost's hooks would be dropped, because of {problem}"
    for event, flaw in flaws(place):
        # It judges nothing, and earlier releases did not write it.
        if place.events[event].moment is not Moment.WAITING:
            return f"sandhost's {event} hook in {place.path} {flaw}"
    for event, command in place.every_command():
        if event in place.events and not is_as_written(place, event, command, home):
            return f"sandhost's {event} hook in {place.path} now runs something else"
    return None
