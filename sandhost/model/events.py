"""What an adapter hands to the host."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

import msgspec

from sandhost.errors import BadInput
from sandhost.model.decisions import Lift

# For what happens before a session has an id.
NO_SESSION = "(pre-session)"
# Unrelated events have these ids in common.
SHARED_SESSIONS = (NO_SESSION, "default")

_PLAIN = frozenset((str, type(None)))
_Id = str | UUID
_Folder = str | os.PathLike[str] | None


class Project(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """`ctx.project`."""

    root: str | None = None
    branch: str | None = None


class Can(NamedTuple):
    """`ctx.can`: the answers that the agent can honour for one event."""

    ask: bool = False
    rewrite: bool = False
    redact: bool = False
    resume: bool = False


class Event(msgspec.Struct):
    hook: str
    # The payload, in ACP's shapes.
    event: dict[str, Any] = {}
    session: str = "default"
    cwd: str | None = None
    home: str | None = None
    agent: str = "acp"
    # The agent's own payload, for `ctx.raw()`, if it differs from `event`.
    raw: Any = None
    # What the agent can do with the decision. What it cannot do becomes a block.
    can_ask: bool = True
    can_rewrite: bool = True
    # Set in place of the payload by an adapter that found it too large or too deep to read.
    past_limit: bool = False
    # Only a question: it is judged in a new session, and leaves no state and no log entry.
    dry_run: bool = False
    # Folders of the workspace besides `cwd`, in which to look for project policies.
    roots: tuple[str, ...] = ()
    # The project's root. Without it, that is the repository which holds `started_in`, or the session's first `cwd`.
    project: str | None = None
    started_in: str | None = None
    # In place of the branch on disk.
    branch: str | None = None
    # Whether this tool call's output can be replaced, and whether the agent can be sent back to work.
    can_redact: bool = True
    can_resume: bool = True
    # An output on its way to the agent, which will report the call's end itself. Only policies that may change it run.
    is_output_only: bool = False
    # The agent's variables, for tasks; None for the host's own. No policy, log or server ever gets them.
    environment: Mapping[str, str] | None = None
    # How long its tasks may take, if the agent gives up on the answer sooner than they could end.
    task_seconds: float | None = None
    # On `tool:post`: how long the call took, without the wait for the person's consent, if the agent says.
    ran_seconds: float | None = None
    # False for a prompt that a model wrote, such as a subagent's.
    is_from_person: bool = True
    # For a call that is judged a second time as it is carried out: what was lifted the first time.
    lifted: Sequence[Lift] = ()
    # On a server: the name of the token that sent it.
    user: str | None = None
    # Set for a review: what earlier events have told of its tool call.
    earlier: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if type(self.session) is not str:
            if not isinstance(self.session, (str, int, UUID)):
                raise BadInput(f"an event's `session` must be a string or a UUID, not {type(self.session).__name__}")
            self.session = str(self.session)
        if not _PLAIN.issuperset((type(self.cwd), type(self.home), type(self.project), type(self.started_in))):
            for name in ("cwd", "home", "project", "started_in"):
                setattr(self, name, getattr(self, name) and _folder(name, getattr(self, name)))
        if self.roots:
            self.roots = tuple(_folder("roots", root) for root in self.roots)
        if not isinstance(self.event, dict):
            raise BadInput(f"an event's payload must be a dict, not {type(self.event).__name__}")

    def in_project(self, project: str | Project | None) -> "Event":
        """Sets the project as an event line or a test case gives it."""
        self.project, self.branch = (project.root, project.branch) if isinstance(project, Project) else (project, None)
        return self

    @classmethod
    def shell(cls, command: str, session: _Id = "default", cwd: _Folder = None, home: _Folder = None) -> "Event":
        """The agent asks to run `command`."""
        call = {"kind": "execute", "rawInput": {"command": command}}
        return cls._of("tool:permission", {"toolCall": call}, session, cwd, home)

    @classmethod
    def prompt(cls, text: str, session: _Id = "default", cwd: _Folder = None, home: _Folder = None) -> "Event":
        return cls._of("prompt:pre", {"prompt": [{"type": "text", "text": text}]}, session, cwd, home)

    @classmethod
    def _of(cls, *fields: Any) -> "Event":
        """Takes the wider types that `__post_init__` converts."""
        return cls(*fields)


def _folder(name: str, value: object) -> str:
    if not isinstance(value, (str, bytes, os.PathLike)):
        raise BadInput(f"an event's `{name}` must be a string or a path, not {type(value).__name__}")
    return os.fsdecode(value)
