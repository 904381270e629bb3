"""What two reports of one thing have in common, though their ids differ."""

import hashlib
from typing import NamedTuple

import msgspec

from sandhost.adapters.agents.dialect import Dialect
from sandhost.adapters.agents.dialects import DIALECTS
from sandhost.adapters.agents.payloads import Payload
from sandhost.views.tool import Tool

_ABRIDGING = {agent for agent, dialect in DIALECTS.items() if any(on.abridged for on in dialect.events.values())}


class Identity(NamedTuple):
    """Digests of what an event reports."""

    # The command and its folder, or the path: all that some events give of a call.
    gist: bytes
    # With every argument. None for such an event.
    whole: bytes | None
    # Of a call that has run. A decision on one output says nothing of another.
    output: bytes = b""

    def matches(self, other: "Identity | None") -> bool:
        if other is None or self.output != other.output:
            return False
        return self.whole == other.whole if self.whole and other.whole else self.gist == other.gist

    def with_output(self, output: object) -> "Identity":
        return self._replace(output=_digest(output))


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).digest()


def identity_of(dialect: Dialect, payload: Payload, given: object) -> Identity:
    """`given` is the prompt or the tool's input."""
    call = payload.call
    if not call:
        return Identity(_digest(given, payload.is_subagent), None)
    name = call["name"].removeprefix("MCP:")
    gist = whole = _digest(dialect.aliases.get(name, name), given, payload.cwd)
    if call["kind"] in ("execute", "read") and dialect.agent in _ABRIDGING:
        tool = Tool(call | {"rawInput": given}, payload.cwd, None)
        if tool.commands or tool.view["paths"]:
            gist = _digest([*tool.commands], tool.view["paths"], tool.commands and tool.view.get("cwd", payload.cwd))
    identity = Identity(gist, None if payload.on.abridged else whole)
    return identity.with_output(payload.result["rawOutput"]) if payload.result else identity
