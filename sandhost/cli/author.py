"""Commands for those who write policies."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandhost.cli import completion
from sandhost.cli.common import expect_policies, json_option, print_json, run_async, say, verdict_text
from sandhost.cli.log import record_json, since_option, what_was_judged
from sandhost.errors import BadInput
from sandhost.model.languages import LANGUAGES
from sandhost.util.text import one_line

if TYPE_CHECKING:
    from sandhost.authoring.replay import Replay
    from sandhost.home import Home
    from sandhost.storage.query import LogReader


@click.command()
@click.argument("name")
@click.option("--starlark", is_flag=True, help="Write Starlark, not Lua. A NAME that ends in .star does the same.")
def new(name: str, starlark: bool) -> None:
    """Start a policy and its test.

    A plain NAME goes among your policies, and is active at once. A path, such as ./NAME, goes there.
    """
    from sandhost.authoring.scaffold import scaffold
    from sandhost.home import Home

    home, path = Home.locate(), Path(name)
    stem, suffix = (
        (path.stem, path.suffix) if path.suffix in LANGUAGES else (path.name, ".star" if starlark else ".lua")
    )
    if os.sep not in name:
        _check_free(home, stem)
        home.create()
    policy, tests = scaffold(path.parent if os.sep in name else home.policies, stem, suffix)
    say(f"Wrote {policy}")
    say(f"Wrote {tests}")
    say(f"Test it with: sandhost test {policy if os.sep in name else policy.stem}")


def _check_free(home: "Home", name: str) -> None:
    """The person's own file would silently take the place of a guard that has its name."""
    from sandhost.config.finders import InstalledFinder
    from sandhost.config.parse import read_config
    from sandhost.config.schema import DEFAULT_GUARDS

    entry = InstalledFinder(home).entries(read_config(home.config)).get(name)
    if entry and entry.origin != "own" and (entry.enabled or name in DEFAULT_GUARDS):
        raise BadInput(f'"{name}" would take the place of the {entry.origin} policy of that name; choose another')


def tests_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*.[Tt][Ee][Ss][Tt].*") if path.suffix.lower() in LANGUAGES)


def _policy_folders(top: Path) -> list[Path]:
    from sandhost.config.projects import PROJECT_FOLDER

    return [top, top / "policies", top / PROJECT_FOLDER]


def _default_targets() -> list[str]:
    from sandhost.config.projects import PROJECT_FOLDER, find_projects
    from sandhost.home import Home

    home = Home.locate()
    projects = [Path(os.path.relpath(root), PROJECT_FOLDER) for root in find_projects(home, [os.getcwd()])]
    folders = [folder for folder in (*_policy_folders(Path()), *projects) if tests_in(folder)]
    # A project's policies that have no tests must not seem to pass, by those of the person's own.
    return list(map(str, folders or [each for each in projects if each.is_dir()] or [home.policies]))


def _test_files(target: str) -> list[Path]:
    from sandhost.config.folder import policy_name
    from sandhost.config.lock import read_lock
    from sandhost.config.projects import PROJECT_FOLDER, find_projects
    from sandhost.home import Home
    from sandhost.resources import BUNDLED_POLICIES

    path = Path(target)
    found = [file for folder in _policy_folders(path) for file in tests_in(folder)]
    # A policy may have the name of a folder here.
    if not found:
        suffixes = [path.suffix.lower()] if path.suffix.lower() in LANGUAGES else list(LANGUAGES)
        name = policy_name(path) if len(suffixes) == 1 else path.name.removesuffix(".test")
        home = Home.locate()
        folders = [path.parent]
        if not path.suffix and os.sep not in target:
            added = [home.added / pin.sha256 for pin in read_lock(home.lock) if name in pin.names]
            projects = [Path(root, PROJECT_FOLDER) for root in reversed(find_projects(home, [os.getcwd()]))]
            folders = [home.policies, *added, BUNDLED_POLICIES, *projects]
        tests = (file for folder in folders for file in tests_in(folder))
        found = [file for file in tests if policy_name(file) == name and file.suffix.lower() in suffixes][:1]
    if not found:
        raise BadInput(f"{target}: no tests found; a policy's tests are in NAME.test.lua or NAME.test.star")
    return found


