"""Answers to the messages that the daemon holds back for sandhost."""

import asyncio

from sandhost.adapters.acp import translate
from sandhost.adapters.hydra.coverage import Spawn
from sandhost.adapters.hydra.link import DaemonLink, Incoming
from sandhost.adapters.hydra.session import EMIT, HydraSession
from sandhost.errors import DaemonError, SandhostError
from sandhost.model.decisions import HOST, Decision, Message
from sandhost.util.jsonio import Json, as_object
from sandhost.util.logs import log
from sandhost.util.text import one_line

CONTINUE = {"action": "continue"}
STOP = {"action": "stop"}


def _stop(payload: Json) -> Json:
    return {"action": "stop", "payload": payload}


def _go_on(payload: Json | None) -> Json:
    return CONTINUE if payload is None else {"action": "continue", "payload": payload}


def when_unjudged(method: str) -> Json:
    """The fault verdicts, for when sandhost itself fails. To continue a permission request is to ask the person."""
    if translate.REQUEST_HOOKS.get(method) == "prompt:pre":
        return _stop(translate.prompt_result(method, handled=False))
    return CONTINUE if method else STOP


def permission(session: HydraSession, incoming: Incoming, spawn: Spawn) -> None:
    """The session must be ready."""
    request, turn = as_object(incoming.params.get("envelope")), session.turns_ended
    lacks_input = session.missed_update and not as_object(request.get("toolCall")).get("rawInput")

    def answer(decision: Decision) -> None:
        result = None
        try:
            session.show(decision, in_turn=turn == session.turns_ended)
            result = translate.permission_answer(request, decision)
        finally:
            incoming.answer(_stop(result) if result else CONTINUE)
        if not result and session.is_hooked("agent:waiting"):
            spawn(tell_waiting())

    async def tell_waiting() -> None:
        session.tell((await session.decide("agent:waiting", translate.waiting(request))).messages)

    async def answer_after_updates(decision: Decision) -> None:
        try:
            await session.updates.pass_through()
        finally:
            answer(decision)

    def decided(result: Decision | SandhostError) -> None:
        if isinstance(result, SandhostError):
            log.error("a hook was not run: %s", result)
            incoming.answer(CONTINUE)
        elif session.holds_turn and session.updates.tickets:
            spawn(answer_after_updates(result))
        else:
            answer(result)

    session.submit(session.event("tool:permission", request, None, incoming.past_limit or lacks_input), decided)


async def prompt(
    session: HydraSession, link: DaemonLink, method: str, request: Json, past_limit: bool, wrap: bool
) -> Json:
    starts_turn = method == "session/prompt"
    session.interruptions += 1
    decision = await session.decide("prompt:pre", request, past_limit=past_limit)
    if starts_turn:
        session.is_answered = decision.verdict != "continue"
    session.show(decision, in_turn=starts_turn)
    await session.shown()
    if decision.verdict != "continue":
        return _stop(translate.prompt_result(method, decision.verdict == "handled"))
    if past_limit:
        return CONTINUE  # the request is not at hand, so it can be neither changed nor wrapped

    if session.giving_context:
        await asyncio.wait(session.giving_context)
    changed = decision.event
    if context := session.context.take():
        changed = translate.with_context(changed or request, context)
    if wrap and starts_turn:
        return _stop(await _run_turn(session, link, changed or request))
    return _go_on(changed)


async def _run_turn(session: HydraSession, link: DaemonLink, request: Json) -> Json:
    """Sends the prompt on itself, and holds back its result until the daemon has every update's answer."""
    session.holds_turn, session.unwrapped_updates = True, None
    try:
        params = {"sessionId": session.id, "method": "session/prompt", "route": "chain", "envelope": request}
        result = as_object(as_object(await link.request(EMIT, params)).get("response"))
    except DaemonError as error:
        # The daemon would take an error for "continue", and send the prompt a second time.
        session.tell([Message(HOST, "notify", "error", one_line(f"the prompt failed: {error}", 1000))])
        result = {}
    finally:
        session.holds_turn = False
    await _settle(session, link)
    return result or {"stopReason": "cancelled"}


async def _settle(session: HydraSession, link: DaemonLink) -> None:
    await session.updates.pass_through()
    await session.shown()
    await link.attempt("hydra-acp/connection/keep_alive", {})


async def release_unwrapped_turn(session: HydraSession, link: DaemonLink) -> None:
    """An update answered after its turn's result looks like a new turn to the daemon, which then holds prompts."""
    await _settle(session, link)
    if not session.holds_turn:
        session.record({"sessionUpdate": "usage_update", "_meta": {"_claude/origin": {"kind": "task-notification"}}})


async def update(session: HydraSession, hook: str | None, envelope: Json) -> Json:
    if hook is None:
        return CONTINUE
    decision = await session.decide(hook, as_object(envelope.get("update")), envelope)
    session.tell(decision.messages, session.holds_turn)
    if decision.verdict == "block":
        return STOP
    return _go_on(decision.event and envelope | {"update": decision.event})


async def other_request(session: HydraSession, hook: str, request: Json, past_limit: bool) -> Json:
    session.interruptions += hook == "session:cancel"
    decision = await session.decide(hook, request, past_limit=past_limit)
    session.show(decision)
    return STOP if decision.verdict == "block" else _go_on(decision.event)
