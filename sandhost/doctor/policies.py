"""Checks the jail, the config and the policies."""

import asyncio
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path

from sandhost.config.entry import Entry
from sandhost.config.projects import project_rosters
from sandhost.config.roster import Installed
from sandhost.config.schema import Config, PolicySettings, read_config
from sandhost.doctor.finding import Finding, edit_command, fail, ok, warn
from sandhost.engine.inspect import inspect
from sandhost.engine.policy import Slot
from sandhost.errors import BadInput
from sandhost.home import Home, hydra_policy_file


def check_policies(home: Home) -> Generator[Finding, None, list[Slot]]:
    """Returns the active policies, with those that did not load."""
    config = Config()
    try:
        config = read_config(home.config)
    except BadInput as error:
        yield fail(str(error), edit_command(home.config))
    with tempfile.TemporaryDirectory() as folder:
        empty = Path(folder, "empty.lua")
        empty.write_text("return { hooks = {} }")
        entries = [Entry("empty", empty, "own", PolicySettings()), *Installed(home, hydra_policy_file()).active(config)]
        entries += (entry for project in project_rosters(home, config) for entry in project.active(config))
        jailed, *policies = asyncio.run(inspect(entries))
    yield fail(jailed.problem, "sandhost stop") if jailed.problem else ok("the jail holds")
    yield from _policies(policies)
    return policies


def _policies(policies: list[Slot]) -> Iterator[Finding]:
    if not policies:
        yield warn("no policy is active")
    for policy in policies:
        if policy.problem:
            yield fail(policy.problem, f"sandhost disable {policy.name}")
            continue
        yield ok(f"{policy.name} loads" + (", in audit mode" if policy.audited else ""))
        for permission in policy.permissions.missing:
            yield warn(f"{policy.name}: {policy.permissions.refusal(permission)}")
