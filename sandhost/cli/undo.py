"""`sandhost undo`."""

import os
import stat
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandhost.cli import completion
from sandhost.cli.common import confirm, json_option, print_json, print_table, say
from sandhost.errors import BadInput, CallFailed
from sandhost.util.text import byte_size, local_time, one_line, quoted

if TYPE_CHECKING:
    from sandhost.disk.copies import Copies, Copy
    from sandhost.disk.restore import Step

_TABLE_ROWS = 50
_SHOWN_STEPS = 30
_ACTIONS = {
    "create": "put back  {}",
    "replace": "replace   {} (what is there now is kept)",
    "rename": "put back  {} (what is there now is renamed to end in .before-undo)",
}


@click.command()
@click.argument("number", metavar="[ID]", required=False, shell_complete=completion.copy_ids)
@click.option("--list", "lists", is_flag=True, help="Show what can be put back.")
@click.option("--to", "folder", type=Path, metavar="FOLDER", help="Put the files there, not where they were.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@json_option
def undo(number: str | None, lists: bool, folder: Path | None, yes: bool, as_json: bool) -> None:
    """Put back files that an agent deleted or overwrote.

    With no ID, the newest copy of the project that you are in.
    """
    import contextlib

    from sandhost.disk import restore
    from sandhost.disk.copies import Copies
    from sandhost.home import Home

    if as_json and not lists:
        raise click.UsageError("--json goes with --list")
    with contextlib.closing(Copies(Home.locate().undo)) as copies:
        chosen = [_numbered(copies, number)] if number else copies.newest_first()
        if lists:
            _print_json(copies, chosen) if as_json else _print_list(copies, chosen)
            return
        into = os.fsencode(folder.resolve()) if folder else None
        remaining = iter(chosen if number else _of_this_project(chosen))
        for copy in remaining:
            if steps := restore.plan(copies, copy, into):
                status = _put_back(copies, copy, steps, yes)
                # Another bare `undo` would take the copy that this one has just made, and so reverse it.
                of_agents = (each for each in remaining if each.agent and restore.plan(copies, each, into))
                if status == 0 and (older := next(of_agents, None)):
                    say(f"To go further back, run: sandhost undo {older.id}")
                sys.exit(status)
        say("Nothing to put back: the files are as they were kept.")


def _numbered(copies: "Copies", number: str) -> "Copy":
    for copy in copies.newest_first():
        if str(copy.id) == number:
            return copy
    raise BadInput(f"there is no copy {quoted(number)}, or it has expired; see `sandhost undo --list`")


def _of_this_project(newest_first: "list[Copy]") -> "list[Copy]":
    from sandhost.util.repository import project_root

    here = project_root(os.getcwd(), os.path.expanduser("~"))
    # Outside git, the project is the nearest folder in which a session started.
    roots = {os.fsdecode(copy.project) for copy in newest_first}
    places = [here] if os.path.lexists(f"{here}/.git") else [here, *map(str, Path(here).parents)]
    if (root := next(filter(roots.__contains__, places), None)) is None:
        raise BadInput(f"nothing has been kept for {here}; `sandhost undo --list` shows every project's copies")
    return [copy for copy in newest_first if os.fsdecode(copy.project) == root]


def _shown(path: bytes) -> str:
    return os.fsdecode(path).removeprefix(f"{os.getcwd()}/")


def _count(number: int) -> str:
    return f"{number} file{'s' * (number != 1)}"


def _put_back(copies: "Copies", copy: "Copy", steps: "list[Step]", yes: bool) -> int:
    from sandhost.disk import restore

    say(f"Copy {copy.id}, kept at {local_time(copy.time)} for: {one_line(copy.command, 200)}")
    shown = [step for step in steps if step.action != "create" or not stat.S_ISDIR(step.file.mode)] or steps
    # What is replaced comes first, so that the cut cannot hide it.
    for step in sorted(shown, key=lambda step: step.action == "create")[:_SHOWN_STEPS]:
        say("  " + _ACTIONS[step.action].format(_shown(step.path)))
    if len(shown) > _SHOWN_STEPS:
        say(f"  and {len(shown) - _SHOWN_STEPS} more")
    if not (yes or confirm("Go on?")):
        return 1
    try:
        replaced = restore.keep_replaced(copies, copy, steps)
    except CallFailed as error:
        raise CallFailed(f"nothing was changed, as what would be replaced cannot be kept: {error}") from None
    failed = dict(restore.restore(copies, copy, steps))
    if replaced and all(step in failed for step in steps if step.action == "replace"):
        copies.forget(replaced)
        replaced = None
    for step, why in list(failed.items())[:_SHOWN_STEPS]:
        say(f"not put back: {_shown(step.path)}: {why}", error=True)
    say(f"Put back {_count(sum(step not in failed for step in shown))}.")
    if failed:
        say(f"To get the rest elsewhere, run: sandhost undo {copy.id} --to FOLDER", error=True)
    if replaced:
        say(f"To get back what was replaced, run: sandhost undo {replaced}")
    return 1 if failed else 0


def _print_list(copies: "Copies", newest_first: "list[Copy]") -> None:
    rows = []
    for copy in newest_first[:_TABLE_ROWS]:
        files = [file for file in copies.files(copy) if not stat.S_ISDIR(file.mode)]
        amount = f"{_count(len(files))}, {byte_size(sum(file.size for file in files))}"
        project = os.path.basename(os.fsdecode(copy.project))
        rows.append(
            (
                str(copy.id),
                local_time(copy.time),
                project,
                amount,
                one_line(copy.command.replace(f"{os.fsdecode(copy.project)}/", ""), 80),
            )
        )
    if not rows:
        say("Nothing has been kept.")
        return
    print_table(("ID", "TIME", "PROJECT", "KEPT", "FOR"), rows)
    if len(newest_first) > _TABLE_ROWS:
        say(f"and {len(newest_first) - _TABLE_ROWS} older ones, which --json shows")


def _print_json(copies: "Copies", newest_first: "list[Copy]") -> None:
    from datetime import UTC, datetime

    def described(copy: "Copy") -> dict[str, object]:
        files = [file for file in copies.files(copy) if not stat.S_ISDIR(file.mode)]
        return copy._asdict() | {
            "id": str(copy.id),
            "time": datetime.fromtimestamp(copy.time, UTC).isoformat(timespec="milliseconds"),
            "project": os.fsdecode(copy.project),
            "files": [os.fsdecode(file.path) for file in files],
            "bytes": sum(file.size for file in files),
        }

    print_json(list(map(described, newest_first)))


COMMANDS = (undo,)
