"""Finds the files that a selection names: a tree, what a copy would replace, or what git lists as changed."""

import os
import stat
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import takewhile

from msgspec.structs import replace

from sandhost.disk import git
from sandhost.disk.coming import through_coming_folders, through_coming_link
from sandhost.disk.folders import Folder
from sandhost.disk.globs import ABSENT, entries, expand, located, name_matches
from sandhost.disk.messages import Facts, Finding, GitState, Selection
from sandhost.disk.naming import named_below
from sandhost.disk.tally import Reach, Survey, Tally
from sandhost.errors import CallFailed
from sandhost.library.globs import has_wildcard
from sandhost.util.paths import real_path
from sandhost.util.text import one_line

_MOST_LINKED = 64

# Takes a folder, a name in it, and whether that is a folder too.
_Filter = Callable[[Folder, str, bool], bool]


def _lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError as error:
        if error.errno in ABSENT:
            return None
        raise


def inspect(survey: Survey, selection: Selection) -> Finding:
    return _Inspection(survey, selection).run()


class _Inspection:
    def __init__(self, survey: Survey, selection: Selection) -> None:
        self._survey = survey
        self._selection = replace(selection, path=through_coming_folders(selection.path))
        self._facts = Facts(selection.path)
        self._tally = Tally(survey, self._facts, selection.limit)
        self._deleted: list[str] = []

    def run(self) -> Finding:
        selection, facts = self._selection, self._facts
        try:
            if selection.commit and not selection.git:
                path = through_coming_link(self._survey.folders, selection.path, selection.commit, selection.follow)
                selection = self._selection = replace(selection, path=path)
            real = located(selection.path, selection.follow or selection.whole)
            folder = self._describe(real)
            if selection.git:
                self._from_git(folder, real)
            elif selection.names:
                if facts.type == "folder":
                    facts.named.extend(named_below(self._survey, real, selection.names))
            elif selection.source:
                self._replaced(through_coming_folders(selection.source))
            elif selection.count or has_wildcard(selection.path):
                self._matches()
        except OSError as error:
            facts.error = f"{self._survey.shown(os.fsdecode(error.filename or selection.path))}: {error.strerror}"
        except RecursionError:
            facts.error = "its folders are nested too deeply"
        except CallFailed as error:
            facts.error = str(error)
        except git.FAILURES as error:
            facts.error = one_line(f"the repository cannot be read: {error}", 300)
        self._tally.finish(selection.list, self._deleted)
        return Finding(facts, self._tally.uncommitted)

    def _describe(self, real: str) -> Folder:
        """Returns the folder that it is, or is in."""
        facts, shown = self._facts, self._survey.shown
        facts.real = shown(real)
        if found := _lstat(real):
            kind = stat.S_IFMT(found.st_mode)
            facts.exists = True
            facts.type = "file" if kind == stat.S_IFREG else "folder" if kind == stat.S_IFDIR else "other"
            if kind == stat.S_IFLNK:
                facts.type, facts.target = "link", shown(real_path(real))
        folder = self._survey.folders.at(real if facts.type == "folder" else os.path.dirname(real))
        if repository := folder.repository:
            facts.repository, facts.branch = shown(repository.root), repository.branch
        return folder

    def _expand(self, glob: str) -> Iterator[str]:
        survey = self._survey

        def enters(path: str) -> bool:
            survey.check_time()
            return not (self._is_excluded(path) or survey.folders.at(real_path(path)).is_output)

        return expand(glob, self._selection.hidden, enters)

    def _is_excluded(self, path: str) -> bool:
        """As in `.gitignore`, a pattern covers all below its match, and is at any depth unless a slash leads it."""
        # The folders above the selection may be called anything.
        below = next((path[len(top) :] for top in self._tops if path.startswith(f"{top}/")), "")
        for pattern in (each.rstrip("/") for each in self._selection.exclude):
            tries = [(pattern, below), (pattern, path)] if pattern.startswith("/") else [(f"*/{pattern}", below)]
            if any(name_matches(glob, text) or name_matches(f"{glob}/*", text) for glob, text in tries):
                return True
        return False

    @cached_property
    def _tops(self) -> list[str]:
        """The folder in which patterns to exclude start: as it is spelt, and where it really is."""
        top = "/".join(takewhile(lambda name: not has_wildcard(name), self._selection.path.split("/")))
        real = real_path(top or "/")
        repository = self._survey.folders.at(real).repository if self._selection.git else None
        return [repository.root] if repository else [top.rstrip("/"), real.rstrip("/")]

    def _matches(self) -> None:
        selection, facts, shown = self._selection, self._facts, self._survey.shown
        # Most matches share their folder.
        real_folders: dict[str, str] = {}
        last = os.path.basename(selection.path)
        for match in self._expand(selection.path):
            above, name = os.path.split(match)
            # A name that no wildcard found may be spelt otherwise on the disk.
            if name in ("", ".", "..") or name == last or (selection.follow and os.path.islink(match)):
                real = located(match, selection.follow)
            else:
                real = os.path.join(
                    real_folders.get(above) or real_folders.setdefault(above, located(above, True)), name
                )
            facts.exists = facts.exists or os.path.lexists(real)
            if real != match and shown(real) not in (facts.real, os.path.normpath(match)):
                facts.linked += [shown(real)][: _MOST_LINKED - len(facts.linked)]
            if selection.count:
                self._take(real, selection.recursive)

    def _take(self, real: str, recursive: bool, wanted: _Filter | None = None) -> None:
        if not (found := _lstat(real)) or (self._selection.exclude and self._is_excluded(real)):
            return
        if not stat.S_ISDIR(found.st_mode):
            above, name = os.path.split(real)
            self._tally.add(self._survey.folders.at(above), name, found)
        elif recursive:
            self._walk(self._survey.folders.at(real), wanted)

    def _walk(self, top: Folder, wanted: _Filter | None) -> None:
        survey, tally, excludes = self._survey, self._tally, bool(self._selection.exclude)
        waiting = [(top, Reach())]
        while waiting:
            survey.check_time()
            folder, reach = waiting.pop()
            if folder.is_output:
                self._facts.output += 1
                self._facts.ignored += folder.ignores_all
                continue
            tally.add_folder(folder)
            if folder.is_repository and not (wanted or excludes) and os.path.isdir(f"{folder.path}.git"):
                reach = reach._replace(history=True)
            if folder.kind is None and folder.ignores_all and not folder.is_top:
                reach = reach._replace(private_folder=True)
            for entry in entries(folder.path):
                is_folder = entry.is_dir(follow_symlinks=False)
                if (wanted and not wanted(folder, entry.name, is_folder)) or (
                    excludes and self._is_excluded(entry.path)
                ):
                    continue
                if is_folder:
                    waiting.append((survey.folders.inside(folder, entry.name), reach))
                elif found := _lstat(entry.path):
                    tally.add(folder, entry.name, found, reach)

    def _replaced(self, sources: str) -> None:
        """What copying or moving `sources` here would write over; or with `extra`, what they lack."""
        selection = self._selection
        for source in list(self._expand(sources)) or [sources]:
            target = selection.path
            if os.path.isdir(target):
                target = os.path.join(target, os.path.basename(source.rstrip("/")))
            for real in (located(each, selection.follow) for each in self._expand(target)):
                if os.path.isdir(source) and os.path.isdir(real):
                    self._take(real, True, self._compared(real, source))
                elif not os.path.lexists(source):
                    # It is on another machine, or the same line makes it.
                    self._take(real, True, lambda _, name, __: selection.extra or name != ".git")
                elif not selection.extra:
                    self._take(real, False)

    def _compared(self, target: str, source: str) -> _Filter:
        def wanted(folder: Folder, name: str, is_folder: bool) -> bool:
            path = folder.path + name
            twin = f"{source}/{path[len(target) :]}"
            if not self._selection.extra:
                # `cp` writes through a link.
                if self._selection.follow and os.path.islink(path) and os.path.isfile(twin):
                    self._take(real_path(path), False)
                return os.path.lexists(twin)
            return is_folder or not os.path.lexists(twin)

        return wanted

    def _from_git(self, folder: Folder, real: str) -> None:
        selection, repository = self._selection, folder.repository
        if not repository:
            # All would be untracked after a `git init`.
            if "untracked" in selection.git:
                self._take(real, True)
            return
        if not repository.is_readable:
            raise CallFailed(f"the repository at {self._survey.shown(repository.root)} cannot be read")
        tree = repository.tree(selection.commit) if selection.commit else None
        self._facts.is_commit = tree is not None
        spec = repository.root if selection.whole else real
        if not (os.path.lexists(spec) or has_wildcard(spec)):
            return
        states = {*selection.git, *(("staged",) if tree is not None else ())}
        for path in repository.added_in(tree) if tree is not None else ():
            if _is_named(repository, spec, full := f"{repository.root}/{path}"):
                self._take(located(full, False), True)
        self._changed(repository, spec, states)

    def _changed(self, repository: git.Repository, spec: str, states: set[GitState]) -> None:
        selection = self._selection

        def wanted(folder: Folder, name: str, is_folder: bool) -> bool:
            path = folder.path + name
            if is_folder:
                # `git clean` leaves another repository alone, unless it is forced twice.
                is_own = name == ".git" and folder.path == f"{repository.root}/"
                return not is_own and (selection.submodules or not os.path.lexists(f"{path}/.git"))
            if repository.has_staged(path[len(repository.root) + 1 :]) or not _is_named(repository, spec, path):
                return False
            return ("ignored" if folder.ignores(name) else "untracked") in states

        # libgit2 leaves out the ignored files of a folder that has tracked ones too.
        if "ignored" in states:
            start = repository.root if has_wildcard(spec) else spec
            if os.path.isdir(start) or wanted(
                self._survey.folders.at(os.path.dirname(start)), os.path.basename(start), False
            ):
                self._take(start, True, wanted)
        for path, found in _changes(repository, spec, states).items():
            full = f"{repository.root}/{path.rstrip('/')}"
            if path.endswith("/"):
                reaches = _is_named(repository, spec, full) or spec.startswith(f"{full}/") or has_wildcard(spec)
                if (
                    reaches
                    and selection.recursive
                    and wanted(self._survey.folders.at(repository.root), path[:-1], True)
                ):
                    self._take(full, True, wanted)
            elif found & states and _is_named(repository, spec, full):
                # git removes a folder that stands where a file of its own was.
                self._take(located(full, False), True)
                self._deleted += [] if os.path.lexists(full) else [full]
        for path in repository.submodules(selection.submodules) if states & {"staged", "unstaged"} else ():
            inner = self._survey.folders.at(located(f"{repository.root}/{path}", True))
            if inner.repository and inner.is_repository and _is_named(repository, spec, inner.repository.root):
                self._changed(inner.repository, inner.repository.root, states)


def _changes(repository: git.Repository, spec: str, states: set[GitState]) -> dict[str, set[GitState]]:
    untracked = "untracked" in states and "ignored" not in states
    if not (untracked or states & {"staged", "unstaged"}):
        return {}
    is_file = os.path.isfile(spec) and not has_wildcard(spec)
    return (is_file and repository.changes_of(spec[len(repository.root) + 1 :])) or repository.changes(untracked)


def _is_named(repository: git.Repository, spec: str, path: str) -> bool:
    """In a pathspec, `*` matches slashes too."""
    spec, path = repository.folded(spec), repository.folded(path)
    globs = {spec, spec.replace("/**/", "/")}
    return f"{path}/".startswith(f"{spec}/") or any(
        name_matches(each + end, path) for each in globs for end in ("", "/*")
    )
