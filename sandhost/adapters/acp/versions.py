"""Holds both sides to version 1 of the protocol. In later ones, calls have shapes that no policy would be shown."""

from sandhost.adapters.acp.peer import Message
from sandhost.util.jsonio import Json
from sandhost.util.text import one_line

_VERSION = 1


def _is_known(fields: Json) -> bool:
    return fields.get("protocolVersion", _VERSION) in range(_VERSION + 1)


def lowered(request: Message) -> Message:
    """The editor's `initialize`, offering no later version."""
    return request if _is_known(request.params) else request.with_params(request.params | {"protocolVersion": _VERSION})


def mismatch(result: Json) -> str:
    """Why the agent's answer to it cannot be accepted, if so."""
    if _is_known(result):
        return ""
    version = one_line(repr(result["protocolVersion"]), 20)
    return f"sandhost can judge only version {_VERSION} of ACP, and the agent insists on {version}"
