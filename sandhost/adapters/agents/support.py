"""What an agent can and cannot honour, read from its dialect."""

from collections.abc import Iterator
from typing import NamedTuple

from sandhost.adapters.agents.dialect import Moment, On
from sandhost.adapters.agents.dialects import DIALECTS
from sandhost.config.schema import DEFAULT_GUARDS
from sandhost.policies.policy import Policy


def _events(agent: str, moment: Moment) -> list[On]:
    return [on for on in DIALECTS[agent].events.values() if on.moment is moment and (on.installed or agent == "cline")]


def delivered_hooks(agent: str) -> set[str]:
    prompts = any(on.prompts for on in DIALECTS[agent].events.values())
    return {
        hook for each in Moment if _events(agent, each) or (prompts and each is Moment.WAITING) for hook in each.value
    }


def can(agent: str, moment: Moment, answer: str) -> bool:
    """`answer` is a template's name in `On`."""
    templates = [getattr(on, answer) for on in _events(agent, moment)]
    # Where a call has two events and the first cannot ask, it is refused there.
    return bool(templates) and (all if answer == "ask" else any)(template is not None for template in templates)


_GAPS = (
    # The hook, the permission that shows a policy may want this, the answer, and what happens without it.
    ("tool:permission", None, Moment.BEFORE_TOOL, "ask", "cannot ask, so an ask or a fault blocks the call"),
    ("tool:permission", "approve", Moment.BEFORE_TOOL, "approve", "takes no approval, so it prompts as usual"),
    ("tool:permission", "transform", Moment.BEFORE_TOOL, "rewrite", "cannot rewrite a tool call, so that blocks it"),
    ("prompt:pre", "transform", Moment.PROMPT, "rewrite", "cannot rewrite a prompt, so that blocks it"),
    ("tool:post", None, Moment.AFTER_TOOL, "deny", "cannot be stopped after a tool"),
    (
        "tool:post",
        "redact",
        Moment.AFTER_TOOL,
        "replace",
        "cannot replace a tool's output, so the model reads all of it",
    ),
    ("turn:end", "control", Moment.TURN_END, "resume", "cannot be sent back to work at the end of a turn"),
    ("session:cancel", "control", Moment.CANCEL, "deny", "cannot refuse a cancellation"),
    ("session:new", None, Moment.START, "deny", "cannot refuse a session"),
)
_NOT_REDACTED = {
    "claude": "a command or a tool that fails",
    "cline": "any tool, except in its command-line client with the user's hooks",
    "codex": "an MCP tool that fails, or of a command that is still running",
    "copilot": "a tool that fails, other than a command",
    "cursor": "any but an MCP tool",
    "qwen": "a command or a tool that fails, unless it is the last of the calls that the model made at once",
}


class Gap(NamedTuple):
    text: str
    # Whether something that the policy is for just does not happen. The other gaps err on the safe side.
    is_loss: bool = False


def gaps(agent: str, policy: Policy) -> Iterator[Gap]:
    delivered, held = delivered_hooks(agent), policy.permissions.held
    for hook in policy.hooks:
        if hook not in delivered:
            yield Gap(f"never sends {hook}", is_loss=delivered.isdisjoint(policy.hooks))
    for hook, permission, moment, answer, effect in _GAPS:
        if (agent, answer) == ("pi", "approve"):
            continue  # it never prompts
        if hook in policy.hooks and (not permission or permission in held) and not can(agent, moment, answer):
            yield Gap(effect, is_loss=answer in ("approve", "resume"))
    if "tool:post" in policy.hooks and "redact" in held and agent in _NOT_REDACTED:
        yield Gap(f"cannot replace the output of {_NOT_REDACTED[agent]}")
    if "turn:end" in policy.hooks and "control" in held and agent == "opencode":
        yield Gap("cannot be sent back to work under `opencode run`, which leaves when the turn ends")
    if policy.mentions("registerCommand") and agent == "cline":
        yield Gap("runs a policy's slash commands only in its editor extension", is_loss=True)
    if not any(can(agent, moment, "tell") for moment in Moment):
        for member in ("notify", "emit"):
            if policy.mentions(member):
                yield Gap(f"shows no `{member}`, which goes to the host's log", is_loss=True)
    if any(permission.startswith(("rpc:", "fetch:/")) for permission in policy.permissions.asked):
        yield Gap("has no hydra daemon for `rpc` or `fetch` to call", is_loss=True)
    if "tool:post" in policy.hooks and not DIALECTS[agent].reports_exit_status:
        text = "gives no exit status, so on tool:post a failed command counts as completed"
        yield Gap(text, is_loss=policy.name not in DEFAULT_GUARDS)
