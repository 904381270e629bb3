"""`sandhost push`, `releases` and `rollback`."""

import contextlib
import sys
import time
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sandhost.cli.admin import admin_link, ask, change, newest_first, server_options
from sandhost.cli.author import run_tests, tests_in
from sandhost.cli.common import expect_policies, json_option, print_json, print_table, run_async, say
from sandhost.cli.log import since_option
from sandhost.errors import BadInput
from sandhost.util.text import local_time, plain_lines

if TYPE_CHECKING:
    from sandhost.adapters.servers import ServerLink

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_SIGNS = {"added": "+", "changed": "~", "removed": "-"}
_FILES_IN_A_ROW = 5

_message_option = click.option("-m", "--message", help="Why, for the history.")


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".")
@click.option("--prune", is_flag=True, help="Also remove from the server what the folder does not have.")
@click.option("--dry-run", is_flag=True, help="Change nothing, and show which logged calls would get another verdict.")
@since_option
@_message_option
@server_options
@json_option
def push(
    folder: Path,
    prune: bool,
    dry_run: bool,
    since: float,
    message: str | None,
    server: str,
    token: str | None,
    as_json: bool,
) -> None:
    """Test a folder's policies, and release them with its lib/ and config.toml."""
    if since and not dry_run:
        raise click.UsageError("--since is for --dry-run")
    with _text_aside(as_json):
        link = admin_link(server, token)
        release = _tested(folder) | {"prune": prune, "message": message}
        if dry_run:
            outcome = ask(link, "POST", "/v1/releases", release | {"dry_run": True})
        else:
            outcome = change(link, "POST", "/v1/releases", release, "releases")
        _print_diffs(outcome["changes"])
        if kept := outcome.get("kept"):
            say(f"These are not in the folder, and stay unless you give --prune: {', '.join(kept)}")
        if not dry_run:
            _report(outcome)
        elif outcome["changes"]:
            from sandhost.cli.dry_run import show_effect

            outcome["calls"] = show_effect(link, outcome["before"], outcome["after"], since)
            say("This was a dry run; nothing was changed.")
        else:
            say(_unchanged(outcome))
    if as_json:
        _print_outcome(outcome)


def _text_aside(as_json: bool) -> contextlib.AbstractContextManager[object]:
    """With `--json`, what is meant for a person goes to stderr."""
    return contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout)


def _print_outcome(outcome: dict[str, Any]) -> None:
    print_json({key: outcome[key] for key in ("release", "changes", "kept", "policies", "calls") if key in outcome})


def _tested(folder: Path) -> dict[str, Any]:
    """Its files and settings, once its tests have passed."""
    from sandhost.sharing.release_folder import read_release

    found = read_release(folder)
    if tests := tests_in(found.policies):
        expect_policies()
        if run_async(run_tests(tests)):
            raise BadInput("a test failed, so nothing was pushed")
    if found.ignored:
        say(f"A server has no use for these parts of config.toml: {', '.join(found.ignored)}", error=True)
    for stray in found.strays:
        say(str(stray), error=True)
    return {"files": found.files, "settings": found.settings}


def _unchanged(outcome: dict[str, Any]) -> str:
    return f"Nothing differs from release {outcome['release']}, which is live."


def _print_diffs(changes: list[dict[str, str]]) -> None:
    for each in changes:
        click.secho(plain_lines(f"{each['change'].capitalize()} {each['file']}"), bold=True)
        # After the two lines that name the file.
        for line in each.get("diff", "").split("\n")[2:-1]:
            click.secho(plain_lines(line).replace("\n", "\ufffd"), fg=_DIFF_COLOURS.get(line[:1]))


def _report(outcome: dict[str, Any], note: str = "") -> None:
    for policy in outcome.get("policies", ()):
        if lacks := policy.get("lacks"):
            say(f"{policy['file']} is not yet granted: {', '.join(lacks)}; list that under `grants` in config.toml")
        if problem := policy.get("problem"):
            say(f"{policy['file']} does not load, and stops what it would judge: {problem}", error=True)
    # So that whatever runs after this command meets the release, on any replica. Ctrl-C cannot take it back.
    with contextlib.suppress(KeyboardInterrupt):
        time.sleep(outcome.get("everywhere_in", 0))
    say(f"Release {outcome['release']} is live{note}." if outcome["changes"] else _unchanged(outcome))


@click.command()
@click.argument("number", type=click.IntRange(1), required=False)
@_message_option
@server_options
@json_option
def rollback(number: int | None, message: str | None, server: str, token: str | None, as_json: bool) -> None:
    """Release again what release NUMBER held; by default, the one before the live one."""
    with _text_aside(as_json):
        link = admin_link(server, token)
        outcome = change(link, "POST", "/v1/rollback", {"number": number, "message": message}, "releases")
        _print_diffs(outcome["changes"])
        _report(outcome, f", with what release {number or outcome['release'] - 2} held")
    if as_json:
        _print_outcome(outcome)


@click.command()
@click.argument("number", type=click.IntRange(1), required=False)
@click.option("-n", "--limit", type=click.IntRange(1), help="Only the newest so many.  [default: 20; all with --json]")
@server_options
@json_option
def releases(number: int | None, limit: int | None, server: str, token: str | None, as_json: bool) -> None:
    """List a tenant's releases, newest first, or show what release NUMBER changed."""
    link = admin_link(server, token)
    found = (
        [ask(link, "GET", f"/v1/releases/{number}")] if number else _newest(link, limit or (None if as_json else 20))
    )
    if as_json:
        print_json(found[0] if number else found)
    elif not found:
        say("There are no releases yet; `sandhost push FOLDER` makes one.")
    else:
        marks = [" (live)" * (not number), *[""] * len(found)]
        print_table(("RELEASE", "TIME", "BY", "CHANGES", "MESSAGE"), map(_row, found, marks))
        _print_diffs(found[0]["changes"] if number else [])


def _newest(link: "ServerLink", limit: int | None) -> list[dict[str, Any]]:
    return list(islice(newest_first(link, f"/v1/releases?limit={min(limit or 1000, 1000)}", "releases"), limit))


def _row(release: dict[str, Any], mark: str) -> tuple[str, ...]:
    files = [_SIGNS[each["change"]] + each["file"] for each in release["changes"]]
    if len(files) > _FILES_IN_A_ROW:
        files[_FILES_IN_A_ROW - 1 :] = [f"and {len(files) - _FILES_IN_A_ROW + 1} more"]
    notes = (f"Rollback to {release['restores']}" if "restores" in release else None, release.get("message"))
    when, message = local_time(release["time"]), ": ".join(filter(None, notes))
    return f"{release['number']}{mark}", when, release.get("user", ""), " ".join(files), message


COMMANDS = (push, releases, rollback)
