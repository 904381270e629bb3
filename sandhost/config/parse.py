"""Reads `config.toml` into the shapes of `schema`, and names the line of a mistake."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec

from sandhost.config.schema import (
    Config,
    HostSettings,
    Layer,
    Limits,
    LogSettings,
    Mode,
    OnFault,
    PolicySettings,
    Quotas,
    UndoSettings,
)
from sandhost.config.tasks import Task
from sandhost.config.toml import line_of, parse_toml, toml_value
from sandhost.errors import BadInput
from sandhost.model.permissions import check_permission
from sandhost.util.files import check_no_broken_link, read_text
from sandhost.util.text import one_line, unknown

_Table = TypeVar("_Table", bound=msgspec.Struct)
_Parsed = TypeVar("_Parsed")
_CHOICES = {"mode": get_args(Mode), "on_fault": get_args(OnFault)}
_LAYER_KEYS = ("policies", "tasks", "limits")


class _Mistake(Exception):
    def __init__(self, message: str, *keys: str, hint: str = "") -> None:
        self.message = message
        self.keys = keys
        self.hint = hint


def config_text(path: Path) -> str | None:
    """None if there is no such file."""
    try:
        path.stat()
    except FileNotFoundError:
        check_no_broken_link(path)
        return None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    return read_text(path)


def read_config(path: Path) -> Config:
    return parse_config(config_text(path) or "", str(path))


def parse_config(text: str, file: str) -> Config:
    return _parse(text, file, _config)


def parse_layer(text: str, file: str) -> Layer:
    """The `config.toml` of a repository or a pack."""
    return _parse(text, file, lambda document: _layer(document, file))


def _parse(text: str, file: str, read: Callable[[dict[str, Any]], _Parsed]) -> _Parsed:
    try:
        return read(parse_toml(text, file))
    except RecursionError:
        raise BadInput(f"{file}: nested too deeply") from None
    except _Mistake as mistake:
        place = f" (in {'.'.join(one_line(key, 200) for key in mistake.keys)})" if len(mistake.keys) > 1 else ""
        raise BadInput(f"{file}:{line_of(text, mistake.keys)}: {mistake.message}{place}{mistake.hint}") from None


def settings_from(policy: str, table: object, shared: Limits = Limits()) -> PolicySettings:  # noqa: B008 (immutable)
    """From the keys of a policy's table in `config.toml`."""
    try:
        return _config({"limits": msgspec.structs.asdict(shared), "policies": {policy: table}}).policies[policy]
    except _Mistake as mistake:
        raise BadInput(f"{'.'.join(mistake.keys[1:])}: {mistake.message}{mistake.hint}") from None
    except TypeError as error:
        raise BadInput(f"{policy}: {error}") from None


def _config(document: dict[str, Any]) -> Config:
    _check_keys(document, [key for key in Config.__struct_fields__ if key != "written"])
    written = _layer({key: document[key] for key in _LAYER_KEYS if key in document}, "config.toml")
    limits = _convert(written.limits, Limits)
    policies = {
        name: _convert(table | {"limits": written.limits | table.get("limits", {})}, PolicySettings)
        for name, table in written.policies.items()
    }
    projects = {path: _project(path, table) for path, table in _table(document.get("projects", {}), "projects").items()}
    usual = _table(document.get("quotas", {}), "quotas")
    quotas = _quotas(usual, "quotas")
    tenants = {
        name: _quotas(usual | _table(table, "tenants", name), "tenants", name)
        for name, table in _table(document.get("tenants", {}), "tenants").items()
    }
    plain = {"log": LogSettings, "host": HostSettings, "undo": UndoSettings}
    tables = {name: _convert(_table(document.get(name, {}), name), kind, name) for name, kind in plain.items()}
    built = {"limits": limits, "policies": policies, "tasks": written.tasks, "quotas": quotas, "tenants": tenants}
    return Config(**tables | built, projects=projects, written=written)  # type: ignore[arg-type]


def _project(path: str, table: object) -> Layer:
    keys = ("projects", path)
    if not path.startswith(("/", "~")) or "\0" in path:
        raise _Mistake('a project is named by its whole path, as in [projects."~/code/shop".policies.NAME]', *keys)
    return _layer(_table(table, *keys), f"config.toml [projects.{toml_value(path)}]", *keys)


def _layer(document: dict[str, Any], source: str, *above: str) -> Layer:
    if personal := next((key for key in document if key in Config.__struct_fields__ and key not in _LAYER_KEYS), None):
        raise _Mistake(
            f'"{personal}" cannot be set for a project, which has {", ".join(_LAYER_KEYS)}', *above, personal
        )
    _check_keys(document, _LAYER_KEYS, *above)
    tables, tasks, limits = (_table(document.get(key, {}), *above, key) for key in _LAYER_KEYS)
    _convert(limits, Limits, *above, "limits")
    policies = {}
    for name, table in tables.items():
        keys = (*above, "policies", name)
        _convert(_table(_table(table, *keys).get("limits", {}), *keys, "limits"), Limits, *keys, "limits")
        # TOML has dates and JSON has none: a policy sees them as text.
        policies[name] = msgspec.to_builtins(table)
        _check_permissions(_convert(policies[name], PolicySettings, *keys).grants, *keys, "grants")
    return Layer(policies, {name: _task(table, *above, "tasks", name) for name, table in tasks.items()}, limits, source)


def _task(table: object, *keys: str) -> Task:
    _check_permissions([f"run:{keys[-1]}"], *keys)
    if isinstance(line := _table(table, *keys).get("command"), str):
        raise _Mistake(f"a task has no shell, so its command is a list of words{_as_words(line)}", *keys, "command")
    task = _convert(_table(table, *keys), Task, *keys)
    if mistake := task.mistake():
        raise _Mistake(mistake[0], *keys, mistake[1])
    return task


def _as_words(line: str) -> str:
    try:
        words = ["sh", "-c", line] if re.search(r"[|&;<>$`]", line) else shlex.split(line)
    except ValueError:
        return ""
    return f": write {toml_value(words)}"


def _quotas(table: dict[str, Any], *keys: str) -> Quotas:
    quotas = _convert(table, Quotas, *keys)
    _check_permissions((f"fetch:{prefix}" for prefix in quotas.fetch), *keys, "fetch")
    return quotas


def _check_permissions(permissions: Iterable[str], *keys: str) -> None:
    try:
        for permission in permissions:
            check_permission(permission)
    except BadInput as error:
        raise _Mistake(str(error), *keys) from None


def _table(value: object, *keys: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _Mistake(f'"{keys[-1]}" must be a table', *keys)
    return value


def _check_keys(table: dict[str, Any], known: Sequence[str], *keys: str) -> None:
    for key in table:
        if key not in known:
            raise _Mistake(unknown("key", key, known), *keys, key)


def _convert(table: dict[str, Any], kind: type[_Table], *keys: str) -> _Table:
    _check_keys(table, kind.__struct_fields__, *keys)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        message, _, path = str(error).partition(" - at `$.")
        choices = _CHOICES.get(path.rstrip("`"), ())
        hint = f"; it takes {', '.join(map(toml_value, choices))}" if choices else ""
        raise _Mistake(message, *keys, *re.findall(r"[a-z_]+", path), hint=hint) from None
