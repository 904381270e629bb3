"""Shows the settings in force, and where each comes from."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from sandhost.cli.common import say
from sandhost.config.toml import toml_value
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.policies.here import Here, InForce
from sandhost.policies.project import BY_TRUST
from sandhost.policies.sources import read_version


def _masked(value: Any) -> Any:
    """An agent may run these commands, and a setting may hold a token."""
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_masked, value))
    if isinstance(value, str):
        from sandhost.detection import mask_secrets  # slow to import, and often no setting is a text

        return mask_secrets(value)
    return value


def settings_json(settings: Iterable[InForce]) -> list[dict[str, Any]]:
    return [each._replace(value=_masked(each.value))._asdict() for each in settings]


def print_settings(settings: Iterable[InForce]) -> None:
    # What is on and granted everywhere, or comes with all trust, is in the table of `list`.
    usual = ("config.toml", BY_TRUST)
    shown = [each for each in settings if each.source not in usual or each.key not in ("enabled", "grants")]
    if shown:
        say("Settings in force here:")
    for policy, key, value, source in shown:
        say(f"  {f'{policy}: ' if policy else ''}{key} = {toml_value(_masked(value))}  (from {source})")


def settings_here(home: Home) -> list[InForce]:
    """Those of the active policies and of those that this project switches off, and the tasks."""
    try:
        here = Here(home)
    except BadInput:
        return []  # the host says what is wrong, and goes by the last good version
    found: list[InForce] = []
    for entry in here.listed().values():
        digest = None
        with suppress(BadInput):
            digest = read_version(entry).digest if entry.granted else None
        found += here.in_force(entry, digest) if entry.enabled or entry.tables else ()
    return found + here.tasks_in_force()
