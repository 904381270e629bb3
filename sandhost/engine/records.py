"""Which decisions go into the log, and with what."""

import time
from collections.abc import Sequence

from sandhost.catalogue import TOOL_PERMISSION, Hook
from sandhost.decisions import Decision
from sandhost.engine.policy import Slot
from sandhost.events import Event
from sandhost.store.decisions import LoggedTool, Record
from sandhost.views.tool import Tool


def is_worth_logging(hook: Hook, policies: Sequence[Slot], decision: Decision) -> bool:
    if hook.update:
        # An answer has thousands of chunks, and most only pass by.
        return bool(decision.faults or decision.audit or decision.verdict != "continue")
    return bool(policies) or hook is TOOL_PERMISSION or decision.verdict != "continue"


def record_of(
    hook: Hook, event: Event, tool: Tool | None, policies: Sequence[Slot], decision: Decision, seconds: float
) -> Record:
    logged = None
    if tool:
        view = tool.view
        logged = LoggedTool(view["name"], view["kind"], [*tool.commands], view["paths"], view["urls"], view.get("cwd"))
    return Record(
        time=time.time(),
        agent=event.agent,
        session=event.session,
        hook=hook.name,
        verdict=decision.verdict,
        duration_ms=round(seconds * 1000, 3),
        cwd=event.cwd,
        home=event.home,
        tool=logged,
        policy=decision.policy,
        policy_hash=next((policy.digest for policy in policies if policy.name == decision.policy), None),
        reason=decision.reason,
        rewritten=decision.event is not None,
        faults=decision.faults,
        audit=decision.audit,
    )
