"""What a policy declares about itself, checked at load."""

import re
from typing import NamedTuple

import msgspec

from sandhost.config.settings import Setting, WrongSetting, read_settings
from sandhost.errors import BadInput, PolicyFault
from sandhost.model.catalogue import find_hook
from sandhost.model.host_calls import WILDCARDS
from sandhost.model.languages import Language
from sandhost.model.permissions import check_permission
from sandhost.policies.filters import Filter, read_filters
from sandhost.util.text import one_line, unknown

_MOST_PERMISSIONS = 64


class Manifest(NamedTuple):
    description: str
    permissions: tuple[str, ...]
    # By hook: the name that the policy gave it, which may be an alias.
    hooks: dict[str, str]
    has_setup: bool
    # None if it declares none, and takes any config.
    settings: dict[str, Setting] | None
    filters: dict[str, Filter]


class _Described(msgspec.Struct):
    # These two give each member's type, by its name.
    keys: dict[str, str]
    hooks: dict[str, str] = {}
    description: str = ""
    permissions: object = None
    settings: object = None
    match: object = None


def read_manifest(described: object, source: str, language: Language) -> Manifest:
    expected = {
        "hooks": language.map_type,
        "description": "string",
        "permissions": language.list_type,
        "settings": language.map_type,
        "match": language.map_type,
        "setup": "function",
    }

    def mistake(message: str, word: str) -> PolicyFault:
        return PolicyFault("load", message, line_of(word, source))

    try:
        policy = msgspec.convert(described, _Described)
    except msgspec.ValidationError as error:
        raise PolicyFault("load", f"the policy's table cannot be read: {error}") from None
    for key, kind in sorted(policy.keys.items()):
        if key not in expected:
            raise mistake(unknown("key", key, expected), key)
        if kind != expected[key]:
            raise mistake(f'"{key}" must be a {expected[key]}, not a {kind}', key)
    if "hooks" not in policy.keys:
        raise mistake(f'the policy has no "hooks" {language.map_type}', "return")

    hooks: dict[str, str] = {}
    for name, kind in sorted(policy.hooks.items()):
        try:
            hook = find_hook(name)
        except BadInput as error:
            raise mistake(str(error), name) from None
        if kind != "function":
            raise mistake(f'the hook "{name}" must be a function, not a {kind}', name)
        if hook.name in hooks:
            raise mistake(f'"{name}" and "{hooks[hook.name]}" are the same hook; keep one', name)
        hooks[hook.name] = name

    permissions = policy.permissions or []
    if not isinstance(permissions, list) or not all(isinstance(permission, str) for permission in permissions):
        raise mistake('"permissions" must be a list of strings', "permissions")
    if len(permissions) > _MOST_PERMISSIONS:
        raise mistake(f"a policy may ask for at most {_MOST_PERMISSIONS} permissions", "permissions")
    for permission in sorted(set(permissions) - WILDCARDS):
        try:
            check_permission(permission)
        except BadInput as error:
            raise mistake(str(error), permission) from None
    try:
        settings = read_settings(policy.settings) if "settings" in policy.keys else None
    except WrongSetting as error:
        raise mistake(str(error), error.key) from None
    try:
        filters = read_filters(policy.match, hooks) if "match" in policy.keys else {}
    except BadInput as error:
        raise mistake(str(error), "match") from None
    has_setup = "setup" in policy.keys
    return Manifest(one_line(policy.description, 200), tuple(permissions), hooks, has_setup, settings, filters)


def line_of(word: str, source: str) -> int:
    """Values carry no positions, so this finds the word as a key or a string, outside comment lines."""
    word = re.escape(word[:200])
    lines = [
        (number, line) for number, line in enumerate(source.split("\n"), 1) if not line.lstrip().startswith(("--", "#"))
    ]
    for pattern in (rf"\b{word}\s*=(?!=)|[\"']{word}[\"']\s*[\]:]", rf"[\"']{word}[\"']", r"^(?:return|policy)\b"):
        matches = re.compile(pattern).search
        if found := [number for number, line in lines if matches(line)]:
            # The policy's table is at the end of the file.
            return found[-1]
    return 1
