"""How an application describes its policies to a `Host`."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, Unpack

from sandhost.config.settings import Setting, read_settings
from sandhost.errors import BadInput
from sandhost.model.catalogue import find_hook
from sandhost.model.permissions import SIMPLE, check_permission

if TYPE_CHECKING:
    from sandhost.policies.trusted import Context

# Returns what a script's hook would, or an awaitable of that.
PythonHook = Callable[[dict[str, Any], "Context"], object]


class Settings(TypedDict, total=False):
    """The keys of a policy's table in `config.toml`."""

    grants: Sequence[str]
    config: Mapping[str, Any]
    on_fault: Literal["continue", "block"]
    mode: Literal["enforce", "ask", "audit"]
    limits: Mapping[str, float]


class Script:
    """A jailed policy with settings of its own. `name` is a path or a bundled name; with `source`, a file name."""

    def __init__(self, name: str | os.PathLike[str], source: str | None = None, **settings: Unpack[Settings]) -> None:
        self.name = name
        self.source = source
        self.settings = dict(settings)


class Transformer(NamedTuple):
    name: str
    hooks: dict[str, PythonHook]
    setup: Callable[["Context"], object] | None
    policies: Sequence[str | os.PathLike[str] | Script]
    settings: dict[str, Any]
    declared: dict[str, Setting] | None
    match: dict[str, Any]


def define_transformer(
    hooks: Mapping[str, PythonHook] | None = None,
    *,
    setup: Callable[["Context"], object] | None = None,
    policies: Sequence[str | os.PathLike[str] | Script] = (),
    name: str = "python",
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    match: Mapping[str, Mapping[str, str | list[str]]] | None = None,
    **table: Unpack[Settings],
) -> Transformer:
    """Trusted Python hooks, async or not, and the jailed `policies` to run after them.

    The hooks hold every permission, unless `grants` names fewer. `settings` and `match` are as a script's.
    """
    by_hook: dict[str, PythonHook] = {}
    for given, function in (hooks or {}).items():
        if not callable(function) or by_hook.setdefault(find_hook(given).name, function) is not function:
            raise BadInput(f'the hook "{given}" must be one function')
    table.setdefault("grants", SIMPLE)
    for grant in table["grants"]:
        check_permission(grant)
    declared = None if settings is None else read_settings(dict(settings))
    return Transformer(name, by_hook, setup, policies, dict(table), declared, dict(match or {}))
