"""Whether a tool call failed, and a command's status. Some agents say so only in the text that they give the model."""

import re
from typing import Any, NamedTuple

from sandhost.util.jsonio import Json, as_list, as_object, as_text

# What an agent adds after a command's output is no longer than this.
_TAIL = 4096
_GEMINI_WRAPPING = re.compile(r"\A<untrusted_context[^>]*>\n|\n</untrusted_context>\Z")
_GEMINI_FAILURE = re.compile(
    r"\n(Exit Code: (-?\d{1,10})|Signal: \w+)(?:\nBackground PIDs: .*)?(?:\nProcess Group PGID: \d+)?\Z"
)
_COPILOT_NOTE = re.compile(r"^<[a-z ]*shellId: .*>", re.MULTILINE)
_COPILOT_STATUS = re.compile(r" completed with exit code (-?\d{1,10})>$")
_CLINE_STATUS = re.compile(r"Command exited with code (-?\d{1,10})")
_PI_STATUS = re.compile(r"Command exited with code (-?\d{1,10})\Z")
_QWEN_STATUS = re.compile(r"\nExit Code: (-?\d{1,10})\nSignal: .*\nProcess Group PGID: .*")
_CLAUDE_STATUS = re.compile(r"Exit code (-?\d{1,10})\b")
# With one of these, the command is still running, or Claude has made its own sense of the status.
_CLAUDE_UNSURE = ("backgroundTaskId", "interrupted", "returnCodeInterpretation")


class Outcome(NamedTuple):
    failed: bool = False
    code: int | None = None


def _shown(display: Any) -> str:
    """In a terminal, Gemini gives the screen: lines of styled pieces."""
    lines = ("".join(as_text(as_object(piece).get("text")) for piece in as_list(line)) for line in as_list(display))
    return as_text(display) or "\n".join(lines)


def _gemini(response: Json) -> Outcome:
    text, shown = _GEMINI_WRAPPING.sub("", as_text(response.get("llmContent"))), _shown(response.get("returnDisplay"))
    if text.startswith(("Command was automatically cancelled", "Command was cancelled")):
        return Outcome(failed=True)
    found = _GEMINI_FAILURE.search(text[-_TAIL:])
    # Success has no such line, so a command could print one. The display has the output alone, but for debug mode.
    if found and (shown == text or text.count(found[1]) > shown.count(found[1])):
        return Outcome(failed=True, code=int(found[2]) if found[2] else None)
    return Outcome(code=0 if text.startswith("Output: ") and not response.get("error") else None)


def _stated(status: re.Match[str] | None) -> Outcome:
    return Outcome(int(status[1]) != 0, int(status[1])) if status else Outcome()


def command_outcome(agent: str, event: str, fields: Json, output: Any) -> Outcome:
    if agent == "opencode" and "exit_code" in fields:
        # A command that was killed has none.
        code = fields["exit_code"]
        return Outcome(code != 0, code if type(code) is int else None)
    if agent == "pi":
        return _stated(_PI_STATUS.search(as_text(output)[-_TAIL:])) if event.endswith("Failure") else Outcome(code=0)
    if agent == "qwen":
        # Its own lines follow whatever the command printed.
        text = as_text(output) or as_text(as_object(output).get("llmContent"))
        return _stated(next(reversed([*_QWEN_STATUS.finditer(text[-_TAIL:])]), None))
    if agent == "gemini":
        return _gemini(as_object(output))
    if agent == "copilot":
        # Its own note follows whatever the command printed.
        notes = _COPILOT_NOTE.findall(as_text(output)[-_TAIL:])
        return _stated(_COPILOT_STATUS.search(notes[-1]) if notes else None)
    if agent == "cline":
        results = [as_object(each) for each in as_list(output)]
        if error := next((as_text(each.get("error")) for each in results if each.get("success") is not True), None):
            return _stated(_CLINE_STATUS.fullmatch(error))
        return Outcome(code=0 if results and error is None else None)
    if agent == "claude" and isinstance(output, dict):
        return Outcome(code=0 if "stdout" in output and not any(map(output.get, _CLAUDE_UNSURE)) else None)
    return _stated(_CLAUDE_STATUS.match(as_text(output)) if agent == "claude" else None)


def reported_as_failed(event: str, fields: Json) -> bool:
    results = as_list(as_object(fields.get("tool_result")).get("output"))
    response = as_object(fields.get("tool_response"))
    return bool(
        event.endswith("Failure")
        or event == "PostToolBatch"
        or ("postToolUse" in fields and as_object(fields["postToolUse"]).get("success") is not True)
        or any(as_object(result).get("success") is False for result in results)
        or response.get("error")
        or response.get("isError")
    )
