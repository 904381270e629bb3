"""What a policy still needs before it can work, and what granting it a task means."""

import shlex
from collections.abc import Iterable, Iterator, Mapping

from sandhost.config.settings import Setting
from sandhost.config.tasks import Task
from sandhost.config.toml import toml_key, toml_value
from sandhost.model.host_calls import ANY_TASK
from sandhost.model.permissions import PLACEHOLDERS, risk_of
from sandhost.policies.policy import LoadedPolicy

_ANY_COMMAND = {"command": ["PROGRAM", "ARGUMENT"]}


def task_names(permissions: Iterable[str]) -> list[str]:
    return [each.removeprefix("run:") for each in sorted(permissions) if each.startswith("run:") and each != ANY_TASK]


def task_notes(permissions: Iterable[str], tasks: Mapping[str, Task]) -> Iterator[str]:
    """For the person who grants these."""
    for name in task_names(permissions):
        if task := tasks.get(name):
            variables = f", with the agent's {', '.join(task.env)}" if task.env else ""
            yield f'The task "{name}" runs the project\'s code as you{variables}: {shlex.join(task.command)}'
        else:
            yield f'The task "{name}" is not defined yet. Once it is, it runs the project\'s code as you'


class Needs:
    def __init__(self, policy: LoadedPolicy, tasks: Mapping[str, Task]) -> None:
        self._policy = policy
        self._tasks = tasks
        self._declared = policy.manifest.settings or {}
        self.settings = {
            key: setting
            for key, setting in self._declared.items()
            if setting.needed and not (policy.config.get(key) or setting.unless in policy.version.config)
        }
        self.tasks = [name for name in task_names(policy.permissions.wanted) if name not in tasks]
        self.grants = policy.permissions.missing

    def summary(self) -> str | None:
        """Of all but the grants."""
        lacks = [f'the setting "{key}"' for key in self.settings] + [f'the task "{name}"' for name in self.tasks]
        command = shlex.join(["sandhost", "enable", self._policy.name])
        return f"{self._policy.name}: needs {' and '.join(lacks)}; `{command}` shows how" if lacks else None

    def config_lines(self, file: object) -> Iterator[str]:
        """The indented ones are to be pasted."""
        for key, setting in self.settings.items():
            yield f'It needs the setting "{key}" ({setting.description}). In {file}, under {self._table}:'
            yield f"    {self._setting_line(key, setting)}"
            if setting.type in ("task", "tasks", "url"):
                yield "Then run this command again, for the grant that goes with it."
        for name in self.tasks:
            yield f'It needs the task "{name}". Add it to {file}, with a command of your own:'
            yield f"    [tasks.{toml_key(name)}]"
            for key, value in sorted(self._example_task(name).items()):
                yield f"    {toml_key(key)} = {toml_value(value)}"

    def grant_lines(self) -> Iterator[str]:
        for permission in self.grants:
            yield f"It needs the permission {permission}: it could {risk_of(permission)}."
        yield from task_notes([each for each in self.grants if each.removeprefix("run:") in self._tasks], self._tasks)

    @property
    def grant_command(self) -> str:
        return shlex.join(
            ["sandhost", "grant", self._policy.name, *(PLACEHOLDERS.get(each, each) for each in self.grants)]
        )

    @property
    def _table(self) -> str:
        return f"[policies.{toml_key(self._policy.name)}]"

    def _setting_line(self, key: str, setting: Setting) -> str:
        value = toml_value("..." if setting.example is None else setting.example)
        # A table that is written in braces cannot be added to from another line.
        return (
            f"{toml_key(key)} = {value}  # inside its config"
            if self._policy.version.config
            else f"config.{toml_key(key)} = {value}"
        )

    def _example_task(self, name: str) -> Mapping[str, object]:
        for key, setting in self._declared.items():
            if isinstance(setting.example, dict) and f"run:{name}" in setting.permissions(self._policy.config.get(key)):
                return setting.example
        return _ANY_COMMAND
