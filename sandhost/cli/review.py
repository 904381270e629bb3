"""Shows the person what they are about to install, and takes their answers."""

import asyncio
import contextlib
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from sandhost.cli.author import run_tests, tests_in
from sandhost.cli.common import confirm, run_async, say
from sandhost.cli.granting import tasks_here
from sandhost.config.entry import Entry
from sandhost.config.lock import Pin
from sandhost.config.parse import read_config
from sandhost.config.schema import Config, PolicySettings
from sandhost.errors import BadInput
from sandhost.model.catalogue import HOOKS
from sandhost.model.host_calls import WILDCARDS
from sandhost.model.permissions import Permissions, check_permission, covers, risk_of
from sandhost.policies.inspection import inspect
from sandhost.policies.needs import Needs, task_notes
from sandhost.policies.policy import LoadedPolicy
from sandhost.sharing.pack import Pack, read_folder
from sandhost.sharing.source import Source
from sandhost.sharing.targets import Target
from sandhost.util.text import one_line, plain_lines

_TEST_SECONDS = 120
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


class Consent(NamedTuple):
    """What the command line already says."""

    yes: bool
    allow: Sequence[str]


class Installer:
    def __init__(self, target: Target, consent: Consent) -> None:
        for permission in consent.allow:
            check_permission(permission)
        self._target = target
        self._consent = consent
        self._tasks = tasks_here(target.home)

    def restore(self, pin: Pin) -> None:
        """Installs exactly what a lock file names."""
        pack = self._target.fetch(Source(pin.source, pin.commit))
        if pack.digest != pin.sha256:
            raise BadInput(f"{pin.source}: its content differs from the pin in the lock file; see `sandhost update`")
        pack.modes = pin.modes
        self._install(Source(pin.source, pin.ref), pack, pin.removed)

    def add(self, source: Source, removed: tuple[str, ...] = ()) -> None:
        source = self._target.recorded(source)
        self._install(source, self._target.fetch(source), removed)

    def _install(self, source: Source, pack: Pack, removed: tuple[str, ...]) -> None:
        target = self._target
        config = read_config(target.home.config)
        files = [file for file in pack.policies if file not in removed]
        target.check_names(source.location, files)
        earlier = next((pin for pin in target.pins() if pin.source == source.location), None)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary).resolve()
            pack.write(folder)
            policies = _declared([folder / file for file in files], config, folder)
            digests = {policy.entry.path.name: policy.version.digest for policy in policies}
            pin = Pin(
                source=source.location,
                ref=source.ref,
                commit=pack.commit,
                sha256=pack.digest,
                removed=removed,
                policies=digests,
                modes={each.name: pack.modes[each.name] for each in policies if each.name in pack.modes},
            )
            settings = {policy.name: target.settings(policy.name) for policy in policies}
            say(f"{pin.source} {pin.version}")
            # The person has not yet agreed to these.
            changed = [each for each in policies if settings[each.name].granted_to != each.digest]
            if changed or earlier is None or (earlier.policies, earlier.modes) != (pin.policies, pin.modes):
                self._show(pack, earlier, pin, changed)
                _check_tests(folder)
                if not (self._consent.yes or confirm("Install?" if earlier is None else "Update?")):
                    raise BadInput("nothing was installed")
            else:
                say("No policy has changed.")
        grants = {
            policy.entry.path.name: granted
            for policy in policies
            if (granted := self._grants(policy, settings[policy.name])) is not None
        }
        target.add(pin, pack, grants)
        for policy in policies:
            held = grants.get(policy.entry.path.name, settings[policy.name].grants)
            say(f"{policy.name} is installed, and granted: {', '.join(held) or 'nothing'}")
            for note in task_notes(held, self._tasks):
                say(f"  {note}")
            if lacks := Needs(policy, self._tasks).summary():
                say(lacks)

    def _show(self, pack: Pack, earlier: Pin | None, pin: Pin, changed: list[LoadedPolicy]) -> None:
        asked_before: dict[str, set[str]] = {}
        if earlier and (folder := self._target.folder_of(earlier)).exists():
            print_diff(pack.diff(read_folder(folder)))
            old = run_async(inspect(_entry(folder / file, Config()) for file in earlier.policies))
            asked_before = {policy.name: policy.permissions.asked for policy in old}
            for name in sorted(set(earlier.names) - set(pin.names)):
                say(f"{name} is no longer in the source, and will be removed")
        for policy in changed:
            click.echo()
            click.secho(one_line(f"{policy.name}: {policy.manifest.description}".removesuffix(": ")), bold=True)
            for hook in policy.hooks:
                say(f"  hooks {hook}: {HOOKS[hook].summary}")
            for permission in sorted(policy.permissions.asked):
                is_new = asked_before and permission not in asked_before.get(policy.name, ())
                say(f"  asks for {'the NEW permission ' if is_new else ''}{permission}: it could {risk_of(permission)}")
            for note in task_notes(policy.permissions.wanted, self._tasks):
                say(f"  {note}")
        for name in pin.names:
            mode, before = (each.modes.get(name, "enforce") for each in (pin, earlier or pin))
            if mode != before and earlier and name in earlier.names:
                say(f'{name} moves from "{before}" to "{mode}" mode, unless you have set its mode yourself')
            elif mode != "enforce":
                say(f'{name} comes in "{mode}" mode, unless you have set its mode yourself')
        click.echo("\nWith no permission, a policy can only watch, notify you, ask and refuse.")

    def _grants(self, policy: LoadedPolicy, settings: PolicySettings) -> list[str] | None:
        """None if they stay as they are."""
        asked = policy.permissions.asked
        held = set(Permissions(policy.name, asked, self._consent.allow).held)
        if settings.granted_to == policy.digest:
            return sorted(held.union(settings.grants)) if held else None
        if not self._consent.yes:
            earlier = Permissions(policy.name, asked, settings.grants).held
            for permission in sorted((asked | earlier | policy.permissions.wanted) - WILDCARDS):
                question = f"Grant {permission} to {policy.name}{' again' if permission in earlier else ''}?"
                question = " ".join([*(f"{note}." for note in task_notes([permission], self._tasks)), question])
                if not any(covers(each, permission) for each in held) and click.confirm(one_line(question)):
                    held.add(permission)
        return sorted(held)


def print_diff(lines: Iterable[str]) -> None:
    for line in lines:
        click.secho(plain_lines(line), fg=_DIFF_COLOURS.get(line[:1]))


def _check_tests(folder: Path) -> None:
    try:
        with contextlib.chdir(folder):
            tests = tests_in(Path())
            if tests and run_async(asyncio.wait_for(run_tests(tests, checks_returns=False), _TEST_SECONDS)) != 0:
                raise BadInput("its own tests fail, so nothing was installed")
    except TimeoutError:
        raise BadInput(f"its tests took more than {_TEST_SECONDS} s, so nothing was installed") from None


def _entry(path: Path, config: Config) -> Entry:
    return Entry(path.stem, path, "added", PolicySettings(limits=config.settings(path.stem).limits))


def _declared(paths: list[Path], config: Config, folder: Path) -> list[LoadedPolicy]:
    slots = run_async(inspect(_entry(path, config) for path in paths))
    if problems := [slot.problem.replace(f"{folder}/", "") for slot in slots if slot.problem]:
        raise BadInput("; ".join(problems))
    return [slot for slot in slots if isinstance(slot, LoadedPolicy)]
