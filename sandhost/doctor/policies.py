"""Checks the jail, the config and the policies."""

import asyncio
import shlex
from collections.abc import Generator, Iterator
from pathlib import Path

from sandhost.config.entry import Entry, Incomplete, PolicyFinder
from sandhost.config.finders import InstalledFinder
from sandhost.config.projects import project_rosters
from sandhost.config.schema import Config, PolicySettings, read_config
from sandhost.doctor.finding import Finding, fail, ok, warn
from sandhost.errors import BadInput
from sandhost.home import Home, hydra_policy_file
from sandhost.install.wiring import start_folders
from sandhost.policies.inspection import inspect
from sandhost.policies.needs import Needs
from sandhost.policies.policy import LoadedPolicy, Policy
from sandhost.util.files import broken_link
from sandhost.util.text import edit_command


def check_policies(home: Home) -> Generator[Finding, None, list[Policy]]:
    """Returns the active policies, with those that did not load."""
    config, entries = Config(), []
    try:
        config = read_config(home.config)
    except BadInput as error:
        yield fail(str(error), _file_command(home.config))
    finders: list[PolicyFinder] = [InstalledFinder(home, hydra_policy_file()), *project_rosters(home, config)]
    for finder in finders:
        try:
            entries += finder.active(config)
        except Incomplete as error:
            entries += error.entries
            yield fail(str(error), _file_command(home.policies))
        for warning in finder.warnings(config):
            yield fail(warning.text, warning.mend) if warning.is_mistake else warn(str(warning))
    empty = Entry("empty", Path("empty.lua"), "own", PolicySettings(), source="return { hooks = {} }")
    jailed, *policies = asyncio.run(inspect([empty, *entries]))
    yield fail(jailed.problem, _jail_command(jailed.problem)) if jailed.problem else ok("the jail holds")
    yield from _policies(home, config, policies) if not jailed.problem else ()
    return policies


def _policies(home: Home, config: Config, policies: list[Policy]) -> Iterator[Finding]:
    if not policies:
        yield warn("no policy is active")
    tasks = config.tasks_of(str(start_folders()[-1]))
    for policy in policies:
        if policy.problem:
            yield fail(policy.problem, _policy_command(home, policy.entry, policy.problem))
            continue
        if isinstance(policy, LoadedPolicy) and (lacks := Needs(policy, tasks).summary()):
            yield warn(lacks)
        else:
            yield ok(f"{policy.name} loads" + (", in audit mode" if policy.audited else ""))
        for permission in policy.permissions.missing:
            yield warn(f"{policy.name}: {policy.permissions.refusal(permission)}")


def _file_command(path: Path) -> str:
    if link := broken_link(path):
        return f"ln -sfn NEW-PLACE {shlex.quote(str(link))}"
    return shlex.join(["chmod", "u+rwx", str(path)]) if path.is_dir() else edit_command(path)


def _jail_command(problem: str) -> str:
    return "sudo apt-get install libseccomp2" if "seccomp" in problem else "pip install --force-reinstall ."


def _policy_command(home: Home, entry: Entry, problem: str) -> str:
    if problem.startswith((home.config.name, str(home.config))):
        return edit_command(home.config)
    if entry.origin == "added":
        return "sandhost add"
    if entry.origin == "own" and not entry.problem:
        return _file_command(entry.path)
    return shlex.join(["sandhost", "disable", entry.name])
