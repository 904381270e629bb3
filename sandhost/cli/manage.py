"""Commands that show and change which policies run, and with what rights."""

import contextlib
from typing import TYPE_CHECKING

import click

from sandhost.cli.common import expect_policies, json_option, print_json, print_table, run_async, say
from sandhost.errors import BadInput
from sandhost.util.text import unknown

if TYPE_CHECKING:
    from sandhost.config.entry import Entry
    from sandhost.home import Home


def _installed() -> tuple["Home", dict[str, "Entry"]]:
    from sandhost.config.finders import InstalledFinder
    from sandhost.config.projects import project_rosters
    from sandhost.config.schema import read_config
    from sandhost.home import Home, hydra_policy_file

    home = Home.locate()
    config = read_config(home.config)
    entries = InstalledFinder(home, hydra_policy_file()).entries(config)
    for project in project_rosters(home, config):
        entries |= project.entries() | {entry.name: entry for entry in project.active(config)}
    return home, entries


def _find(name: str) -> tuple["Home", "Entry"]:
    from sandhost.config.projects import ProjectFinder, is_project_name
    from sandhost.config.schema import read_config

    home, entries = _installed()
    if is_project_name(name):
        project = ProjectFinder("/" + name.partition("@/")[2], read_config(home.config))
        entries |= project.entries() | {project.whole().name: project.whole()}
    elif name not in entries:
        # The nearest project's comes last.
        name = next((full for full in reversed(entries) if full.startswith(f"{name}@/")), name)
    if name not in entries:
        raise BadInput(f"{unknown('policy', name, entries)} (`sandhost list` shows them all)")
    return home, entries[name]


@click.command()
@json_option
def hooks(as_json: bool) -> None:
    """List the hooks, and what each may return."""
    from sandhost.model.catalogue import ALIASES, HOOKS

    if as_json:
        print_json([{"name": h.name, "summary": h.summary, "returns": h.returns} for h in HOOKS.values()])
        return
    rows = [(hook.name, ", ".join(hook.returns) or "nothing", hook.summary) for hook in HOOKS.values()]
    print_table(("HOOK", "MAY RETURN", "WHEN"), rows)
    for alias, name in ALIASES.items():
        click.echo(f"\n{alias} is another name for {name}.")


