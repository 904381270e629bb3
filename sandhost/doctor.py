"""Checks an installation from end to end."""

import asyncio
import contextlib
import json
import os
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from sandhost.adapters.agents import support
from sandhost.adapters.agents.adapter import PROBE_REASON, PROBE_SESSION
from sandhost.adapters.agents.dialects import AGENTS, DIALECTS
from sandhost.adapters.agents.install import SITES, Installation, installations
from sandhost.adapters.hydra import install as hydra
from sandhost.adapters.hydra.needs import NEVER_DELIVERED
from sandhost.adapters.servers import read_servers
from sandhost.config.entry import Entry
from sandhost.config.projects import project_rosters
from sandhost.config.roster import Installed
from sandhost.config.schema import Config, PolicySettings, read_config
from sandhost.engine.inspect import inspect
from sandhost.engine.policy import Slot
from sandhost.errors import BadInput, SandhostError
from sandhost.files import read_text
from sandhost.home import Home, hydra_policy_file
from sandhost.jsonfile import edit_json
from sandhost.jsonio import as_object
from sandhost.relay.client import DEADLINE_SECONDS
from sandhost.resident import control

_PROBE_COMMAND = "echo hello"


class Finding(NamedTuple):
    level: Literal["ok", "note", "warn", "FAIL"]
    text: str


def examine(home: Home) -> Iterator[Finding]:
    config = Config()
    try:
        config = read_config(home.config)
    except BadInput as error:
        yield Finding("FAIL", str(error))
    with tempfile.TemporaryDirectory() as folder:
        empty = Path(folder, "empty.lua")
        empty.write_text("return { hooks = {} }")
        entries = [Entry("empty", empty, "own", PolicySettings()), *Installed(home, hydra_policy_file()).active(config)]
        entries += (entry for project in project_rosters(home, config) for entry in project.active(config))
        jailed, *policies = asyncio.run(inspect(entries))
    yield Finding("FAIL", jailed.problem) if jailed.problem else Finding("ok", "the jail holds")
    yield from _policies(policies)
    yield from _host(home, {policy.problem for policy in policies})

    yield from _servers(home)

    policies = [policy for policy in policies if not policy.problem]
    wired = [*_hydra(policies), *(finding for agent in AGENTS for finding in _agent(agent, policies))]
    yield from wired or [Finding("warn", "sandhost is installed in no agent; run `sandhost install AGENT`")]


def _policies(policies: list[Slot]) -> Iterator[Finding]:
    if not policies:
        yield Finding("warn", "no policy is active")
    for policy in policies:
        if policy.problem:
            yield Finding("FAIL", policy.problem)
            continue
        yield Finding("ok", f"{policy.name} loads" + (", in audit mode" if policy.audited else ""))
        for permission in policy.permissions.missing:
            yield Finding("warn", f"{policy.name}: {policy.permissions.refusal(permission)}")


def _host(home: Home, known_problems: set[str | None]) -> Iterator[Finding]:
    try:
        decision = control.ask(home, "check", _PROBE_COMMAND)["decision"]
        status = control.status(home) or {}
    except SandhostError as error:
        yield Finding("FAIL", str(error))
        return
    yield Finding("ok", f"the host answers, as process {status.get('pid')}")
    for problem in status.get("problems", ()):
        if problem not in known_problems and str(home.config) not in problem:
            yield Finding("FAIL", problem)
    for fault in decision.get("faults", ()):
        if fault["kind"] not in ("load", "permission"):
            yield Finding("FAIL", f"on `{_PROBE_COMMAND}`: {fault['message']}")


def _servers(home: Home) -> Iterator[Finding]:
    try:
        for agent, link in read_servers(home).items():
            asyncio.run(link.probe())
            yield Finding("ok", f"{agent}: its hooks also go to {link.url}, which answers")
    except SandhostError as error:
        yield Finding("FAIL", str(error))


