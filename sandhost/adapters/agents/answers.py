"""A decision as an agent's answer. No I/O."""

from typing import Any

from sandhost.adapters.agents.conversation import Conversation
from sandhost.adapters.agents.dialect import Blank, Moment, Template, fill
from sandhost.adapters.agents.payloads import Payload
from sandhost.model.decisions import HOST, Decision, Message
from sandhost.util.jsonio import as_object
from sandhost.util.logs import log
from sandhost.views.message_text import read_text


def rewritten_input(decision: Decision) -> Any:
    """A prompt's text, or a tool's input."""
    event = as_object(decision.event)
    return read_text(event["prompt"]) if "prompt" in event else as_object(event.get("toolCall")).get("rawInput")


def _signed(reason: str, decision: Decision) -> str:
    names_its_source = decision.policy == HOST or any(fault.message == reason for fault in decision.faults)
    return reason if names_its_source else f"{reason} (sandhost policy: {decision.policy})"


def answer_for(payload: Payload, decision: Decision, conversation: Conversation) -> Template:
    on, verdict = payload.on, decision.verdict
    for_person = _signed(read_text(decision.reply) if verdict == "handled" else decision.reason or "", decision)
    for_model = for_person if decision.explained else decision.reason_for_model
    templates: list[Template | None] = [on.neutral]

    # A policy's reply to a prompt is shown as the reason for refusing it.
    refuses = verdict in ("block", "handled") or (verdict == "ask" and on.ask is None)
    if refuses:
        templates.append(on.deny or on.withhold)
    else:
        templates.append(on.rewrite if decision.event else None)
        templates.append(on.ask if verdict == "ask" else on.approve if verdict == "approve" else None)
    if refuses and on.deny is None:
        notice = f"a policy refused {payload.name}, which this agent cannot stop: {for_person}"
        conversation.messages.append(Message(HOST, "notify", "warn", notice))
    elif refuses and payload.moment is Moment.SETTINGS_CHANGED:
        conversation.messages.append(Message(HOST, "notify", "warn", for_person))
    elif verdict in ("block", "ask") and payload.moment is Moment.BEFORE_TOOL:
        answer_has_the_reason = decision.explained and (refuses or on.ask)
        if not answer_has_the_reason:
            conversation.messages.append(Message(HOST, "notify", "warn", for_person))

    blanks: dict[Blank, Any] = {Blank.EVENT: payload.name, Blank.FOR_MODEL: for_model, Blank.FOR_PERSON: for_person}
    blanks[Blank.INPUT] = rewritten_input(decision)
    # A refused prompt would take the context with it.
    if conversation.context.text and on.context and not (refuses and payload.moment is Moment.PROMPT):
        blanks[Blank.CONTEXT] = conversation.context.take()
        templates.append(on.context)
    if conversation.messages:
        text = "\n".join(f"[{message.policy}] {message.text}" for message in conversation.messages)
        conversation.messages.clear()
        blanks[Blank.MESSAGE] = text
        templates.append(on.tell)
        if not on.tell:
            log.info("[%s] for the person, where the agent cannot show it: %s", payload.session, text)
    return fill(templates, blanks)
