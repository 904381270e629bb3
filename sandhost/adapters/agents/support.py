"""What an agent can and cannot honour, read from its dialect."""

from sandhost.adapters.agents.dialect import Moment, On
from sandhost.adapters.agents.dialects import DIALECTS
from sandhost.engine.policy import Slot


def _events(agent: str, moment: Moment) -> list[On]:
    return [on for on in DIALECTS[agent].events.values() if on.moment is moment and (on.installed or agent == "cline")]


def delivered_hooks(agent: str) -> set[str]:
    return {hook for moment in Moment if _events(agent, moment) for hook in moment.value}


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
    ("session:new", None, Moment.START, "deny", "cannot refuse a session"),
)


def gaps(agent: str, policy: Slot) -> list[str]:
    delivered = delivered_hooks(agent)
    return [f"never sends {hook}" for hook in policy.hooks if hook not in delivered] + [
        effect
        for hook, permission, moment, answer, effect in _GAPS
        if hook in policy.hooks
        and (not permission or permission in policy.permissions)
        and not can(agent, moment, answer)
    ]
