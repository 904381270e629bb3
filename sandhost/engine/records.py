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


def milliseconds_since(started: float) -> float:
    # `round` takes a way through text, and several times as long.
    return (time.perf_counter() - started) * 1e6 // 1 / 1000


def record_of(hook: Hook, event: Event, tool: Tool | None, policies: Sequence[Slot], decision: Decision) -> Record:
    record = Record(time.time(), event.agent, event.session, hook.name, decision.verdict, 0, event.cwd, event.home)
    record.rewritten, record.faults, record.audit = decision.event is not None, decision.faults, decision.audit
    if tool:
        view = tool.view
        record.tool = LoggedTool(
            view["name"], view["kind"], [*tool.commands], view["paths"], view["urls"], view.get("cwd")
        )
    if decision.policy:
        record.policy, record.reason = decision.policy, decision.reason
        record.policy_hash = next((policy.digest for policy in policies if policy.name == decision.policy), None)
    return record
