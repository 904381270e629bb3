"""Checks the hooks in each agent."""

import asyncio
import contextlib
import json
import os
import subprocess
import tomllib
from collections.abc import Iterator
from pathlib import Path

from sandhost.adapters.agents import support
from sandhost.adapters.agents.adapter import PROBE_REASON, PROBE_SESSION
from sandhost.adapters.agents.dialects import AGENTS, DIALECTS
from sandhost.adapters.agents.install import SITES, Installation, installations
from sandhost.adapters.hydra import install as hydra
from sandhost.adapters.hydra.needs import NEVER_DELIVERED
from sandhost.adapters.servers import read_servers
from sandhost.doctor.finding import Finding, fail, note, ok, warn
from sandhost.engine.policy import Slot
from sandhost.errors import BadInput, SandhostError
from sandhost.files import read_text
from sandhost.home import Home
from sandhost.jsonfile import edit_json
from sandhost.jsonio import as_object
from sandhost.relay.client import DEADLINE_SECONDS

_PROBE_COMMAND = "echo hello"


def check_agents(home: Home, policies: list[Slot]) -> Iterator[Finding]:
    yield from _servers(home)
    wired = [*_hydra(policies), *(finding for agent in AGENTS for finding in _agent(agent, policies))]
    yield from wired or [warn("sandhost is installed in no agent; run `sandhost install AGENT`")]


def _servers(home: Home) -> Iterator[Finding]:
    try:
        for agent, link in read_servers(home).items():
            asyncio.run(link.probe())
            yield ok(f"{agent}: its hooks also go to {link.url}, which answers")
    except SandhostError as error:
        yield fail(str(error), "sandhost install AGENT --server URL")


def _hydra(policies: list[Slot]) -> Iterator[Finding]:
    try:
        command = hydra.installed_command()
    except BadInput as error:
        yield warn(str(error))
        return
    if command is None:
        return
    try:
        subprocess.run([*command, "--version"], capture_output=True, check=True, timeout=DEADLINE_SECONDS)
        yield ok(f"hydra: registered in {hydra.config_path()}, and the command starts")
    except (OSError, subprocess.SubprocessError) as error:
        yield fail(f"hydra: its command does not start ({error})", "sandhost install hydra")
    yield note("hydra: lets everything through while its transformer is down")
    for policy in policies:
        for hook in filter(policy.hooks.__contains__, NEVER_DELIVERED):
            yield note(f"hydra: never sends {hook} ({policy.name})")


def _agent(agent: str, policies: list[Slot]) -> Iterator[Finding]:
    found = False
    for place in {each.path: each for each in installations(agent, Path.cwd()) + installations(agent, None)}.values():
        try:
            commands = place.commands()
        except BadInput as error:
            yield warn(str(error))
            continue
        if commands:
            found = True
            yield from _installation(place, commands)
    if not found:
        return
    yield note(f"{agent}: {SITES[agent].advice}")
    affected: dict[str, list[str]] = {}
    for policy in policies:
        for gap in support.gaps(agent, policy):
            affected.setdefault(gap, []).append(policy.name)
    for gap, names in affected.items():
        yield note(f"{agent}: {gap} ({', '.join(names)})")


def _installation(place: Installation, commands: dict[str, str]) -> Iterator[Finding]:
    again = f"sandhost install {place.agent}{' --project' if place.scope == 'project' else ''}"
    problems = []
    for name, on in DIALECTS[place.agent].events.items():
        if on.installed and name not in commands:
            problems.append(f"the {name} hook is missing")
        elif on.installed and (problem := _probe(place.agent, name, commands[name])):
            problems.append(f"the {name} hook {problem}")
    if switch := _switched_off(place):
        problems.append(f"all hooks are switched off by {switch}")
    for problem in problems:
        yield fail(f"{place.agent}: {problem}", again)
    if not problems:
        yield ok(f"{place.agent}: {len(commands)} hooks in {place.path} answer")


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
