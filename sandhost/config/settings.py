"""The settings that a policy declares, and its `config` checked against them."""

from collections.abc import Callable
from typing import Any

import msgspec

from sandhost.errors import BadInput
from sandhost.model.host_calls import ANY_TASK, ANY_URL
from sandhost.model.permissions import check_permission
from sandhost.util import jsonio
from sandhost.util.jsonio import Json
from sandhost.util.text import quoted, unknown

_MOST_SETTINGS = 64
# By type: the wildcard whose permissions such a setting names.
_WILDCARDS = {"task": ANY_TASK, "tasks": ANY_TASK, "url": ANY_URL}


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


# By type: how a message names it, and its test.
TYPES: dict[str, tuple[str, Callable[[object], bool]]] = {
    "string": ("a string", lambda value: isinstance(value, str)),
    "number": ("a number", lambda value: type(value) in (int, float)),
    "integer": ("a whole number", lambda value: type(value) is int),
    "boolean": ("true or false", lambda value: isinstance(value, bool)),
    "table": ("a table", lambda value: isinstance(value, dict)),
    "list": ("a list", lambda value: isinstance(value, list)),
    "strings": ("a list of strings", _is_texts),
    "paths": ("a list of path patterns", _is_texts),
    "commands": ("a list of commands", _is_texts),
    "regex": ("a regular expression", lambda value: isinstance(value, str)),
    "regexes": ("a list of regular expressions", _is_texts),
    "task": ("the name of a task", lambda value: isinstance(value, str)),
    "tasks": ("a list of the names of tasks", _is_texts),
    "url": ("a URL", lambda value: isinstance(value, str)),
}


class Setting(msgspec.Struct, omit_defaults=True):
    type: str
    description: str = ""
    default: Any = None
    # The values that it, or each of its items, may have.
    choices: list[str] | None = None
    # The policy does nothing without it.
    needed: bool = False
    # For `sandhost enable`: a value, or for a task its table in `config.toml`.
    example: Any = None
    # Another setting. If that is given, this one has no default and is not needed.
    unless: str | None = None

    def permissions(self, value: Any) -> list[str]:
        """Those that a policy needs to use the tasks or the URL in `value`."""
        if not (value and self.type in _WILDCARDS):
            return []
        if self.type == "url":
            return [f"fetch:{value.partition('#')[0].partition('?')[0]}"]
        return [f"run:{name}" for name in ([value] if self.type == "task" else value)]

    def checked(self, value: Any) -> Any:
        """Raises `BadInput` with words that follow the setting's name."""
        name, fits = TYPES[self.type]
        if value == {} and fits([]):
            value = []  # in Lua an empty list is an empty table
        if not fits(value):
            hint = f"; write [{quoted(value)}]" if isinstance(value, str) and fits([value]) else ""
            raise BadInput(f"must be {name}{hint}")
        for item in value if isinstance(value, list) else [value]:
            if self.choices is not None and item not in self.choices:
                known = ", ".join(map(quoted, self.choices))
                raise BadInput(f"has an {unknown('value', str(item), self.choices)} (it takes {known})")
        try:
            for permission in self.permissions(value):
                check_permission(permission)
        except BadInput as error:
            raise BadInput(f"must be {name}: {error}") from None
        return value


class WrongSetting(BadInput):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def read_settings(declared: object) -> dict[str, Setting]:
    if not isinstance(declared, dict) or len(declared) > _MOST_SETTINGS:
        raise WrongSetting("settings", f'"settings" must give at most {_MOST_SETTINGS} settings, by name')
    settings = {}
    for key, fields in sorted(declared.items()):
        try:
            setting = settings[key] = jsonio.convert(fields, Setting)
            if setting.type not in TYPES:
                raise BadInput(f"{unknown('type', setting.type, TYPES)} (the types are {', '.join(TYPES)})")
            if setting.unless is not None and setting.unless not in declared:
                raise BadInput(f'"unless" names an {unknown("setting", setting.unless, declared)}')
        except BadInput as error:
            raise WrongSetting(key, f"the setting {quoted(key)}: {error}") from None
        try:
            setting.default = None if setting.default is None else setting.checked(setting.default)
        except BadInput as error:
            raise WrongSetting(key, f"the default of {quoted(key)} {error}") from None
    return settings


def configured(settings: dict[str, Setting] | None, config: Json) -> Json:
    """`config` with the defaults filled in. A policy that declares no settings takes any."""
    if settings is None:
        return config
    values = {
        key: each.default for key, each in settings.items() if each.default is not None and each.unless not in config
    }
    for key, value in config.items():
        if key not in settings:
            raise WrongSetting(key, f"{unknown('setting', key, settings)} (it has {', '.join(settings) or 'none'})")
        try:
            values[key] = settings[key].checked(value)
        except BadInput as error:
            raise WrongSetting(key, f"the setting {quoted(key)} {error}") from None
    return values


def named_permissions(settings: dict[str, Setting] | None, config: Json) -> dict[str, list[str]]:
    """By wildcard that has settings of its kind: the permissions that their values call for."""
    named: dict[str, list[str]] = {}
    for key, setting in (settings or {}).items():
        if setting.type in _WILDCARDS:
            named.setdefault(_WILDCARDS[setting.type], []).extend(setting.permissions(config.get(key)))
    return named


def regular_expressions(settings: dict[str, Setting] | None, config: Json) -> dict[str, list[str]]:
    return {
        key: [config[key]] if setting.type == "regex" else config[key]
        for key, setting in (settings or {}).items()
        if setting.type in ("regex", "regexes") and config.get(key)
    }
