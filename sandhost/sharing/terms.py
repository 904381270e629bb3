"""What a repository asks for, in plain words: one line for each thing, so that a change shows as lines."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from sandhost.config.layers import flattened
from sandhost.config.tasks import Task
from sandhost.config.toml import toml_key, toml_value
from sandhost.config.trust import Content
from sandhost.model.permissions import risk_of

_MEANINGS = {
    ("enabled", True): "is switched on",
    ("enabled", False): "is switched OFF",
    ("mode", "enforce"): "is enforced",
    ("mode", "ask"): "asks, where it would block",
    ("mode", "audit"): "is only audited: it stops nothing",
    ("on_fault", "block"): "blocks when it fails",
    ("on_fault", "continue"): "lets the call through when it fails",
    ("offline", True): "is marked for use offline, which counts only on a server",
    ("offline", False): "is not marked for use offline",
}

# By policy and setting: what that is for.
Descriptions = Mapping[str, Mapping[str, str]]


def describe(content: Content, descriptions: Descriptions, tasks: Mapping[str, Task]) -> Iterator[str]:
    """`tasks` are the person's own."""
    layer, others = content.layer, content.others
    whose = dict.fromkeys(content.pinned, "The pinned") | dict.fromkeys(content.own, "The project's")
    for pin in content.pins:
        yield f"Fetches {pin.source} at {pin.version}, and runs its policies: {', '.join(pin.names)}"
        for name, mode in pin.modes.items():
            yield f"The pinned policy {name} {_MEANINGS['mode', mode]}"
    if whose:
        names = ", ".join(map(toml_key, sorted(whose)))
        yield f"Its policies may give the model their reasons, and so tell the agent what to do next: {names}"
    for name, keys in sorted(layer.policies.items()):
        subject = f"{whose.get(name, 'Your')} policy {toml_key(name)}"
        for line in _table_lines(keys, descriptions.get(name, {}) if name in others else {}):
            yield f"{subject} {line}"
        for task in (each.removeprefix("run:") for each in keys.get("grants", ()) if each.startswith("run:")):
            if task in tasks and task not in layer.tasks:
                yield f"{subject} would run your own task {toml_value(task)}: {_command(tasks[task])}"
    for key, value in sorted(layer.limits.items()):
        yield f"All policies get the limit {key} = {toml_value(value)}"
    for name, task in sorted(layer.tasks.items()):
        details = [
            *(["in place of your own"] if name in tasks else ()),
            *([f"with the agent's {', '.join(task.env)}"] if task.env else ()),
            *([f"for {toml_value(task.files)}"] if task.files else ()),
            f"for up to {task.seconds:g} s",
        ]
        warning = "runs the project's code as you, outside the agent's sandbox"
        yield f"The task {toml_value(name)} {warning} ({', '.join(details)}): {_command(task)}"


def _table_lines(keys: dict[str, Any], descriptions: Mapping[str, str]) -> Iterator[str]:
    for (key, *below), value in sorted(flattened(keys), key=lambda each: each[0]):
        if key == "grants":
            yield from (f"is granted {each}: it could {risk_of(each)}" for each in value)
        elif key == "granted_to":
            yield f"has those grants only for the code {toml_value(value)}"
        elif key == "limits":
            yield f"gets the limit {below[0]} = {toml_value(value)}"
        elif key == "config":
            meaning = f" ({descriptions[below[0]]})" if descriptions.get(below[0]) else ""
            yield f"gets the setting {'.'.join(map(toml_key, below))} = {toml_value(value)}{meaning}"
        else:
            yield _MEANINGS[key, value]


def _command(task: Task) -> str:
    """A line break in a word must not pass for a space."""
    return shlex.join(task.command) if all(map(str.isprintable, task.command)) else toml_value(task.command)
