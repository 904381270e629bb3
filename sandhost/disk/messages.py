"""What the host asks of a disk reader, and what comes back. docs/undo.md describes `Selection` and `Facts`."""

from typing import Literal

import msgspec

from sandhost.config.schema import UndoSettings

GitState = Literal["staged", "unstaged", "untracked", "ignored"]


class Selection(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    # Absolute, and not normalised: what `..` and a last slash mean depends on links.
    path: str
    follow: bool = False
    recursive: bool = True
    hidden: bool = False
    exclude: tuple[str, ...] = ()
    count: bool = True
    list: bool = False
    # Globs for the names of files to look for below `path`, in place of counting.
    names: tuple[str, ...] = ()
    # `path` is where this is copied to.
    source: str | None = None
    extra: bool = False
    # `path` is a pathspec.
    git: tuple[GitState, ...] = ()
    whole: bool = False
    commit: str | None = None
    submodules: bool = False
    # Counting gives up past this many files that are not committed.
    limit: int | None = None


class Change(msgspec.Struct, omit_defaults=True):
    path: str
    modified: float | None = None


class Named(msgspec.Struct):
    path: str
    committed: bool
    ignored: bool


class Facts(msgspec.Struct, omit_defaults=True, rename="camel"):
    path: str
    real: str | None = None
    exists: bool = False
    type: Literal["file", "folder", "link", "other"] | None = None
    target: str | None = None
    # Where the matches of a glob really are, for those behind a link.
    linked: list[str] = []
    repository: str | None = None
    branch: str | None = None
    is_commit: bool = False
    size: int = 0
    committed: int = 0
    output: int = 0
    leftover: int = 0
    new: int = 0
    changed: int = 0
    before: int = 0
    ignored: int = 0
    meanwhile: int = 0
    uncommitted_size: int = 0
    examples: list[str] = []
    changes: list[Change] = []
    named: list[Named] = []
    # Why the counts are not whole.
    error: str | None = None


class Uncommitted(msgspec.Struct, array_like=True):
    """A file, link or folder that git could not bring back."""

    path: bytes
    # It holds work from before the session.
    is_persons: bool = False
    # The id of its committed content. Once that changes, what was the person's has been committed.
    base: str = ""


class Finding(msgspec.Struct):
    facts: Facts
    uncommitted: list[Uncommitted] = []


class Session(msgspec.Struct):
    agent: str
    id: str
    root: str
    home: str | None
    activity: list[tuple[float, float]]


class Request(msgspec.Struct, tag=True):
    seconds: float


class Inspect(Request):
    session: Session
    selections: list[Selection]


class Keep(Request):
    session: Session
    files: list[Uncommitted]
    summary: str
    # The id of what has been kept for the same tool call.
    copy: int | None
    settings: UndoSettings
    is_trial: bool


class Read(Request):
    session: Session
    path: str
    is_committed: bool
    # Absolute. None if it may read anything.
    globs: list[str] | None
    # Folders in which it may read nothing.
    private: list[str]


class Forget(Request):
    copy: int


class Expire(Request):
    settings: UndoSettings


class Reply(msgspec.Struct, omit_defaults=True):
    error: str | None = None
    findings: list[Finding] = []
    copy: int | None = None
    text: str | None = None
    is_missing: bool = False
    is_refused: bool = False
