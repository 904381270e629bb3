"""Commands that show and change which policies run, and with what rights."""

import contextlib
from typing import TYPE_CHECKING

import click

from sandhost.cli import completion
from sandhost.cli.common import expect_policies, json_option, only_in, print_json, print_table, run_async, say
from sandhost.errors import BadInput
from sandhost.util.text import unknown

if TYPE_CHECKING:
    from sandhost.config.entry import Entry
    from sandhost.home import Home
    from sandhost.policies.here import Here


_project_option = click.option(
    "--project",
    "is_local",
    is_flag=True,
    help="For this project only, in your own config.toml. The repository is not changed.",
)


def _here() -> "Here":
    from sandhost.home import Home
    from sandhost.policies.here import Here

    return Here(Home.locate())


def _project(is_local: bool) -> str | None:
    """The folder that stands for all worktrees."""
    from sandhost.config.projects import main_folder

    return main_folder(_here().root) if is_local else None


def _find(name: str) -> tuple["Home", "Entry"]:
    from sandhost.config.projects import is_project_name
    from sandhost.policies.project import ProjectFinder

    here = _here()
    home, entries = here.home, here.entries()
    if is_project_name(name):
        project = ProjectFinder(home, "/" + name.partition("@/")[2], here.config)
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

    from sandhost.cli.in_force import print_settings, settings_json
    from sandhost.cli.linked import linked_servers, print_servers, server_policies
    from sandhost.config.lock import read_lock
    from sandhost.policies.inspection import inspect
    from sandhost.policies.needs import Needs, task_names
    from sandhost.policies.policy import LoadedPolicy

    here = _here()
    home, tasks, warnings = here.home, here.tasks, here.warnings()
    policies = run_async(inspect(here.entries().values()))
    in_force = {policy.name: list(here.in_force(policy.entry, policy.digest)) for policy in policies}
    defined = dict(zip(sorted(tasks), here.tasks_in_force(), strict=True))
    pins = {
        f"{name}@{project.root}": pin
        for project in here.projects
        for pin in (project.trust.last.content.pins if project.trust.last else ())
        for name in pin.names
    }
    with contextlib.suppress(BadInput):  # it is among the warnings
        pins |= {name: pin for pin in read_lock(home.lock) for name in pin.names}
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
            "in_force": settings_json(
                in_force[policy.name] + [defined[name] for name in task_names(policy.permissions.held) if name in tasks]
            ),
        }
        for policy in policies
    ]
    servers = linked_servers(home, warnings)
    if as_json:
        print_json(described + [policy for server in servers for policy in server_policies(server)])
        for warning in [*warnings, *(server.summary for server in servers if server.state != "reachable")]:
            say(warning, error=True)
        return
    rows = []
    for policy, fields in zip(policies, described, strict=True):
        mode = policy.entry.settings.mode
        state = "off" if not policy.entry.enabled else "BROKEN" if policy.problem else mode.replace("enforce", "on")
        holds = ", ".join(sorted(policy.permissions.held - (set() if policy.entry.is_foreign else {"explain"}))) or "-"
        origin = f"{fields['source']} {fields['version']}" if fields["source"] else policy.entry.origin
        rows.append((policy.name, state, origin, holds, str(fields["description"])))
    print_table(("POLICY", "STATE", "ORIGIN", "HOLDS", "DESCRIPTION"), rows)
    click.echo()
    print_servers(servers)
    active = [policy.name for policy in policies if policy.entry.enabled or policy.entry.tables]
    print_settings([*(setting for name in active for setting in in_force[name]), *defined.values()])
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
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=completion.policy_names)
@click.option("--grant", "grants", is_flag=True, help="Also grant each what it needs, without asking.")
@_project_option
def enable(names: tuple[str, ...], grants: bool, is_local: bool) -> None:
    """Switch policies on, and show what they still need."""
    expect_policies()
    from sandhost.cli.granting import settle_needs

    shown: set[str] = set()
    for home, entry in [_find(name) for name in names]:
        project = _switch(home, entry, True, is_local)
        settle_needs(home, entry, grants, shown, project)
    _say_where(is_local)


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=completion.policy_names)
@_project_option
def disable(names: tuple[str, ...], is_local: bool) -> None:
    """Switch policies off."""
    for home, entry in [_find(name) for name in names]:
        _switch(home, entry, False, is_local)
    _say_where(is_local)


