"""A slash command, which goes the way of an event to the one policy that owns it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sandhost.engine.answers import Answer
from sandhost.engine.evaluation import Evaluation
from sandhost.engine.merge import Vote
from sandhost.engine.policy_call import PolicyCall, Report
from sandhost.errors import PolicyFault, SandhostError
from sandhost.jail.frames import readable
from sandhost.model.catalogue import Hook
from sandhost.model.decisions import Decision, Message
from sandhost.policies.policy import Policy
from sandhost.policies.policy_set import HookPolicies, PolicySet
from sandhost.util.text import plain_lines
from sandhost.views.subject import Subject

# Its event is `{verb, argv, sessionId}`.
COMMAND = Hook("command", "The person runs a slash command", "")

_LONGEST_MESSAGE = 50_000


class CommandResult(NamedTuple):
    ok: bool
    message: str
    messages: list[Message]


class _CommandCall(PolicyCall):
    result = (True, "")

    def _function(self, hook: Hook) -> tuple[str, str]:
        return "command", self._evaluation.event.event["verb"]

    def _accept(self, value: Any) -> tuple[Answer, Subject] | None:
        if isinstance(value, dict) and value.keys() <= {"ok", "message"}:
            ok, message = value.get("ok", True), readable(value.get("message", ""))
            if isinstance(ok, bool) and isinstance(message, str):
                self.result = ok, plain_lines(message[:_LONGEST_MESSAGE])
                return None
        raise PolicyFault(
            "error", "a command must return nothing, or a table with ok (a boolean) and message (a string)"
        )

    def _tell_once(self, *_: object) -> None:
        """The fault is the command's result."""


class SlashCommand:
    """It takes the place of an event's `OnDecision`, and keeps the result."""

    def __init__(self, owner: Policy, done: Callable[[Decision | SandhostError], None]) -> None:
        self.owner = owner
        self.result = CommandResult(False, "sandhost could not run the command", [])
        self._done = done

    def __call__(self, outcome: Decision | SandhostError) -> None:
        self._done(outcome)


class CommandEvaluation(Evaluation):
    call_class = _CommandCall
    _answer: SlashCommand

    def _hooking(self, policies: PolicySet) -> HookPolicies:
        # Its policy may have been loaded anew meanwhile.
        owner = self._answer.owner
        return HookPolicies(COMMAND, [each for each in policies.policies if each.name == owner.name] or [owner])

    def _decide(self, calls: list[PolicyCall], unreadable: Vote | None) -> Decision:
        (call,) = calls
        assert isinstance(call, _CommandCall)
        report = call.report or Report()
        ok, message = (False, report.faults[0].message) if report.faults else call.result
        self._answer.result = CommandResult(ok, message, report.messages)
        return Decision("continue")

    def _is_worth_logging(self, hooking: HookPolicies, decision: Decision) -> bool:
        return False