@click.command("list")
@json_option
def list_policies(as_json: bool) -> None:
    """List policies, with their state and grants."""
    expect_policies()
    import msgspec

    from sandhost.cli.granting import tasks_here
    from sandhost.config.finders import InstalledFinder
    from sandhost.config.lock import read_lock
    from sandhost.config.projects import project_rosters
    from sandhost.config.schema import read_config
    from sandhost.home import hydra_policy_file
    from sandhost.policies.inspection import inspect
    from sandhost.policies.needs import Needs
    from sandhost.policies.policy import LoadedPolicy

    home, entries = _installed()
    policies = run_async(inspect(entries.values()))
    config, pins = read_config(home.config), {}
    finders = [InstalledFinder(home, hydra_policy_file()), *project_rosters(home, config)]
    warnings = [warning for finder in finders for warning in finder.warnings(config)]
    with contextlib.suppress(BadInput):  # it is among the warnings
        pins = {name: pin for pin in read_lock(home.lock) for name in pin.names}
    described = [
        {
            "name": policy.name,
            "origin": policy.entry.origin,
            "path": str(policy.entry.path),
            "source": pins[policy.name].source if policy.name in pins else None,
            "version": pins[policy.name].version if policy.name in pins else None,
            "sha256": policy.digest,
            "enabled": policy.entry.enabled,
            "mode": policy.entry.settings.mode,
            "description": policy.manifest.description if isinstance(policy, LoadedPolicy) else "",
            "hooks": [] if policy.problem else list(policy.hooks),
            "settings": msgspec.to_builtins(policy.manifest.settings) if isinstance(policy, LoadedPolicy) else None,
            "holds": sorted(policy.permissions.held),
            "lacks": policy.permissions.missing,
            "problem": policy.problem,
        }
        for policy in policies
    ]
    if as_json:
        print_json(described)
        for warning in warnings:
            say(warning, error=True)
        return
    rows = []
    for policy, fields in zip(policies, described, strict=True):
        state = (
            "off" if not policy.entry.enabled else "BROKEN" if policy.problem else "audit" if policy.audited else "on"
        )
        holds = ", ".join(sorted(policy.permissions.held - (set() if policy.entry.is_foreign else {"explain"}))) or "-"
        origin = f"{fields['source']} {fields['version']}" if fields["source"] else policy.entry.origin
        rows.append((policy.name, state, origin, holds, str(fields["description"])))
    print_table(("POLICY", "STATE", "ORIGIN", "HOLDS", "DESCRIPTION"), rows)
    click.echo()
    tasks = tasks_here(home)
    for policy in policies:
        if policy.problem:
            say(policy.problem)
        elif policy.entry.enabled and isinstance(policy, LoadedPolicy) and (lacks := Needs(policy, tasks).summary()):
            say(lacks)
        for permission in policy.permissions.missing if policy.entry.enabled and not policy.problem else ():
            say(f"{policy.name}: {policy.permissions.refusal(permission)}")
    for warning in warnings:
        say(warning)
    say(f"Your own policies go in {home.policies}")


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option("--grant", "grants", is_flag=True, help="Also grant each what it needs. Otherwise a terminal is asked.")
def enable(names: tuple[str, ...], grants: bool) -> None:
    """Switch policies on, and show what they still need."""
    expect_policies()
    from sandhost.cli.granting import settle_needs
    from sandhost.config.edit import policy_table

    shown: set[str] = set()
    for home, entry in [_find(name) for name in names]:
        with policy_table(home, entry.name) as table:
            if entry.origin == "bundled":
                table["enabled"] = True
            elif table.get("enabled") is False:
                # An own policy is on unless switched off. `enabled = true` would make deleting its file a fault.
                del table["enabled"]
        say(f"{entry.name} is on")
        settle_needs(home, entry, grants, shown)


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
def disable(names: tuple[str, ...]) -> None:
    """Switch policies off."""
    from sandhost.config.edit import policy_table

    for home, entry in [_find(name) for name in names]:
        with policy_table(home, entry.name) as table:
            table["enabled"] = False
        say(f"{entry.name} is off")


@click.command()
@click.argument("name")
@click.argument("permissions", metavar="PERMISSION...", nargs=-1, required=True)
def grant(name: str, permissions: tuple[str, ...]) -> None:
    """Grant permissions to a policy.

    A policy holds only those that it also asks for. An added or a project policy holds them until its code changes.
    """
    from sandhost.cli.granting import add_grants, tasks_here
    from sandhost.model.permissions import check_permission, covers
    from sandhost.policies.inspection import inspect
    from sandhost.policies.needs import task_notes

    for permission in permissions:
        check_permission(permission)
    home, entry = _find(name)
    add_grants(home, entry, permissions)
    for note in task_notes(permissions, tasks_here(home)):
        say(note)
    (policy,) = run_async(inspect([entry]))
    for permission in () if policy.problem else permissions:
        if not any(covers(asked, permission) or covers(permission, asked) for asked in policy.permissions.asked):
            say(f'It holds "{permission}" only once it asks for that in its `permissions`.', error=True)


@click.command()
@click.argument("name")
@click.argument("permissions", metavar="[PERMISSION]...", nargs=-1)
def revoke(name: str, permissions: tuple[str, ...]) -> None:
    """Take permissions from a policy.

    With none named, takes them all.
    """
    from sandhost.config.edit import policy_table
    from sandhost.config.schema import read_config
    from sandhost.home import Home

    # A grant can outlast its policy's file, and must still be revocable.
    home = Home.locate()
    if name not in read_config(home.config).policies:
        name = _find(name)[1].name
    with policy_table(home, name) as table:
        grants = table.get("grants", [])
        for permission in permissions:
            if permission not in grants:
                raise BadInput(f'{name} has no grant "{permission}"; it has: {", ".join(grants) or "none"}')
        for permission in [held for held in grants if not permissions or held in permissions]:
            grants.remove(permission)
    say(f"{name} is granted: {', '.join(grants) or 'nothing'}")


COMMANDS = (hooks, list_policies, enable, disable, grant, revoke)
