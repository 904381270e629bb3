"""Makes grants, and shows the person what a policy still needs."""

import sys
from collections.abc import Mapping, Sequence

import click

from sandhost.cli.common import only_in, run_async, say
from sandhost.config.edit import policy_table
from sandhost.config.entry import Entry
from sandhost.config.tasks import Task
from sandhost.home import Home
from sandhost.model.host_calls import WILDCARDS
from sandhost.policies.here import Here
from sandhost.policies.inspection import inspect
from sandhost.policies.needs import Needs
from sandhost.policies.policy import LoadedPolicy
from sandhost.policies.sources import read_version


def tasks_here(home: Home) -> Mapping[str, Task]:
    """Those of the project that the command is run in."""
    return Here(home).tasks


def add_grants(home: Home, entry: Entry, permissions: Sequence[str], project: str | None = None) -> None:
    digest = entry.binding(read_version(entry).digest) if entry.is_foreign else None
    with policy_table(home, entry.name, project) as table:
        if table.get("granted_to") != digest:
            # Those were for other code.
            table["grants"] = []
            table.pop("granted_to", None)
            table.update({"granted_to": digest} if digest else {})
        table.setdefault("grants", [])
        table["grants"].extend(new for new in dict.fromkeys(permissions) if new not in table["grants"])
    say(f"{entry.name} is granted{only_in(project)}: {', '.join(table['grants'])}")


def settle_needs(home: Home, entry: Entry, grants: bool, shown: set[str], project: str | None = None) -> None:
    """`shown` has the tasks whose lines have been printed, as a table that is pasted twice breaks the file."""
    (policy,) = run_async(inspect([entry]))
    if not isinstance(policy, LoadedPolicy):
        say(f"It does not load: {policy.problem}", error=True)
        return
    needs = Needs(policy, tasks_here(home))
    needs.tasks = [name for name in needs.tasks if name not in shown]
    shown.update(needs.tasks)
    for line in (*needs.config_lines(home.config), *needs.grant_lines()):
        say(line)
    if needs.grants:
        is_asked = not grants and sys.stdin.isatty() and sys.stdout.isatty()
        if WILDCARDS.isdisjoint(needs.grants) and (grants or (is_asked and click.confirm("Grant that now?"))):
            add_grants(home, entry, needs.grants, project)
        else:
            say("To grant that, run:")
            say(f"    {needs.grant_command}{' --project' if project else ''}")