def _say_where(is_local: bool) -> None:
    from sandhost.home import Home

    if is_local:
        say(f"That is in your own {Home.locate().config}. The repository's settings are in .sandhost/config.toml.")


def _switch(home: "Home", entry: "Entry", on: bool, is_local: bool) -> str | None:
    """Returns the project that it was for."""
    from sandhost.config.edit import policy_table
    from sandhost.config.projects import is_project_name

    is_projects = is_project_name(entry.name)
    project = _project(is_local and not is_projects)
    with policy_table(home, entry.name, project) as table:
        if not on or project or is_projects or entry.origin == "bundled":
            table["enabled"] = on
        elif table.get("enabled") is False:
            # An own policy is on unless switched off. `enabled = true` would make deleting its file a fault.
            del table["enabled"]
    say(f"{entry.name} is {'on' if on else 'off'}{only_in(project)}")
    if (now := _find(entry.name)[1]).enabled != on:
        source = next((each.source for each in reversed(now.tables) if "enabled" in each.keys), "config.toml")
        command = f"sandhost {'enable' if on else 'disable'} --project {entry.name}"
        way = "" if is_projects or project else f"; to change that, run: {command}"
        say(f"In this project it stays {'off' if on else 'on'}, by {source}{way}")
    return project


@click.command()
@click.argument("name", shell_complete=completion.policy_names)
@click.argument(
    "permissions", metavar="PERMISSION...", nargs=-1, required=True, shell_complete=completion.permission_names
)
@_project_option
def grant(name: str, permissions: tuple[str, ...], is_local: bool) -> None:
    """Grant permissions to a policy.

    A policy holds only those that it also asks for. An added or a project policy holds them until its code changes.
    """
    expect_policies()
    from sandhost.cli.granting import add_grants, tasks_here
    from sandhost.model.permissions import check_permission, covers
    from sandhost.policies.inspection import inspect
    from sandhost.policies.needs import task_notes

    for permission in permissions:
        check_permission(permission)
    home, entry = _find(name)
    add_grants(home, entry, permissions, _project(is_local))
    for note in task_notes(permissions, tasks_here(home)):
        say(note)
    (policy,) = run_async(inspect([entry]))
    for permission in () if policy.problem else permissions:
        if not any(covers(asked, permission) or covers(permission, asked) for asked in policy.permissions.asked):
            say(f'It holds "{permission}" only once it asks for that in its `permissions`.', error=True)
    _say_where(is_local)


@click.command()
@click.argument("name", shell_complete=completion.policy_names)
@click.argument("permissions", metavar="[PERMISSION]...", nargs=-1, shell_complete=completion.permission_names)
@_project_option
def revoke(name: str, permissions: tuple[str, ...], is_local: bool) -> None:
    """Take permissions from a policy.

    With none named, takes them all.
    """
    from sandhost.config.edit import policy_table
    from sandhost.config.parse import read_config
    from sandhost.home import Home

    # A grant can outlast its policy's file, and must still be revocable.
    home = Home.locate()
    if name not in read_config(home.config).policies:
        name = _find(name)[1].name
    with policy_table(home, name, project := _project(is_local)) as table:
        grants = table.get("grants", [])
        for permission in permissions:
            if permission not in grants:
                raise BadInput(f'{name} has no grant "{permission}"; it has: {", ".join(grants) or "none"}')
        for permission in [held for held in grants if not permissions or held in permissions]:
            grants.remove(permission)
    say(f"{name} is granted{only_in(project)}: {', '.join(grants) or 'nothing'}")
    entry = _here().listed().get(name)
    for source, keys in entry.tables if entry else ():
        if kept := [each for each in keys.get("grants", ()) if each not in grants and each in (permissions or [each])]:
            say(f"In this project it is still granted {', '.join(kept)}, by {source}")
    _say_where(is_local)


COMMANDS = (hooks, list_policies, enable, disable, grant, revoke)
