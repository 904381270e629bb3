"""What git has of a file. libgit2 only reads: it runs no hook, filter, pager or monitor that a repository names."""

import os
import stat
from collections.abc import Iterator
from functools import cached_property, lru_cache
from unicodedata import normalize

import pygit2
from pygit2.enums import DeltaStatus, DiffOption, FileMode, FileStatus, Option, RepositoryOpenFlag

from sandhost.config.schema import MIB
from sandhost.disk.messages import GitState
from sandhost.util import repository
from sandhost.util.files import stamp

FAILURES = (pygit2.GitError, KeyError, ValueError)

# A file is compared by its content, which also sees through `--assume-unchanged`. Past these, the index is trusted.
_MOST_HASHED = 10_000
_MOST_HASHED_BYTES = 32 * MIB
_CONVERSIONS = ("filter", "text", "eol", "ident", "working-tree-encoding")
_MOST_SINGLE_LOOKS = 16
_STATES: dict[GitState, FileStatus] = {
    "staged": FileStatus.INDEX_NEW | FileStatus.INDEX_MODIFIED | FileStatus.INDEX_DELETED | FileStatus.INDEX_TYPECHANGE,
    "unstaged": FileStatus.WT_MODIFIED | FileStatus.WT_TYPECHANGE | FileStatus.CONFLICTED,
    "untracked": FileStatus.WT_NEW,
}

# git distrusts another user's repository because it would run its programs.
pygit2.option(Option.SET_OWNER_VALIDATION, False)


@lru_cache(8)
def _opened(root: str, _: object) -> pygit2.Repository:
    """Kept open, as a large index is slow to read."""
    git = pygit2.Repository(root, RepositoryOpenFlag.NO_SEARCH)
    git.workdir = root  # whatever `core.worktree` says
    return git


