"""What an adapter hands to the host."""

from typing import Any

import msgspec

# For what happens before a session has an id.
NO_SESSION = "(pre-session)"
# Unrelated events have these ids in common.
SHARED_SESSIONS = (NO_SESSION, "default")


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
    trial: bool = False
    # Folders of the workspace besides `cwd`, in which to look for project policies.
    roots: tuple[str, ...] = ()

    @classmethod
    def shell(cls, command: str, session: str = "default", cwd: str | None = None, home: str | None = None) -> "Event":
        """The agent asks to run `command`."""
        call = {"kind": "execute", "rawInput": {"command": command}}
        return cls("tool:permission", {"toolCall": call}, session, cwd, home)

    @classmethod
    def prompt(cls, text: str, session: str = "default", cwd: str | None = None, home: str | None = None) -> "Event":
        return cls("prompt:pre", {"prompt": [{"type": "text", "text": text}]}, session, cwd, home)
