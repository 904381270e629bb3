"""Whether a tool call failed. Some agents say so only in the text that they give the model."""

import re
from typing import Any

from sandhost.util.jsonio import Json, as_list, as_object, as_text

# What an agent adds after a command's output is no longer than this.
_TAIL = 4096
_GEMINI_WRAPPING = re.compile(r"\A<untrusted_context[^>]*>\n|\n</untrusted_context>\Z")
_GEMINI_FAILURE = re.compile(
    r"\n(Exit Code: -?\d+|Signal: \w+)(?:\nBackground PIDs: .*)?(?:\nProcess Group PGID: \d+)?\Z"
)
_COPILOT_NOTE = re.compile(r"^<[a-z ]*shellId: .*>", re.MULTILINE)
_COPILOT_FAILURE = re.compile(r" completed with exit code -?[1-9]\d*>$")


def _shown(display: Any) -> str:
    """In a terminal, Gemini gives the screen: lines of styled pieces."""
    lines = ("".join(as_text(as_object(piece).get("text")) for piece in as_list(line)) for line in as_list(display))
    return as_text(display) or "\n".join(lines)


def _gemini_command_failed(response: Json) -> bool:
    text, shown = _GEMINI_WRAPPING.sub("", as_text(response.get("llmContent"))), _shown(response.get("returnDisplay"))
    if text.startswith(("Command was automatically cancelled", "Command was cancelled")):
        return True
    found = _GEMINI_FAILURE.search(text[-_TAIL:])
    # Success has no such line, so a command could print one. The display has the output alone, but for debug mode.
    return found is not None and (shown == text or text.count(found[1]) > shown.count(found[1]))


def _copilot_command_failed(text: str) -> bool:
    # Its own note follows whatever the command printed.
    notes = _COPILOT_NOTE.findall(text[-_TAIL:])
    return bool(notes and _COPILOT_FAILURE.search(notes[-1]))


def command_failed(agent: str, output: Any) -> bool:
    if agent == "gemini":
        return _gemini_command_failed(as_object(output))
    return agent == "copilot" and _copilot_command_failed(as_text(output))


def reported_as_failed(event: str, fields: Json) -> bool:
    results = as_list(as_object(fields.get("tool_result")).get("output"))
    response = as_object(fields.get("tool_response"))
    return bool(
        event.endswith("Failure")
        or ("postToolUse" in fields and as_object(fields["postToolUse"]).get("success") is not True)
        or any(as_object(result).get("success") is False for result in results)
        or response.get("error")
        or response.get("isError")
    )