class Repository:
    """As it is for one request. Its paths are relative to `root`."""

    def __init__(self, root: str, head_file: str) -> None:
        self.root = root
        self._head_file = head_file
        self._hashed = self._hashed_bytes = self._looks = 0
        self._changes: dict[bool, dict[str, set[GitState]]] = {}

    @property
    def branch(self) -> str | None:
        return repository.branch(self._head_file)

    @cached_property
    def git(self) -> pygit2.Repository:
        folder = os.path.dirname(self._head_file)
        return _opened(self.root, (folder, stamp(f"{folder}/config") or stamp(f"{folder}/commondir")))

    @cached_property
    def is_readable(self) -> bool:
        """False if it is damaged, or in a format that libgit2 does not know."""
        try:
            return self.git.head_is_unborn or self.tree("HEAD") is not None
        except (*FAILURES, OSError):
            return False

    def tree(self, commit: str) -> pygit2.Tree | None:
        try:
            return self.git.revparse_single(commit).peel(pygit2.Tree)
        except FAILURES:
            return None

    def _is_set(self, setting: str) -> bool:
        return setting in self.git.config and self.git.config.get_bool(setting)

    @cached_property
    def _ignores_case(self) -> bool:
        return self._is_set("core.ignorecase")

    @cached_property
    def _precomposes(self) -> bool:
        return self._is_set("core.precomposeunicode")

    @property
    def folds_names(self) -> bool:
        """Whether `git init` found that the disk takes several spellings for one name, as a Mac's does."""
        return self._ignores_case or self._precomposes

    def folded(self, path: str) -> str:
        """The same for all those spellings."""
        return self._composed(path.casefold() if self._ignores_case else path)

    def _composed(self, path: str) -> str:
        """As git stores it: with each accent joined to its letter, where the disk may keep them apart."""
        return normalize("NFC", path) if self._precomposes else path

    def has_staged(self, path: str) -> bool:
        return self._composed(path) in self.index

    def is_ignored(self, path: str) -> bool:
        """A folder's path ends in a slash."""
        return self.is_readable and bool(self.git.path_is_ignored(_for_patterns(self._composed(path))))

    def is_as_committed(self, path: str, found: os.stat_result, blob: pygit2.Object) -> bool:
        full = f"{self.root}/{path}"
        if stat.S_ISLNK(found.st_mode):
            return pygit2.hash(os.fsencode(os.readlink(full))) == blob.id
        if self._hashed >= _MOST_HASHED:
            return self.folded(path) not in self._changed_paths
        self._hashed += 1
        if self._hashed_bytes + found.st_size <= _MOST_HASHED_BYTES:
            self._hashed_bytes += found.st_size
            if pygit2.hashfile(full) == blob.id:
                return True
            if not self._is_converted(path):
                return False
        try:
            return self.git.status_file(self._composed(path)) == FileStatus.CURRENT
        except FAILURES:
            return False

    def _is_converted(self, path: str) -> bool:
        """Whether git stores other bytes than the file has, as with CRLF or LFS."""
        config = self.git.config
        is_crlf = "core.autocrlf" in config and config["core.autocrlf"] != "false"
        return is_crlf or any(self.git.get_attr(_for_patterns(path), name) for name in _CONVERSIONS)

    def changes(self, untracked: bool = False) -> dict[str, set[GitState]]:
        """As `git status` lists them. An untracked folder is one entry, which ends in a slash."""
        if untracked not in self._changes:
            index, head = self.index, self.tree("HEAD")
            flags = DiffOption.IGNORE_SUBMODULES | DiffOption.INCLUDE_TYPECHANGE
            staged = (
                (str(each.path) for each in index)
                if head is None
                else map(_path, index.diff_to_tree(head, flags).deltas)
            )
            changes: dict[str, set[GitState]] = {path: {"staged"} for path in staged}
            if untracked:
                # Without the second, a folder with only ignored files would be searched to its end.
                flags |= DiffOption.INCLUDE_UNTRACKED | DiffOption.ENABLE_FAST_UNTRACKED_DIRS
            for delta in index.diff_to_workdir(flags).deltas:
                state: GitState = "untracked" if delta.status == DeltaStatus.UNTRACKED else "unstaged"
                changes.setdefault(_path(delta), set()).add(state)
            self._changes[untracked] = changes
        return self._changes[untracked]

    @cached_property
    def _changed_paths(self) -> set[str]:
        return set(map(self.folded, self.changes()))

    def changes_of(self, path: str) -> dict[str, set[GitState]] | None:
        """`changes` for just one file, which is quicker for the first few."""
        self._looks += 1
        try:
            status = self.git.status_file(self._composed(path)) if self._looks <= _MOST_SINGLE_LOOKS else None
        except FAILURES:
            return None
        return None if status is None else {path: {state for state, flags in _STATES.items() if status & flags}}

    @cached_property
    def index(self) -> pygit2.Index:
        index: pygit2.Index = self.git.index
        index.read(False)
        return index

    def added_in(self, tree: pygit2.Tree) -> Iterator[str]:
        """The paths that `tree` has and HEAD lacks. Checking it out writes over whatever is there."""
        head = self.tree("HEAD")
        diff = tree.diff_to_tree(swap=True) if head is None else head.diff_to_tree(tree)
        return (_path(delta) for delta in diff.deltas if delta.status == DeltaStatus.ADDED)

    def link_in(self, commit: str, path: str) -> str | None:
        """Its target, if the commit has a link there. A stash keeps untracked files in a third parent."""
        for tree in map(self.tree, (commit, f"{commit}^3")):
            if tree is not None and path in tree and isinstance(entry := tree[path], pygit2.Blob):
                return os.fsdecode(entry.data) if entry.filemode == FileMode.LINK else None
        return None

    def submodules(self, is_asked: bool) -> list[str]:
        """Those that a checkout reaches into."""
        return self.git.listall_submodules() if is_asked or self._is_set("submodule.recurse") else []


def _for_patterns(path: str) -> str:
    """pygit2 matches only UTF-8, and no pattern but a wildcard would match the other bytes anyway."""
    return path.encode(errors="replace").decode()


def _path(delta: pygit2.DiffDelta) -> str:
    return os.fsdecode(delta.new_file.raw_path)
