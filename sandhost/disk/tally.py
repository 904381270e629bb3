"""Sorts the files of one selection by what losing them would cost, and by whose they are."""

import bisect
import math
import os
import re
import stat
import time
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from sandhost.disk.folders import Folder, Folders
from sandhost.disk.messages import Change, Facts, Session, Uncommitted
from sandhost.disk.times import birth_time
from sandhost.errors import CallFailed
from sandhost.util.paths import real_path
from sandhost.util.text import one_line

MOST_FILES = 20_000

_MOST_EXAMPLES = 3
_MOST_CHANGES = 200
# A change this soon after a file was made is part of making it.
_WRITING_SECONDS = 0.1
_LOG = re.compile(r"(?i)[/._-](?:logs?|out|output|err|std(?:out|err))(?:\.(?:txt|jsonl?|\d+))?$|/logs?/[^/]+$")


class Reach(NamedTuple):
    """What goes together with a file."""

    # Its repository, so that being committed will not save it.
    history: bool = False
    # An ignored folder that is not named like output, such as `experiments/`. Even its logs are someone's work.
    private_folder: bool = False


_ALONE = Reach()


class Survey:
    """What the selections of one request share."""

    def __init__(self, session: Session, seconds: float, persons: Callable[[], set[tuple[bytes, str]]]) -> None:
        """`persons` gives the path and base of each file that was the person's when the session first changed it."""
        self._spelt = [(real_path(each), each) for each in (session.root, session.home) if each]
        self.folders = Folders(self._spelt[0][0], self._spelt[-1][0] if session.home else None)
        self._activity = session.activity
        self.began = session.activity[0][0] if session.activity else math.inf
        self._deadline = time.monotonic() + seconds
        self._persons = persons

    @cached_property
    def persons(self) -> set[tuple[bytes, str]]:
        return self._persons()

    def check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise CallFailed("there are too many files to look at in time")

    def in_session(self, moment: float) -> bool:
        index = bisect.bisect(self._activity, moment, key=lambda span: span[0])
        return index > 0 and moment <= self._activity[index - 1][1]

    def shown(self, path: str) -> str:
        """Spelt as the session spells its project and home, which may themselves be behind links."""
        for real, spelt in self._spelt:
            if f"{path}/".startswith(f"{real}/"):
                return one_line(spelt + path[len(real) :])
        return one_line(path)


class Tally:
    def __init__(self, survey: Survey, facts: Facts, limit: int | None = None) -> None:
        self.facts = facts
        self.uncommitted: list[Uncommitted] = []
        self._survey = survey
        self._most = min(limit or MOST_FILES, MOST_FILES)
        self._seen: set[str] = set()
        # The person's files.
        self._examples: list[str] = []
        # The session's: when each changed, its path, and whether git ignores it.
        self._changes: list[tuple[float, str, bool]] = []

    def add(self, folder: Folder, name: str, found: os.stat_result, reach: Reach = _ALONE) -> None:
        """Takes a file or a link."""
        self._survey.check_time()
        path, facts, is_link = folder.path + name, self.facts, stat.S_ISLNK(found.st_mode)
        if not (is_link or stat.S_ISREG(found.st_mode)) or path in self._seen:
            return
        self._seen.add(path)
        facts.size += found.st_size
        blob, repository = folder.committed(name), folder.repository
        if blob is not None and repository and repository.is_as_committed(folder.relative(name), found, blob):
            facts.committed += 1
            if reach.history:
                self._note(Uncommitted(os.fsencode(path)), found)
            return
        is_ignored = blob is None and folder.ignores(name)
        facts.ignored += is_ignored
        is_executable = not is_link and bool(found.st_mode & stat.S_IXUSR)
        kind = folder.kind_of_file(name, is_ignored, is_executable) if blob is None else None
        if kind in ("generated", "built"):
            facts.output += 1
            return
        file = Uncommitted(os.fsencode(path), base="" if blob is None else str(blob.id))
        if self._is_sessions(file, path, found):
            facts.new += blob is None
            facts.changed += blob is not None
            self._changes.append((found.st_mtime, path, is_ignored))
        # A link holds no work, and neither does the file that points a worktree at its repository.
        elif (kind and not reach.private_folder) or is_link or name == ".git":
            facts.leftover += 1
        else:
            facts.before += 1
            facts.meanwhile += self._survey.began < found.st_mtime <= time.time()
            file.is_persons = True
            self._examples.append(path)
        self._note(file, found)

    def _is_sessions(self, file: Uncommitted, path: str, found: os.stat_result) -> bool:
        survey = self._survey
        # Changing a file that git does not have leaves the rest of it the person's.
        is_fresh = bool(file.base) and survey.in_session(found.st_mtime)
        if not is_fresh and survey.in_session(born := birth_time(path, found)):
            # The person may since have worked on what the session made. A log grows by itself.
            is_edited = born + _WRITING_SECONDS < found.st_mtime <= time.time() and not survey.in_session(
                found.st_mtime
            )
            is_fresh = not is_edited or _LOG.search(path) is not None
        return is_fresh and (file.path, file.base) not in survey.persons

    def add_folder(self, folder: Folder) -> None:
        """For its mode, and as it may be empty."""
        if folder.tree is None:
            self._note(Uncommitted(os.fsencode(folder.path[:-1])), None)

    def _note(self, file: Uncommitted, found: os.stat_result | None) -> None:
        self.facts.uncommitted_size += found.st_size if found else 0
        self.uncommitted.append(file)
        if len(self.uncommitted) > self._most:
            raise CallFailed(f"it holds more than {self._most:,} files that are not committed")

    def finish(self, lists: bool, deleted: list[str]) -> None:
        shown = self._survey.shown
        examples = self._examples or [path for _, path, _ in self._changes]
        # What is inside `.git` means nothing to a person.
        self.facts.examples = list(
            map(shown, sorted(examples, key=lambda each: ("/.git/" in each, each))[:_MOST_EXAMPLES])
        )
        if lists:
            newest = sorted((each for each in self._changes if not each[2]), reverse=True)
            changes = [Change(shown(path), moment) for moment, path, _ in newest[:_MOST_CHANGES]]
            self.facts.changes = (changes + [Change(shown(path)) for path in deleted[:_MOST_CHANGES]])[:_MOST_CHANGES]
