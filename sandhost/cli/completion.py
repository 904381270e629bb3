"""What the shell offers for policy names and ids. It reads files only: no host starts, and no policy runs."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

import click

from sandhost.errors import SandhostError
from sandhost.util.text import one_line

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from sandhost.home import Home

# Each with its description.
_Offers = Iterable[tuple[str, str]]
_Completer = Callable[[click.Context, click.Parameter, str], list["CompletionItem"]]

_MOST_IDS = 20
# A repository names its policies, and bash puts an offer on the command line unquoted.
_PLAIN = re.compile(r"\w[\w.:-]*")


def _completer(offers: Callable[["Home"], _Offers], or_files: bool = False) -> _Completer:
    def complete(context: click.Context, parameter: click.Parameter, start: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        from sandhost.home import Home

        try:
            found = {word: text for word, text in offers(Home.locate()) if word.startswith(start)}
        except (SandhostError, OSError):
            found = {}  # the command itself says what is wrong
        items = [
            CompletionItem(word, help=one_line(text, 70)) for word, text in found.items() if _PLAIN.fullmatch(word)
        ]
        return items or [CompletionItem(start, type="file")] * or_files

    return complete


def _added(home: "Home") -> Iterator[tuple[str, str]]:
    from sandhost.config.lock import read_lock
    from sandhost.config.projects import find_projects
    from sandhost.config.repository import read_repository_files

    pinned = (pin for root in find_projects(home, [os.getcwd()]) for pin in read_repository_files(root).pins)
    return ((name, "added") for pin in (*read_lock(home.lock), *pinned) for name in pin.names)


def _policies(home: "Home") -> _Offers:
    from pathlib import Path

    from sandhost.config.folder import policy_files
    from sandhost.config.projects import PROJECT_FOLDER, find_projects
    from sandhost.resources import BUNDLED_POLICIES

    folders = {Path(root, PROJECT_FOLDER): "project" for root in find_projects(home, [os.getcwd()])}
    folders |= {BUNDLED_POLICIES: "bundled", home.policies: "own"}
    found = {path.stem: origin for folder, origin in folders.items() for path in policy_files(folder)}
    return sorted((found | dict(_added(home))).items())


def _permissions(home: "Home") -> _Offers:
    from sandhost.model.host_calls import HOST_CALLS
    from sandhost.model.permissions import SIMPLE

    calls = (f"{name}:" if call.subject else name for name, call in HOST_CALLS.items() if call.risk)
    return [(name, "") for name in sorted([*SIMPLE, *calls])]


def _stops(home: "Home") -> Iterator[tuple[str, str]]:
    from sandhost.stops.finding import STOPS_QUERY
    from sandhost.storage.query import newest_first
    from sandhost.storage.user_file import UserFile

    for stop in islice(newest_first(UserFile(home.database, mends=False), STOPS_QUERY), _MOST_IDS):
        yield str(stop.id), f"{stop.policy}: {stop.tool.summary if stop.tool else 'a prompt'}"


def _copies(home: "Home") -> _Offers:
    from contextlib import closing

    from sandhost.disk.copies import Copies

    if not home.undo.exists():
        return []
    with closing(Copies(home.undo)) as copies:
        return [(str(copy.id), copy.command) for copy in copies.newest_first()[:_MOST_IDS]]


policy_names = _completer(_policies)
policy_names_or_files = _completer(_policies, or_files=True)
added_names = _completer(_added)
permission_names = _completer(_permissions)
stop_ids = _completer(_stops)
copy_ids = _completer(_copies)
