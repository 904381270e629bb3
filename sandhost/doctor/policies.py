"""Checks the jail, the config and the policies."""

import asyncio
import os
import shlex
from collections.abc import Generator, Iterator
from pathlib import Path

from sandhost.config.entry import Entry, Incomplete
from sandhost.config.parse import read_config
from sandhost.config.projects import is_project_name
from sandhost.config.schema import DEFAULT_GUARDS, Config, PolicySettings
from sandhost.doctor.finding import Finding, fail, note, ok, warn
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.model.catalogue import PROMPT_PRE, TOOL_PERMISSION
from sandhost.policies.here import Here
from sandhost.policies.inspection import inspect
from sandhost.policies.needs import Needs
from sandhost.policies.policy import LoadedPolicy, Policy
from sandhost.util.files import broken_link
from sandhost.util.text import edit_command

GATES = {TOOL_PERMISSION.name, PROMPT_PRE.name}
# Bundled policies that have those hooks only to approve, or to add context.
_NEVER_STOP = ("auto-approve", "prompt-context")


def can_stop(policy: Policy) -> bool:
    """Whether it may stop a tool call or a prompt."""
    return not (GATES.isdisjoint(policy.hooks) or (policy.entry.origin == "bundled" and policy.name in _NEVER_STOP))


def check_policies(home: Home) -> Generator[Finding, None, list[Policy]]:
    """Returns the active policies, with those that did not load."""
    config = Config()
    try:
        config = read_config(home.config)
    except BadInput as error:
        yield fail(str(error), _file_command(home.config))
    here = Here(home, config)
    try:
        here.entries()
    except Incomplete as error:
        yield fail(str(error), _file_command(home.policies))
    entries = [entry for entry in here.listed().values() if entry.enabled]
    for warning in here.warnings():
        yield fail(warning.text, warning.mend) if warning.is_mistake else warn(str(warning))
    yield from _trust(here)
    empty = Entry("empty", Path("empty.lua"), "own", PolicySettings(), source="return { hooks = {} }")
    jailed, *policies = asyncio.run(inspect([empty, *entries]))
    yield fail(jailed.problem, _jail_command(jailed.problem)) if jailed.problem else ok("the jail holds")
    yield from _policies(here, policies) if not jailed.problem else ()
    return policies


def _trust(here: Here) -> Iterator[Finding]:
    """Anything more that waits is among the warnings."""
    for trust in (project.trust for project in here.projects if project.whole().enabled):
        if trust.held and trust.is_complete:
            yield ok(f"{trust.root} is trusted")
        elif not (trust.is_complete or trust.warnings()):
            yield note(f"the model does not get the reasons of the policies in {trust.root} until `sandhost trust`")


def _policies(here: Here, policies: list[Policy]) -> Iterator[Finding]:
    if not policies:
        yield warn("no policy is active")
    home, tasks = here.home, here.tasks
    for policy in policies:
        if policy.problem:
            yield fail(policy.problem, _policy_command(home, policy.entry, policy.problem))
            continue
        if policy.name in DEFAULT_GUARDS and policy.entry.origin != "bundled":
            yield warn(f"{policy.entry.path} runs in place of the bundled guard {policy.name}")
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
    if files := [
        table.source for table in entry.tables if os.path.isfile(table.source) and problem.startswith(table.source)
    ]:
        return edit_command(files[0])
    if entry.origin == "added":
        return "sandhost trust" if is_project_name(entry.name) else "sandhost add"
    if entry.origin == "own" and not entry.problem:
        return _file_command(entry.path)
    return shlex.join(["sandhost", "disable", entry.name])