@click.command()
@click.argument("targets", metavar="[POLICY|FOLDER]...", nargs=-1, shell_complete=completion.policy_names_or_files)
def test(targets: tuple[str, ...]) -> None:
    """Run policies' tests in the jail.

    With no argument, runs those in this folder, its policies/ and the project's .sandhost/policies/. If there are
    none, it runs those among your policies.
    """
    expect_policies()
    files = {file.resolve(): file for target in targets or _default_targets() for file in _test_files(target)}
    sys.exit(run_async(run_tests(list(files.values()))))


async def run_tests(files: list[Path], checks_returns: bool = True) -> int:
    """Prints the outcome, and returns the exit status."""
    from sandhost.authoring.runner import run_file

    passed = failed = 0
    for file in files:
        try:
            async for case, mismatches in run_file(file, checks_returns):
                passed, failed = passed + (not mismatches), failed + bool(mismatches)
                if mismatches:
                    click.echo(f"{click.style('FAIL', fg='red')} {one_line(f'{file}: {case}')}")
                for mismatch in mismatches:
                    say(f"     {mismatch}")
        except BadInput as error:
            failed += 1
            click.echo(f"{click.style('FAIL', fg='red')} {one_line(str(error))}")
    say(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


@click.command()
@click.argument("policy", shell_complete=completion.policy_names_or_files)
@click.option("--allow", metavar="PERMISSION", multiple=True, help="Grant this to the policy, for the replay.")
@click.option("--verdict", multiple=True, help="Only the calls that would now get this verdict. May be repeated.")
@click.option("--rule", multiple=True, help="Only the calls that this rule would now stop. May be repeated.")
@since_option
@json_option
def replay(policy: str, allow: tuple[str, ...], since: float, as_json: bool, **wanted: tuple[str, ...]) -> None:
    """Show which logged decisions a policy would change.

    POLICY is a path, or the name of one of yours or a bundled one. Its requests are not sent.
    """
    import msgspec

    from sandhost.authoring.mocked_host import MockedHost
    from sandhost.authoring.replay import Replay
    from sandhost.config.finders import GivenFinder
    from sandhost.config.parse import read_config
    from sandhost.home import Home
    from sandhost.storage.query import LogReader, Query
    from sandhost.storage.user_file import UserFile

    home = Home.locate()
    (entry,) = GivenFinder(home, [policy], allow).active(read_config(home.config))
    entry = entry._replace(settings=msgspec.structs.replace(entry.settings, mode="enforce"))
    run_async(
        _replay(
            Replay(MockedHost([entry], home)),
            LogReader(UserFile(home.database, mends=False), Query(since=since)),
            as_json,
            wanted,
        )
    )


async def _replay(replaying: "Replay", log: "LogReader", as_json: bool, wanted: dict[str, tuple[str, ...]]) -> None:
    changed = 0
    async for record, decision in replaying.changes(log.read()):
        if any(values and getattr(decision, name) not in values for name, values in wanted.items()):
            continue
        changed += 1
        if as_json:
            print_json({"logged": record_json(record), "replayed": decision.to_json()})
        else:
            click.echo(f"{verdict_text(record.verdict)} -> {verdict_text(decision.verdict)}  {what_was_judged(record)}")
            if decision.reason:
                click.secho(f"{'':22}{decision.reason}" + f" [{decision.rule}]" * bool(decision.rule), dim=True)
    skipped = replaying.skipped
    if as_json:
        print_json({"changed": changed, "replayed": replaying.replayed, "not_reproduced": skipped})
        return
    say(f"{changed} of {replaying.replayed} replayed decisions would change; {skipped.total()} could not be reproduced")
    print_skipped(skipped)


def print_skipped(skipped: Counter[str]) -> None:
    for why, count in skipped.most_common():
        say(f"  {count}: {why}")


COMMANDS = (new, test, replay)
