"""What the loaded policies need from the daemon. Every intercept costs each message a round trip, or worse."""

from collections.abc import Sequence
from typing import NamedTuple

from sandhost.adapters.acp.translate import REQUEST_HOOKS, may_change_updates
from sandhost.model.catalogue import UPDATE_HOOKS
from sandhost.policies.policy import Policy

LIFECYCLE_HOOKS = {
    "session.idle": "session:idle",
    "permission.replied": "permission:replied",
    "tool.completed": "tool:post",
    "file.edited": "file:edited",
    "agent.swap": "agent:swap",
    "compaction": "compaction",
}
NEVER_DELIVERED = ("session:new", "session:load", "auth:required")

_UPDATES = frozenset(hook.name for hook in UPDATE_HOOKS.values())
# `event.tool` on these draws on earlier updates of the same call.
_USE_TOOL_HISTORY = frozenset(("tool:permission", "tool:post", "tool:progress"))


class Needs(NamedTuple):
    intercepts: tuple[str, ...] = ()
    # Attach to each session as a client, which shows its updates without delaying them.
    watches: bool = False
    # Intercept updates. A turn's result may then overtake them and leave the session stuck, so turns are wrapped.
    rewrites: bool = False
    # The hooks whose events the host must get.
    hooks: frozenset[str] = frozenset()


def _minds_a_cancel(policy: Policy) -> bool:
    """A cancel ends a task, and rules out a resume."""
    held = policy.permissions.held
    return any(each.startswith("run:") for each in held) or ("turn:end" in policy.hooks and "control" in held)


def needs_of(policies: Sequence[Policy]) -> Needs:
    hooks = {hook for policy in policies for hook in policy.hooks}
    # Whose a file is goes by when the session's calls ran.
    hooks |= {"tool:post", "turn:end"} if any("inspect" in policy.permissions for policy in policies) else set()
    rewrites = any(may_change_updates(policy) and not _UPDATES.isdisjoint(policy.hooks) for policy in policies)
    intercepts = {f"lifecycle:session.{event}" for event in ("starting", "opened", "closed")}
    # Any session may bring a project's policies, and the daemon would not wait for a new subscription.
    intercepts |= {"request:session/request_permission", "request:session/prompt"}
    intercepts |= {f"lifecycle:{event}" for event, hook in LIFECYCLE_HOOKS.items() if hook in hooks}
    intercepts |= {f"request:{method}" for method, hook in REQUEST_HOOKS.items() if hook in hooks}
    if any(map(_minds_a_cancel, policies)):
        intercepts.add("request:session/cancel")
    if "agent:initialize" in hooks:
        intercepts.add("agent:initialize")
    if rewrites:
        intercepts.add("response:session/update")
    if hooks & _USE_TOOL_HISTORY:
        hooks |= {"tool:start", "tool:progress"}
    watches = "turn:end" in hooks or bool(hooks & _UPDATES)
    return Needs(tuple(sorted(intercepts)), watches, rewrites, frozenset(hooks))