def _hydra(policies: list[Slot]) -> Iterator[Finding]:
    try:
        command = hydra.installed_command()
    except BadInput as error:
        yield Finding("warn", str(error))
        return
    if command is None:
        return
    try:
        subprocess.run([*command, "--version"], capture_output=True, check=True, timeout=DEADLINE_SECONDS)
        yield Finding("ok", f"hydra: registered in {hydra.config_path()}, and the command starts")
    except (OSError, subprocess.SubprocessError) as error:
        yield Finding("FAIL", f"hydra: its command does not start ({error}); run `sandhost install hydra` again")
    yield Finding("note", "hydra: lets everything through while its transformer is down")
    for policy in policies:
        for hook in filter(policy.hooks.__contains__, NEVER_DELIVERED):
            yield Finding("note", f"hydra: never sends {hook} ({policy.name})")


def _agent(agent: str, policies: list[Slot]) -> Iterator[Finding]:
    found = False
    for place in {each.path: each for each in installations(agent, Path.cwd()) + installations(agent, None)}.values():
        try:
            commands = place.commands()
        except BadInput as error:
            yield Finding("warn", str(error))
            continue
        if commands:
            found = True
            yield from _installation(place, commands)
    if not found:
        return
    yield Finding("note", f"{agent}: {SITES[agent].advice}")
    affected: dict[str, list[str]] = {}
    for policy in policies:
        for gap in support.gaps(agent, policy):
            affected.setdefault(gap, []).append(policy.name)
    for gap, names in affected.items():
        yield Finding("note", f"{agent}: {gap} ({', '.join(names)})")


def _installation(place: Installation, commands: dict[str, str]) -> Iterator[Finding]:
    again = f"run `sandhost install {place.agent}{' --project' if place.scope == 'project' else ''}` again"
    problems = []
    for name, on in DIALECTS[place.agent].events.items():
        if on.installed and name not in commands:
            problems.append(f"the {name} hook is missing; {again}")
        elif on.installed and (problem := _probe(place.agent, name, commands[name])):
            problems.append(f"the {name} hook {problem}; {again}")
    if switch := _switched_off(place):
        problems.append(f"all hooks are switched off by {switch}")
    for problem in problems:
        yield Finding("FAIL", f"{place.agent}: {problem}")
    if not problems:
        yield Finding("ok", f"{place.agent}: {len(commands)} hooks in {place.path} answer")


def _probe(agent: str, event: str, command: str) -> str | None:
    """Runs the hook as the agent would. The payload has each member under every agent's name for it."""
    dialect = DIALECTS[agent]
    on = dialect.events[event]
    shell = next(name for name, kind in dialect.tools.items() if kind == "execute")
    arguments = {"command": _PROBE_COMMAND, "file_path": "README.md"}
    payload = {"hook_event_name": event, "session_id": PROBE_SESSION, "cwd": os.getcwd(), "prompt": "hello"}
    text = json.dumps(payload | {"tool_name": shell, "tool_input": arguments, **arguments})
    try:
        done = subprocess.run(
            command, shell=True, input=text, capture_output=True, text=True, timeout=2 * DEADLINE_SECONDS
        )
        json.loads(done.stdout)
    except subprocess.TimeoutExpired:
        return "hangs"
    except ValueError:
        return f"gives no answer ({done.stderr.strip()[-200:]})"
    return f"answers {done.stdout.strip()[:400]}" if on.deny and PROBE_REASON not in done.stdout else None


def _switched_off(place: Installation) -> str | None:
    if place.path.is_dir():
        return None
    with contextlib.suppress(BadInput, tomllib.TOMLDecodeError):
        for path in (place.path, place.path.with_name("settings.local.json")):
            with edit_json(path) as file:
                if file.document.get("disableAllHooks"):
                    return f"disableAllHooks in {path}"
                if as_object(file.document.get("hooksConfig")).get("enabled") is False:
                    return f"hooksConfig.enabled in {path}"
        settings = place.path.with_name("config.toml")
        if as_object(tomllib.loads(read_text(settings)).get("features")).get("hooks") is False:
            return f"features.hooks in {settings}"
    return None
