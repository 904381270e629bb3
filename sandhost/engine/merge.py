"""From many answers to one decision."""

import msgspec

from sandhost.engine.answers import Answer
from sandhost.errors import without_secrets
from sandhost.model.catalogue import TOOL_POST, Hook
from sandhost.model.decisions import HOST, STOPS, Decision, Fault, Message, Verdict
from sandhost.model.events import Event
from sandhost.model.results import REDACTED
from sandhost.util.jsonio import Json
from sandhost.views.output import Output, with_output, without
from sandhost.views.subject import Part, Subject

LONGEST_CONTEXT = 50_000

STRICTNESS: dict[Verdict, int] = {"continue": 0, "approve": 1, "handled": 2, "ask": 3, "block": 4}
_NO_VERDICT: tuple[Verdict, None, None] = ("continue", None, None)


class Vote(msgspec.Struct):
    policy: str
    answer: Answer
    explained: bool
    # The event and the command of it that the answer was given for. None if a fault stands in for an answer.
    subject: Subject | None = None
    part: Part = None


def join_contexts(contexts: list[str | None]) -> str:
    return "\n\n".join(dict.fromkeys(filter(None, contexts)))[:LONGEST_CONTEXT]


def merge(hook: Hook, event: Event, votes: list[Vote], final: Subject | None, rewriter: str | None) -> Decision:
    """`votes` are in the order the policies ran. `rewriter` is the last policy that changed the event, if any did."""
    approved = {vote.part for vote in votes if vote.answer.verdict == "approve" and vote.subject is final}
    approval_counts = final is not None and len(approved) == len(final.parts)
    counted = [
        vote for vote in votes if vote.answer.verdict != "approve" or (approval_counts and vote.subject is final)
    ]
    # Among equals, a policy's own answer says more than a fault does; after that, the first wins.
    top = max(counted, key=lambda vote: (STRICTNESS[vote.answer.verdict], vote.subject is not None), default=None)

    decision = Decision("continue")
    if top and top.answer.verdict != "continue":
        answer = top.answer
        decision = Decision(
            answer.verdict,
            top.policy,
            answer.reason,
            top.explained,
            answer.option_id,
            reply=answer.reply,
            rule=answer.rule,
            unless=answer.unless,
        )
    if decision.verdict == "ask" and not event.can_ask:
        decision.verdict, decision.is_question = "block", True
    context = join_contexts([vote.answer.context for vote in votes]) or None
    if hook is TOOL_POST:
        context = context and _redacted_context(context, votes)
        _change_output(decision, event, votes, final, rewriter)
    elif final and rewriter and decision.verdict not in ("block", "handled"):
        if event.can_rewrite:
            decision.event = final.result()
        elif hook.on_fault != "continue":
            what = "tool call" if hook.view == "tool" else "prompt"
            reason = f'policy "{rewriter}" rewrote this {what}, and {event.agent} cannot apply a rewrite'
            decision = Decision("block", rewriter, reason)
    decision.context = context
    return decision


def _redacted_context(context: str, votes: list[Vote]) -> str:
    """A policy may quote the output, of which another has had a part taken out."""
    if not any(vote.answer.redact or vote.answer.hides_output for vote in votes):
        return context
    return without_secrets(without(context, [text for vote in votes for text in vote.answer.redact]))


def _change_output(
    decision: Decision, event: Event, votes: list[Vote], final: Subject | None, rewriter: str | None
) -> None:
    """Redaction comes last, so that no rewrite can bring a text back."""
    call = final.result() if final else event.event
    changed = call if rewriter else None
    redacting = [vote for vote in votes if vote.answer.redact or vote.answer.hides_output]
    if any(vote.answer.hides_output for vote in redacting):
        changed = with_output(call, REDACTED)
    elif redacting and (members := Output(call).redacted([text for vote in redacting for text in vote.answer.redact])):
        changed = call | members
    else:
        redacting = []
    names = list(dict.fromkeys(vote.policy for vote in redacting))
    if changed is not None and event.can_redact:
        _set_output(decision, changed)
        decision.redacted = names
    elif changed is not None:
        text = (
            f'policy "{names[0] if names else rewriter}" would have changed a tool\'s output, but {event.agent} cannot'
            " replace this one, so the model reads it"
        )
        decision.messages.append(Message(HOST, "notify", "warn", text))


def _set_output(decision: Decision, call: Json) -> None:
    decision.event, decision.output = call, Output(call).text or ""


def merge_decisions(event: Event, local: Decision, remote: Decision, again: Decision | None) -> Decision:
    """Those of the person's policies and of a server's. `again` is the local one on what the server has rewritten."""
    opinions = [local, remote]
    # The server was sent the event as the person's policies left it.
    last = remote if remote.event else local
    if again:
        if again.event or not event.can_rewrite:
            again = Decision("block", HOST, "the server's rewrite cannot be applied as it is", explained=True)
        # An approval counts only for the final event.
        opinions = [remote, again] if local.verdict == "approve" else [local, remote, again]
    # Of two equal stops the server's counts, as allowing the other would not help; but not if it only gave no answer.
    is_firm = remote.verdict in STOPS and remote.policy != HOST
    top = max(opinions, key=lambda each: (STRICTNESS[each.verdict], is_firm and each is remote))
    # It may quote what the server has since taken out of the output.
    local_context = without_secrets(local.context) if local.context and remote.redacted else local.context
    return msgspec.structs.replace(
        top,
        verdict="block" if top.verdict == "ask" and not event.can_ask else top.verdict,
        event=None if top.verdict in ("block", "handled") and last.output is None else last.event,
        output=last.output,
        redacted=list(dict.fromkeys(local.redacted + remote.redacted)),
        context=join_contexts([local_context, remote.context]) or None,
        messages=local.messages + remote.messages,
        faults=local.faults + remote.faults,
        audit=local.audit + remote.audit,
        lifted=local.lifted,
        # No allowance lifts a server's verdict.
        can_allow=top is local and local.can_allow,
        id=None,
    )


def unreadable_call(missing: str) -> Vote:
    reason = f"sandhost cannot find the {missing} of this tool call, so its policies cannot judge it"
    return Vote(HOST, Answer("ask", reason), explained=True)


def unlogged(event: Event, decision: Decision, problem: str) -> None:
    """A verdict stands even if the log cannot be written. But nobody would ever have seen a call that is approved."""
    if decision.verdict == "approve":
        decision.faults = [*decision.faults, Fault(HOST, "crash", problem)]
        decision.verdict, decision.policy, decision.reason = ("ask", HOST, problem) if event.can_ask else _NO_VERDICT
        decision.explained, decision.option_id = True, None


def unjudged(hook: Hook, event: Event, problem: str) -> Decision:
    """For an event that a server could not judge. Asking would let the person skip policies that are not theirs."""
    faults = [Fault(HOST, "crash", problem)]
    if hook.on_fault == "continue":
        decision = Decision("continue", faults=faults)
        if hook is TOOL_POST and event.can_redact:
            _set_output(decision, with_output(event.event, REDACTED))
            decision.redacted = [HOST]
            decision.messages.append(Message(HOST, "notify", "warn", f"a tool's output was hidden: {problem}"))
        return decision
    return Decision("block", HOST, problem, explained=True, faults=faults)
