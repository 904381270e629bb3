"""Decisions in the Agent Client Protocol's terms. No I/O."""

import re
import shlex

from sandhost.engine.slash_command import CommandResult
from sandhost.model.decisions import HOST, Decision, Message
from sandhost.policies.policy import Policy
from sandhost.util.jsonio import Json, as_list, as_object, as_text
from sandhost.util.text import one_line
from sandhost.views.message_text import read_text, text_block

PERMISSION = "session/request_permission"
REQUEST_HOOKS = {
    PERMISSION: "tool:permission",
    "session/prompt": "prompt:pre",
    "_session/steering": "prompt:pre",
    "session/set_mode": "mode:change",
    "session/cancel": "session:cancel",
}
# For a permission request that sandhost makes up.
OPTIONS = [
    {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
    {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
]
_VERDICT_WORDS = {"block": "blocked this", "ask": "asks you to check this"}


def _option(request: Json, kind: str, preferred: str | None = None) -> str | None:
    offered = [
        option.get("optionId")
        for option in map(as_object, as_list(request.get("options")))
        if option.get("kind") == kind
    ]
    return preferred if preferred and preferred in offered else next(iter(offered), None)


def permission_answer(request: Json, decision: Decision) -> Json | None:
    """What the agent is told, or None if the person decides. Only options for this one call are ever chosen."""
    if decision.verdict == "block":
        option = _option(request, "reject_once")
        return {"outcome": {"outcome": "selected", "optionId": option} if option else {"outcome": "cancelled"}}
    if decision.verdict == "approve" and (option := _option(request, "allow_once", decision.option_id)):
        return {"outcome": {"outcome": "selected", "optionId": option}}
    return None


def waiting(request: Json) -> Json:
    """The event of `agent:waiting`, for a permission request that the person must answer."""
    call = as_object(request.get("toolCall"))
    what = as_text(call.get("title") or call.get("name")) or "a tool"
    return {"reason": "permission", "message": one_line(f"The agent needs your permission for {what}", 200)}


def with_context(request: Json, context: str) -> Json:
    prompt = as_list(request.get("prompt"))
    # Agents look for a slash command in the first block only.
    is_command = bool(prompt) and str(as_object(prompt[0]).get("text")).startswith("/")
    return request | {"prompt": [*prompt, text_block(context)] if is_command else [text_block(context), *prompt]}


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _as_code(line: str) -> str:
    """Clients render Markdown, where a policy's text could load a remote image or pose as the agent."""
    fence = "`" * (1 + _longest_backticks(line))
    return f"\n\n{fence} {line} {fence}\n\n"


def message_block(message: Message) -> Json:
    if message.kind == "emit":
        return text_block(message.text)
    level = "" if message.level in ("debug", "info") else f" {message.level}"
    return text_block(_as_code(f"[{message.policy}{level}] {message.text}"))


def reason_block(decision: Decision) -> Json | None:
    if decision.verdict not in _VERDICT_WORDS:
        return None
    text = _as_code(f"[{decision.policy}] {_VERDICT_WORDS[decision.verdict]}: {decision.reason}")
    how = decision.how_to_allow
    return text_block(text + (_as_code(f"[{how.policy}] {how.text}").lstrip() if how else ""))


def reply_blocks(decision: Decision) -> list[Json]:
    """The host's own reply quotes calls and reasons, so it is shown as code."""
    if decision.policy != HOST:
        return decision.reply or []
    text = read_text(decision.reply)
    fence = "`" * max(3, 1 + _longest_backticks(text))
    return [text_block(f"\n{fence}\n{text}\n{fence}\n")] if text else []


def as_notice(decision: Decision) -> Decision:
    """A block on `turn:end`, as the person is to see it."""
    text = one_line(f"sends the agent back to work: {decision.reason}", 1000)
    return Decision("continue", messages=[*decision.messages, Message(decision.policy or HOST, "notify", "info", text)])


def prompt_result(method: str, handled: bool) -> Json:
    """For a prompt that never reaches the agent."""
    if method == "session/prompt":
        return {"stopReason": "end_turn" if handled else "refusal"}
    return {"outcome": "injected" if handled else "failed"}


def may_change_updates(policy: Policy) -> bool:
    return not policy.audited and ("transform" in policy.permissions or policy.entry.settings.on_fault == "block")


def words(arguments: str) -> list[str]:
    """A slash command's arguments."""
    try:
        return shlex.split(arguments)
    except ValueError:  # an apostrophe in ordinary prose
        return arguments.split()


def command_text(verb: str, result: CommandResult) -> str:
    return result.message if result.ok else f"{verb} failed: {result.message}"
