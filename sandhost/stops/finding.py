"""Finds a stop in the decision log."""

import os
from collections.abc import Callable

from sandhost.config.projects import main_folder
from sandhost.errors import BadInput
from sandhost.model.catalogue import PROMPT_PRE, TOOL_PERMISSION
from sandhost.model.decisions import STOPS
from sandhost.storage.query import Query, newest_first
from sandhost.storage.records import Record
from sandhost.storage.sqlite_file import SqliteFile
from sandhost.util.repository import project_root
from sandhost.util.text import quoted

# The agent's own attempt to overrule sandhost must not be what a bare `sandhost allow` lets through.
_OVERRULING = "protect.sandhost"
_LONGEST_ID = 18

STOPS_QUERY = Query(hook=(TOOL_PERMISSION.name, PROMPT_PRE.name), verdict=STOPS)


def _root_of(stop: Record) -> str | None:
    return stop.project or stop.cwd


def project_of(stop: Record) -> str | None:
    """The same for all worktrees of a clone."""
    root = _root_of(stop)
    return root and main_folder(root)


def read_id(text: str) -> int:
    digits = text.removeprefix("#")
    if not (digits.isascii() and digits.isdigit() and len(digits) <= _LONGEST_ID):
        raise BadInput(f"{quoted(text)} is not the id of a stop, which is a number; `sandhost log` shows them")
    return int(digits)


def numbered(file: SqliteFile, number: int) -> Record:
    record = next(newest_first(file, Query(after=number - 1, before=number + 1)), None)
    if record is None:
        later = next(newest_first(file, Query(after=number)), None) if number else None
        why = "it has expired from the log" if later else "the log has no such id"
        raise BadInput(f"there is no stop {number}: {why}. `sandhost log --verdict block` shows those that there are")
    if record.verdict not in STOPS or record.hook not in STOPS_QUERY.hook:
        raise BadInput(f"{number} is no stopped call or prompt: it is {record.hook}, with the verdict {record.verdict}")
    return record


def _newest(file: SqliteFile, query: Query, is_wanted: Callable[[Record], bool], where: str, to_allow: bool) -> Record:
    skipped = None
    for stop in filter(is_wanted, newest_first(file, query)):
        if not (to_allow and stop.rule == _OVERRULING):
            return stop
        skipped = skipped or stop.id
    if skipped:
        raise BadInput(
            f"stop {skipped} is the agent's attempt to overrule sandhost, which is allowed only by its id."
            f" `sandhost why {skipped}` shows it"
        )
    raise BadInput(f"nothing has been stopped in {where}")


def newest_here(file: SqliteFile, to_allow: bool) -> Record:
    """Of the project that holds the current folder."""
    here = project_root(os.getcwd(), os.path.expanduser("~"))
    in_git = os.path.lexists(f"{here}/.git")

    def is_here(stop: Record) -> bool:
        root = os.path.realpath(_root_of(stop) or "/nowhere")
        # Outside git, a session's project is the folder in which it started, with all below it.
        return root == here or (not in_git and here.startswith(f"{root}/"))

    return _newest(
        file, STOPS_QUERY, is_here, f"{here}; give the id of a stop elsewhere, from `sandhost log`", to_allow
    )


def of_session(file: SqliteFile, agent: str, session: str, number: int | None, to_allow: bool) -> Record:
    if number is None:
        query = Query(hook=STOPS_QUERY.hook, verdict=STOPS, agent=(agent,), session=(session,))
        return _newest(file, query, lambda _: True, "this session", to_allow)
    stop = numbered(file, number)
    if (stop.agent, stop.session) != (agent, session):
        raise BadInput(f"stop {number} is another session's. Run the command in a terminal instead")
    return stop
