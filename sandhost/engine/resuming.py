"""`block` on `turn:end`: whether the agent may be sent back to work."""

from typing import TYPE_CHECKING

from sandhost.engine.answers import LONGEST_REASON, Answer
from sandhost.model.decisions import HOST, Message
from sandhost.util import jsonio
from sandhost.util.text import one_line
from sandhost.views.history import history_of
from sandhost.views.turn import TurnEnd

if TYPE_CHECKING:
    from sandhost.engine.evaluation import Evaluation
    from sandhost.engine.policy_call import PolicyCall


def _turn_end(evaluation: "Evaluation") -> TurnEnd:
    return TurnEnd(**evaluation._earlier or {"turn": {}, "number": 1})


def _is_cancelled(evaluation: "Evaluation") -> bool:
    return evaluation.event.event.get("stopReason") == "cancelled" or _turn_end(evaluation).is_cancelled


def is_possible(evaluation: "Evaluation") -> bool:
    return evaluation.event.can_resume and not _is_cancelled(evaluation)


def grant(evaluation: "Evaluation", call: "PolicyCall", answer: Answer) -> bool:
    """Counts the resume that `answer` asks for, or else tells the person what was left undone."""
    end, policy = _turn_end(evaluation), call.policy
    if _is_cancelled(evaluation):
        return False
    if not evaluation.event.can_resume:
        call.show(_notice(f"{evaluation.event.agent} cannot resume this turn", policy.name, answer.reason))
        return False
    if end.resumes >= policy.limits.resumes:
        call.show(cap_notice(end.resumes, policy.name, answer.reason))
        return False
    end.note_resume()
    if evaluation.evaluator.shares_history and evaluation.state:
        evaluation.state.save(HOST, jsonio.encode(history_of(end.turn)).decode())
    return True


def cap_notice(resumes: int, policy: str, reason: str | None) -> Message:
    return _notice(f"the agent has been sent back to work {resumes} times in a row, which is the limit", policy, reason)


def _notice(why: str, policy: str, reason: str | None) -> Message:
    text = f'{why}, but policy "{policy}" still objects: {reason}'
    return Message(HOST, "notify", "warn", one_line(text, LONGEST_REASON))
