"""An evaluation as a record of the decision log."""

import contextlib
from time import perf_counter, time
from typing import TYPE_CHECKING

from sandhost.config.schema import Limits
from sandhost.model.decisions import Decision
from sandhost.storage.records import LoggedTool, Record

if TYPE_CHECKING:
    from sandhost.engine.evaluation import Evaluation
    from sandhost.engine.policy_call import PolicyCall
    from sandhost.views.tool import Tool


def _logged(tool: "Tool") -> LoggedTool:
    view = tool.view
    logged = LoggedTool(view["name"], view["kind"], tool.commands, view["paths"], view["urls"], view.get("cwd"))
    if "server" in view:
        logged.server, logged.server_tool = view["server"], view["serverTool"]
    return logged


def record_of(evaluation: "Evaluation", decision: Decision, calls: "list[PolicyCall]") -> Record:
    event, hook = evaluation.event, evaluation.hook
    if evaluation.original is None and hook.view == "tool":
        with contextlib.suppress(Exception):  # the decision stands, even if the call cannot be described
            evaluation.subject_within(Limits())
    logged = _logged(evaluation.original.tool) if evaluation.original and evaluation.original.tool else None
    # `round` takes a way through text, and several times as long.
    milliseconds = (perf_counter() - evaluation.arrived) * 1e6 // 1 / 1000
    record = Record(
        time(), event.agent, event.session, hook.name, decision.verdict, milliseconds, event.cwd, event.home, logged
    )
    record.user = event.user
    if (root := evaluation.session.workspace.project.root) != event.cwd:
        record.project = root
    if evaluation.done:
        record.tasks = evaluation.done.get("run", [])
    for call in calls:
        if call.milliseconds is not None:
            record.policy_ms[call.policy.name] = call.milliseconds
    if decision.verdict != "continue" or decision.faults or decision.audit or decision.event or decision.lifted:
        record.policy, record.rule, record.reason = decision.policy, decision.rule, decision.reason
        record.policy_hash = next((each.policy.digest for each in calls if each.policy.name == record.policy), None)
        record.rewritten, record.redacted = bool(decision.event), decision.redacted
        record.faults, record.audit, record.lifted = decision.faults, decision.audit, decision.lifted
        faulted = {fault.policy for fault in decision.faults}
        policies = (each.policy for each in calls if each.policy.name in faulted)
        record.fault_hashes = {policy.name: policy.digest for policy in policies if policy.digest}
        if decision.event and evaluation.subject and (tool := evaluation.subject.tool) and _logged(tool) != logged:
            record.rewritten_tool = _logged(tool)
        if decision.can_allow and (lifting := evaluation.lifting):
            record.call, record.unless = lifting.digest, decision.unless
    return record
