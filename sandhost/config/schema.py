"""The shape of `config.toml`."""

import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from sandhost.config.tasks import Task
from sandhost.config.toml import line_of, parse_toml, toml_value
from sandhost.errors import BadInput
from sandhost.model.permissions import check_permission
from sandhost.util.files import check_no_broken_link, read_text
from sandhost.util.text import unknown

KIB = 1 << 10
MIB = 1 << 20
# `sandhost install` enables these.
DEFAULT_GUARDS = ("shell-guard", "protect-files", "secrets")

_Amount = Annotated[float, msgspec.Meta(gt=0, le=1e7)]
_Count = Annotated[int, msgspec.Meta(ge=1)]
_Table = TypeVar("_Table", bound=msgspec.Struct)


class Limits(msgspec.Struct, frozen=True):
    cpu_ms: _Amount = 250
    cpu_ms_per_mib: Annotated[float, msgspec.Meta(ge=0, le=1e7)] = 100
    memory_mib: _Amount = 16
    worker_memory_mib: _Amount = 256
    wall_ms: _Amount = 10_000
    event_mib: _Amount = 32
    depth: Annotated[int, msgspec.Meta(ge=8, le=256)] = 128
    source_kib: _Amount = 1024
    state_kib: _Amount = 1024
    fetch_body_kib: _Amount = 1024
    host_calls: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 16
    log_kib: _Amount = 64
    # How many times running a policy may send the agent back to work.
    resumes: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 3

    @property
    def event_bytes(self) -> int:
        return int(self.event_mib * MIB)

    def cpu_seconds(self, event_size: int) -> float:
        return (self.cpu_ms + self.cpu_ms_per_mib * event_size / MIB) / 1000

    def answer_bytes(self, event_size: int) -> int:
        """Tied to the event, so that a small event cannot make the host unpack a huge answer."""
        return 4 * MIB + 2 * event_size


class PolicySettings(msgspec.Struct, frozen=True):
    enabled: bool | None = None
    grants: tuple[str, ...] = ()
    # The digest of the code that the grants are for.
    granted_to: str | None = None
    config: dict[str, Any] = {}
    on_fault: Literal["continue", "block"] | None = None
    mode: Literal["enforce", "ask", "audit"] = "enforce"
    limits: Limits = Limits()

    def within(self, **ceilings: float) -> "PolicySettings":
        """With each named limit lowered to its ceiling, if it is above that."""
        limits = {key: min(getattr(self.limits, key), ceiling) for key, ceiling in ceilings.items()}
        return msgspec.structs.replace(self, limits=msgspec.structs.replace(self.limits, **limits))


class LogSettings(msgspec.Struct, frozen=True):
    keep_days: _Amount = 30


class UndoSettings(msgspec.Struct, frozen=True):
    keep_days: _Amount = 14
    # All copies together, and those for one call.
    total_mib: _Amount = 4096
    call_mib: _Amount = 512


class HostSettings(msgspec.Struct, frozen=True):
    idle_seconds: _Amount = 900


class Quotas(msgspec.Struct, frozen=True):
    """What one tenant of `sandhost serve` may have."""

    # The URL prefixes within which it may grant `fetch`.
    fetch: tuple[str, ...] = ()
    policies: _Count = 32
    stored_mib: _Amount = 1024
    log_mib: _Amount = 1024
    queue: _Count = 1024
    cpu_cores: _Amount | None = None
    memory_mib: _Amount | None = None
    sessions: _Count | None = None
    requests_per_second: _Amount | None = None


class Config(msgspec.Struct, frozen=True):
    limits: Limits = Limits()
    log: LogSettings = LogSettings()
    host: HostSettings = HostSettings()
    undo: UndoSettings = UndoSettings()
    policies: dict[str, PolicySettings] = {}
    tasks: dict[str, Task] = {}
    quotas: Quotas = Quotas()
    tenants: dict[str, Quotas] = {}

    def settings(self, policy: str) -> PolicySettings:
        return self.policies.get(policy) or PolicySettings(limits=self.limits)

    def tasks_of(self, project: str | None) -> Mapping[str, Task]:
        """Those that may run in the project with this root. The person's own hold in every project."""
        return self.tasks


class _Mistake(Exception):
    def __init__(self, message: str, *keys: str) -> None:
        self.message = message
        self.keys = keys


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
    try:
        return _config(parse_toml(text, file))
    except _Mistake as mistake:
        place = f" (in {'.'.join(mistake.keys)})" if len(mistake.keys) > 1 else ""
        raise BadInput(f"{file}:{line_of(text, mistake.keys)}: {mistake.message}{place}") from None


def settings_from(policy: str, table: object, shared: Limits = Limits()) -> PolicySettings:  # noqa: B008 (immutable)
    """From the keys of a policy's table in `config.toml`."""
    try:
        return _config({"limits": msgspec.structs.asdict(shared), "policies": {policy: table}}).policies[policy]
    except _Mistake as mistake:
        raise BadInput(f"{'.'.join(mistake.keys[1:])}: {mistake.message}") from None
    except TypeError as error:
        raise BadInput(f"{policy}: {error}") from None


def _config(document: dict[str, Any]) -> Config:
    shared = _table(document.get("limits", {}), "limits")
    limits = _convert(shared, Limits, "limits")
    policies = {}
    for name, table in _table(document.get("policies", {}), "policies").items():
        keys = ("policies", name)
        own = _table(_table(table, *keys).get("limits", {}), *keys, "limits")
        # TOML has dates and JSON has none: a policy sees them as text.
        table = {**msgspec.to_builtins(table), "limits": _convert(shared | own, Limits, *keys, "limits")}
        policies[name] = _convert(table, PolicySettings, *keys)
        _check_permissions(policies[name].grants, *keys, "grants")
    usual = _table(document.get("quotas", {}), "quotas")
    quotas = _quotas(usual, "quotas")
    tenants = {
        name: _quotas(usual | _table(table, "tenants", name), "tenants", name)
        for name, table in _table(document.get("tenants", {}), "tenants").items()
    }
    plain = {"log": LogSettings, "host": HostSettings, "undo": UndoSettings}
    tables = {name: _convert(_table(document.get(name, {}), name), kind, name) for name, kind in plain.items()}
    tasks = {name: _task(name, table) for name, table in _table(document.get("tasks", {}), "tasks").items()}
    built = {"limits": limits, "policies": policies, "tasks": tasks, "quotas": quotas, "tenants": tenants}
    return _convert(document | tables | built, Config)


def _task(name: str, table: object) -> Task:
    keys = ("tasks", name)
    _check_permissions([f"run:{name}"], *keys)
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


def _convert(table: dict[str, Any], kind: type[_Table], *keys: str) -> _Table:
    for key in table:
        if key not in kind.__struct_fields__:
            raise _Mistake(unknown("key", key, kind.__struct_fields__), *keys, key)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        message, _, path = str(error).partition(" - at `$.")
        raise _Mistake(message, *keys, *re.findall(r"[a-z_]+", path)) from None
