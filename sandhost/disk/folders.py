"""What holds for everything in a folder: its repository, what is committed of it, and whether it is build output."""

import os
from dataclasses import dataclass
from functools import cached_property

import pygit2

from sandhost.disk.git import Repository
from sandhost.library.output import Kind, kind_of
from sandhost.util.repository import own_head
from sandhost.util.text import one_line

# Files by which tools mark a folder as theirs.
_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")
# Source in most projects, and compiled in those that ignore them.
_EITHER = ("lib", "public", "www", "artifacts")
# A person leaves these in `tmp/` or `logs/`. Tools put theirs further down.
_DOCUMENTS = (".md", ".tex", ".docx", ".xlsx", ".pptx", ".psd", ".ipynb", ".csv", ".sql", ".sqlite", ".sqlite3", ".db")
# By the ending of a file that is compiled in place: those of its source.
_SOURCES = {".js": (".ts", ".tsx", ".coffee"), ".d.ts": (".ts", ".tsx"), ".css": (".scss", ".sass", ".less")}
_EXECUTABLES = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
# No pattern names this, so it is ignored only where everything is.
_ANY_NAME = "sandhost-any-name"


@dataclass
class Folder:
    # Real, and with a last slash.
    path: str
    parent: "Folder | None"
    repository: Repository | None
    # Names count from here on: the folders above a project or a home may be called anything.
    is_top: bool
    in_project: bool
    in_git_folder: bool = False

    @property
    def name(self) -> str:
        return os.path.basename(self.path[:-1])

    def relative(self, name: str) -> str:
        assert self.repository
        return self.path[len(self.repository.root.rstrip("/")) + 1 :] + name

    @property
    def is_repository(self) -> bool:
        return bool(self.repository and self.repository.root == self.path[:-1])

    @cached_property
    def tree(self) -> pygit2.Tree | None:
        """What HEAD has here."""
        if not self.repository or not self.parent:
            return None
        found = self.repository.tree("HEAD") if self.is_repository and self.repository.is_readable else None
        entry = found if self.is_repository else self.parent.committed(self.name)
        return entry if isinstance(entry, pygit2.Tree) else None

    def committed(self, name: str) -> pygit2.Object | None:
        """What HEAD has under this name, or under another that is the same to the disk."""
        if self.tree is None or not self.repository:
            return None
        return self.tree[name] if name in self.tree else self._by_folded_name.get(self.repository.folded(name))

    @cached_property
    def _by_folded_name(self) -> dict[str, pygit2.Object]:
        assert self.repository
        entries = self.tree if self.tree is not None and self.repository.folds_names else ()
        return {self.repository.folded(os.fsdecode(entry.raw_name or b"")): entry for entry in entries}

    def ignores(self, name: str) -> bool:
        return bool(self.repository and not self.in_git_folder and self.repository.is_ignored(self.relative(name)))

    @cached_property
    def ignores_all(self) -> bool:
        return self.ignores(_ANY_NAME)

    @cached_property
    def kind(self) -> Kind | None:
        """Of what it holds that is not committed. Only "generated" holds of files that are not ignored."""
        if self.is_top or not self.parent or self.in_git_folder:
            return None
        if self.parent.kind in ("generated", "built"):
            return self.parent.kind
        named = _kind_of_name(self.name)
        if named == "generated" or (named and any(os.path.isfile(self.path + mark) for mark in _MARKS)):
            return "generated"
        if self.name in _EITHER and self.repository:
            named = "leftover"
        return (named and self.parent.weigh(named, self.ignores_all)) or self.parent.kind

    @property
    def is_output(self) -> bool:
        return self.kind in ("generated", "built") and self.tree is None

    def weigh(self, named: Kind, is_ignored: bool) -> Kind | None:
        """What a name in this folder is worth, given what git thinks of it."""
        if not self.repository:
            return "leftover" if self.in_project else None
        if not is_ignored:
            return None
        # In an ignored `data/`, nobody has said that `data/out` is build output.
        return "leftover" if self.ignores_all else named

    def kind_of_file(self, name: str, is_ignored: bool, is_executable: bool) -> Kind | None:
        if self.in_git_folder:
            return "generated" if name.endswith(".lock") else None
        named = _kind_of_name(name)
        if "generated" in (self.kind, named):
            return "generated"
        if self.kind == "built":
            return "built" if is_ignored else None
        if name.lower().endswith(_DOCUMENTS) and self.parent and not self.parent.kind:
            return None
        if is_ignored and (_has_source(self.path + name) or (is_executable and _is_compiled(self.path + name))):
            named = "built"
        return (named and self.weigh(named, is_ignored)) or (self.kind if is_ignored or not self.repository else None)


def _kind_of_name(name: str) -> Kind | None:
    return kind_of(f"/{one_line(name)}")


def _has_source(path: str) -> bool:
    built = next(filter(path.endswith, _SOURCES), None)
    return built is not None and any(os.path.isfile(path.removesuffix(built) + ending) for ending in _SOURCES[built])


def _is_compiled(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(4) in _EXECUTABLES
    except OSError:
        return False


class Folders:
    def __init__(self, root: str, home: str | None) -> None:
        """Both are real paths."""
        self._root = root
        self._home = home
        self._known = {"/": Folder("/", None, None, is_top=True, in_project=False)}

    def at(self, path: str) -> Folder:
        """`path` is real. It need not exist."""
        if path not in self._known:
            above, name = os.path.split(path)
            self._known[path] = self.inside(self.at(above), name)
        return self._known[path]

    def inside(self, parent: Folder, name: str) -> Folder:
        path = parent.path + name
        if (known := self._known.get(path)) is not None:
            return known
        in_git_folder = parent.in_git_folder or name == ".git"
        head = None if in_git_folder else own_head(path)
        repository = Repository(path, head) if head else parent.repository
        is_top = bool(head) or path in (self._root, self._home)
        in_project = parent.in_project or (path == self._root and path != self._home)
        folder = Folder(f"{path}/", parent, repository, is_top, in_project, in_git_folder)
        if head:
            self._known[path] = folder
        return folder
