"""One hook call, and the events that it becomes: what the agent can honour, and where it works."""

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from sandhost.adapters.agents.conversation import Conversation
from sandhost.adapters.agents.dialect import Dialect, Moment
from sandhost.adapters.agents.payloads import Payload
from sandhost.model.events import Event
from sandhost.util.jsonio import Json, as_text
from sandhost.views.tool import Tool
from sandhost.views.tool_reader import CHANGING_KINDS

_LONGEST_MILLISECONDS = 10**9


class HookCall(NamedTuple):
    # The agent that the hook was installed for, which may not be the one calling.
    agent: str
    event: str
    # Which installation of the hook this is.
    scope: str
    # Where the hook was started. None for a call over HTTP.
    folder: str | None
    home: str | None
    data: bytes
    # From the agent's own variable for where it was started.
    project: str = ""
    # These two are as an `Event`'s.
    environment: Mapping[str, str] | None = None
    task_seconds: float | None = None
    # Is told the agent and the session, once they are known.
    on_session: Callable[[str, str], None] | None = None
    # Over HTTP: the name of the token.
    user: str | None = None

    @property
    def is_local(self) -> bool:
        """Whether the paths in the payload are on this machine."""
        return self.folder is not None


def event_of(dialect: Dialect, payload: Payload, call: HookCall, hook: str, body: Json) -> Event:
    on = payload.on
    event = Event(
        hook, body, payload.session, payload.cwd, call.home, dialect.agent, payload.fields, on.ask is not None
    )
    event.can_rewrite = on.rewrite is not None and (not payload.call or isinstance(payload.call["rawInput"], dict))
    event.can_redact = bool(payload.call) and _can_replace(dialect, payload)
    event.can_resume = on.resume is not None and payload.stop_reason != "error" and not payload.fields.get("is_leaving")
    event.roots, event.started_in = payload.roots, _started_in(dialect, payload, call)
    event.is_from_person = payload.is_from_person
    event.environment, event.task_seconds, event.user = call.environment, call.task_seconds, call.user
    if dialect.agent == "claude" and type(milliseconds := payload.fields.get("duration_ms")) is int:
        event.ran_seconds = min(max(milliseconds, 0), _LONGEST_MILLISECONDS) / 1000
    return event


def _can_replace(dialect: Dialect, payload: Payload) -> bool:
    """Before a call, that is whether its output can be replaced if it succeeds."""
    can = payload.on.replace if payload.result else any(on.replace and on.installed for on in dialect.events.values())
    return bool(can) and (payload.is_mcp or not dialect.replaces_only_mcp)


def _started_in(dialect: Dialect, payload: Payload, call: HookCall) -> str | None:
    if folder := payload.started_in or call.project:
        return folder
    # Codex names that folder nowhere else, but runs its hooks there. A transcript shows that it runs on this machine.
    is_here = (
        dialect.agent == "codex" and call.is_local and os.path.isfile(as_text(payload.fields.get("transcript_path")))
    )
    return call.folder if is_here else None


def edits_of(payload: Payload, home: str | None, conversation: Conversation) -> list[tuple[str, Json]]:
    has_run = payload.moment is Moment.FILE_EDITED or payload.result.get("status") == "completed"
    if not has_run or payload.call["kind"] not in (*CHANGING_KINDS, "other"):
        return []
    view = Tool(payload.call, payload.cwd, home).view
    edit = {"toolCallId": payload.call["toolCallId"], "name": view["name"], "kind": view["kind"]}
    paths = view["paths"] if view["kind"] in CHANGING_KINDS else []
    return [("file:edited", {"path": path, **edit}) for path in conversation.first_edits(paths)]
