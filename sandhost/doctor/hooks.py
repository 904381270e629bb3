"""Checks that an agent which is started here runs sandhost's hooks, and that they answer."""

import json
import os
import shlex
import subprocess
from collections.abc import Generator, Iterator
from pathlib import Path

from sandhost.adapters.agents.adapter import PROBE_REASON, PROBE_SESSION
from sandhost.adapters.agents.dialects import DIALECTS
from sandhost.config.receipts import receipts
from sandhost.doctor.finding import Finding, Remark, fail, note, ok, warn
from sandhost.doctor.managed import check_managed, check_redirection
from sandhost.doctor.plugins import check_plugin
from sandhost.doctor.switches import check_switches, install_command
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.install.flaws import LATER_EVENTS, flaws, is_as_written, why_unread
from sandhost.install.hook_files import Installation, installations
from sandhost.install.hooklines import Launcher, Relay, is_ours, is_written_for, waits
from sandhost.install.layers import project_folders
from sandhost.install.managed import managed_installations
from sandhost.install.wiring import start_folders
from sandhost.library.agents import LAYOUTS
from sandhost.relay.client import DEADLINE_SECONDS, MANAGED
from sandhost.util.jsonfile import has_bom, rough_text
from sandhost.util.repository import up_to_root
from sandhost.util.text import edit_command


def check_hooks(home: Home, agent: str) -> Generator[Finding, None, bool]:
    """Returns whether sandhost is installed in the agent."""
    folders = map(Path, up_to_root(os.getcwd()) or [os.getcwd()])
    candidates = [place for folder in (*folders, None) for place in installations(agent, folder)]
    candidates[:0] = managed_installations(agent)
    places = []
    # In the home folder, the project's file is the user's.
    for place in {place.path.resolve(): place for place in candidates}.values():
        try:
            if place.commands() or was_installed(home, place.path):
                places.append(place)
        except BadInput as error:
            if is_ours(rough_text(place.path)):
                places.append(place)
            else:
                yield warn(str(error))
    for_user = any(not place.project for place in places)
    findings = list(check_redirection(agent))
    is_managed = False
    for place in places:
        if for_user and _needs_launcher(place):
            findings.append(note(f"{agent}: the hooks in {place.path} are idle on this machine, where yours guard"))
            continue
        if problem := why_unread(place):
            found = [_unread(place, problem)]
        else:
            starts = [start for start in start_folders() if _applies(place, start)]
            # Beside an administrator's hooks that work, it does not matter whether the others run.
            found = [*_check_lines(home, place), *(() if is_managed else check_switches(place, starts))]
            found += check_managed(place) if place.scope == MANAGED else ()
        if not any(finding.level == "FAIL" for finding in found):
            is_managed |= place.scope == MANAGED
            answer = f"{agent}: {len(place.commands())} hooks in {place.path} answer"
            is_idle = any(isinstance(finding, Remark) and finding.awaits_trust for finding in found)
            found.append(note(f"{answer}, but guard nothing until they are trusted") if is_idle else ok(answer))
        findings += found
    if places and not any(_applies(place, Path.cwd()) for place in places):
        problem = f"{agent}: a session that is started in {Path.cwd()} does not read the hooks in {places[0].path}"
        findings = [each for each in findings if each.level != "ok"] + [fail(problem, f"sandhost install {agent}")]
    yield from dict.fromkeys(findings)
    return bool(places)


def _applies(place: Installation, start: Path) -> bool:
    return not place.project or place.project in project_folders(
        place.agent, str(LAYOUTS[place.agent].project_hooks), start
    )


def was_installed(home: Home, path: Path) -> bool:
    """Not if the agent's whole folder is gone, as the agent then is too."""
    return path.parent.exists() and any(receipt.path == str(path.resolve()) for receipt in receipts(home))


def _needs_launcher(place: Installation) -> bool:
    """So it is in a fresh clone of a project whose hooks were committed."""
    return bool(place.project and not why_unread(place) and place.commands() and not place.relays())


