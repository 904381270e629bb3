"""A decision as an agent's answer. No I/O."""

from typing import Any

from sandhost.adapters.agents.conversation import Conversation
from sandhost.adapters.agents.dialect import Blank, Dialect, Moment, Template, fill
from sandhost.adapters.agents.payloads import Payload
from sandhost.adapters.context import resume_text
from sandhost.model.decisions import HOST, Decision, Message
from sandhost.util.jsonio import as_object
from sandhost.util.logs import log
from sandhost.views.message_text import read_text

# Gemini and Qwen Code give a replacement to the model as the call's error, and do not shorten it.
_NOT_AN_ERROR = "(The call ran. The above is its output, as sandhost changed it, and not an error of its own.)"
_HEAD, _TAIL = 8000, 32_000
# Qwen Code reads a million characters of an answer, and past those uses the original. JSON takes up to six for one.
_QWEN_MOST = 150_000


def rewritten_input(decision: Decision) -> Any:
    """A prompt's text, or a tool's input."""
    event = as_object(decision.event)
    return read_text(event["prompt"]) if "prompt" in event else as_object(event.get("toolCall")).get("rawInput")


def _signed(reason: str, decision: Decision) -> str:
    names_its_source = decision.policy == HOST or any(fault.message == reason for fault in decision.faults)
    return reason if names_its_source else f"{reason} (sandhost policy: {decision.policy})"


def _output_text(dialect: Dialect, payload: Payload, output: str, conversation: Conversation) -> str:
    # With an empty reason, an agent would drop the answer and use the original.
    text = output if output.strip() else "(no output)"
    if dialect.agent not in ("gemini", "qwen"):
        return text
    is_long_command = payload.call["kind"] == "execute" and len(text) > _HEAD + _TAIL
    if is_long_command or (dialect.agent == "qwen" and len(text) > _QWEN_MOST):
        text = f"{text[:_HEAD]}\n[...]\n{text[-_TAIL:]}"
    # They take no context beside a replacement.
    note = "" if payload.on.output_only else _NOT_AN_ERROR
    return "\n\n".join(filter(None, (text, note, conversation.context.take())))


def answer_for(dialect: Dialect, payload: Payload, decision: Decision, conversation: Conversation) -> Template:
    on, verdict = payload.on, decision.verdict
    for_person = _signed(read_text(decision.reply) if verdict == "handled" else decision.reason or "", decision)
    for_model = decision.for_model(for_person)
    templates: list[Template | None] = [on.neutral]

    blanks: dict[Blank, Any] = {Blank.EVENT: payload.name, Blank.FOR_MODEL: for_model, Blank.FOR_PERSON: for_person}
    blanks[Blank.INPUT] = rewritten_input(decision)

    refuses = verdict in ("block", "handled") or (verdict == "ask" and on.ask is None)
    if decision.output is not None and on.replace and not (refuses and on.withhold):
        blanks[Blank.OUTPUT] = _output_text(dialect, payload, decision.output, conversation)
        blanks[Blank.RESULT] = as_object(decision.event).get("rawOutput", decision.output)
        templates.append(on.replace)
    if refuses and on.resume:
        blanks[Blank.FOR_MODEL] = resume_text(decision)
        conversation.resumed_with = blanks[Blank.FOR_MODEL] if dialect.echoes_resume else ""
        templates.append(on.resume)
    elif refuses:
        is_own = decision.policy == HOST and not (decision.explained or conversation.messages)
        reply = (is_own and on.own_reply) or on.reply
        templates.append((verdict == "handled" and reply) or on.deny or on.withhold)
    else:
        templates.append(on.rewrite if decision.event else None)
        templates.append(on.ask if verdict == "ask" else on.approve if verdict == "approve" else None)
    if refuses and on.deny is None and on.resume is None:
        notice = f"a policy refused {payload.name}, which this agent cannot stop: {for_person}"
        conversation.messages.append(Message(HOST, "notify", "warn", notice))
    elif refuses and payload.moment is Moment.SETTINGS_CHANGED:
        conversation.messages.append(Message(HOST, "notify", "warn", for_person))
    elif verdict in ("block", "ask") and payload.moment is Moment.BEFORE_TOOL:
        answer_has_the_reason = decision.explained and (dialect.shows_refusals if refuses else on.ask)
        if not answer_has_the_reason:
            conversation.messages.append(Message(HOST, "notify", "warn", for_person))

    if how := decision.how_to_allow:
        if on.tell and payload.moment is not Moment.PROMPT:
            conversation.messages.append(how)
        else:
            # The reason is all that this agent shows.
            blanks[Blank.FOR_PERSON] = f"{for_person} {how.text}"
            blanks[Blank.FOR_MODEL] += f" Tell the user: {how.text}" * (
                f"sandhost allow {decision.id}" not in for_model
            )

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
