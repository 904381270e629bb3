"""The settings that a policy declares, and its `config` checked against them."""

from collections.abc import Callable
from typing import Any

import msgspec

from sandhost.errors import BadInput
from sandhost.util import jsonio
from sandhost.util.jsonio import Json
from sandhost.util.text import quoted, unknown

_MOST_SETTINGS = 64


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
}


class Setting(msgspec.Struct, omit_defaults=True):
    type: str
    description: str = ""
    default: Any = None
    # The values that it, or each of its items, may have.
    choices: list[str] | None = None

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
    values = {key: setting.default for key, setting in settings.items() if setting.default is not None}
    for key, value in config.items():
        if key not in settings:
            raise WrongSetting(key, f"{unknown('setting', key, settings)} (it has {', '.join(settings) or 'none'})")
        try:
            values[key] = settings[key].checked(value)
        except BadInput as error:
            raise WrongSetting(key, f"the setting {quoted(key)} {error}") from None
    return values


def regular_expressions(settings: dict[str, Setting] | None, config: Json) -> dict[str, list[str]]:
    return {
        key: [config[key]] if setting.type == "regex" else config[key]
        for key, setting in (settings or {}).items()
        if setting.type in ("regex", "regexes") and config.get(key)
    }