def _unread(place: Installation, problem: str) -> Finding:
    mend = install_command(place) if has_bom(place.path) and not place.site.syntax.bom else edit_command(place.path)
    return fail(f"{place.agent}: it reads none of the hooks in {problem}", mend)


def _check_lines(home: Home, place: Installation) -> Iterator[Finding]:
    agent, commands, again = place.agent, place.commands(), install_command(place)
    if not commands:
        yield fail(f"{agent}: sandhost's hooks are gone from {place.path}", again)
        return
    if _needs_launcher(place):
        yield fail(f"{agent}: the hooks in {place.path} guard nothing, as {Launcher(agent).path} is missing", again)
        return
    if place.project and any(map(Relay.named_in, commands.values())):
        problem = "name one machine's paths, and once committed they refuse every teammate's prompts"
        yield warn(f"{agent}: the hooks in {place.path} {problem}; run `{again}`")
    as_user = f"sandhost install {agent}" if place.scope == MANAGED else again
    for relay in place.relays():
        if not relay.uses(home):
            problem = f"use the sandhost home {relay.home_here.settings}, not {home.settings}"
            yield fail(f"{agent}: the hooks in {place.path} {problem}", as_user)
            return
    protected = {path for receipt in receipts(home) for path in receipt.moved}
    if moved := [path for path in LAYOUTS[agent].moved_paths() if path not in protected]:
        yield warn(f"{agent}: protect-files does not know that its settings have moved to {moved[0]}; run `{as_user}`")
    if place.site.entry and not any(map(waits, commands.values())):
        yield note(f"{agent}: the hooks in {place.path} leave tasks only a few seconds; for more, run `{again}`")
    yield from (of_plugin := list(check_plugin(place)))
    if any(finding.level == "FAIL" for finding in of_plugin):
        return
    problems = dict(flaws(place))
    for event in place.events:
        if event in LATER_EVENTS and event not in commands:
            yield warn(f"{agent}: the {event} hook, which is new, is missing from {place.path}; run `{again}`")
            continue
        tried = (_try(home, place, event, command) for each, command in place.every_command() if each == event)
        if flaw := problems.get(event) or next(filter(None, tried), None):
            yield fail(f"{agent}: the {event} hook {flaw}", again)


def _try(home: Home, place: Installation, event: str, command: str) -> str | None:
    # Anyone may have written what a repository holds, so that is not run.
    if place.project and not is_as_written(place, event, command, home):
        return f"in {place.path} is not one that this copy of sandhost wrote"
    if not is_written_for(command, place.agent, event):
        return "was written for another agent or event"
    if place.site.entry is None and not place.site.is_plugin:
        if (place.path / event).is_symlink():
            return "is a link, which the agent ignores"
        command = shlex.quote(str(place.path / event))
    return _probe(place.agent, event, command)


def _probe(agent: str, event: str, command: str) -> str | None:
    """Runs the hook as the agent would. The payload has each member under every agent's name for it."""
    dialect = DIALECTS[agent]
    on = dialect.events[event]
    shell = next(name for name, kind in dialect.tools.items() if kind == "execute")
    arguments = {"command": "echo hello", "file_path": "README.md"}
    payload = {"hook_event_name": event, "session_id": PROBE_SESSION, "cwd": os.getcwd(), "prompt": "hello"}
    text = json.dumps(payload | {"tool_name": shell, "tool_input": arguments, **arguments})
    try:
        done = subprocess.run(
            command, shell=True, input=text, capture_output=True, errors="replace", timeout=2 * DEADLINE_SECONDS
        )
    except subprocess.TimeoutExpired:
        return "hangs"
    except ValueError as error:
        return f"cannot be run ({error})"
    try:
        json.loads(done.stdout)
    except ValueError:
        return f"gives no answer ({(done.stderr or done.stdout).strip()[-200:]})"
    if done.returncode:
        return f"exits with {done.returncode}, so the agent does not read its answer"
    return f"answers {done.stdout.strip()[:400]}" if on.deny and PROBE_REASON not in done.stdout else None
