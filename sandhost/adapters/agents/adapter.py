"""Answers one hook call of an agent."""

import asyncio
import codecs
import hashlib
from collections import OrderedDict
from collections.abc import Callable
from typing import Protocol

import msgspec

from sandhost.adapters.acp.translate import waiting
from sandhost.adapters.agents.answers import answer_for, rewritten_input
from sandhost.adapters.agents.conversation import Conversation
from sandhost.adapters.agents.dialect import Blank, Dialect, Moment, Template, fill, refusal
from sandhost.adapters.agents.dialects import identify
from sandhost.adapters.agents.events import HookCall, edits_of, event_of
from sandhost.adapters.agents.identities import identity_of
from sandhost.adapters.agents.payloads import Payload
from sandhost.adapters.agents.slash import answer_command
from sandhost.adapters.agents.spellings import other_paths
from sandhost.adapters.agents.subagents import Subagents
from sandhost.adapters.servers import Servers
from sandhost.engine.callbacks import Review
from sandhost.errors import BadInput
from sandhost.host.host import Host
from sandhost.model.decisions import HOST, Decision
from sandhost.model.events import Event
from sandhost.policies.policy import Policy
from sandhost.policies.policy_set import hides_on_fault
from sandhost.storage.storage import Storage
from sandhost.util import jsonio
from sandhost.util.jsonio import Json, as_list, as_text
from sandhost.util.logs import log
from sandhost.views.encoded import DEEPEST

# `doctor` sends a call in this session and expects it refused with these words, which only a working host can say.
PROBE_SESSION = "sandhost-doctor"
PROBE_REASON = "sandhost answered the probe"

_MOST_CONVERSATIONS = 2000


# Takes a settings file that has changed, and returns why that must be refused.
SettingsCheck = Callable[[str], str | None]


class Judge(Protocol):
    """What the adapter needs of the local host, or of a tenant."""

    storage: Storage

    @property
    def policies(self) -> list[Policy]: ...

    @property
    def message_bytes(self) -> int: ...

    async def decide(self, event: Event, review: Review | None = None) -> Decision: ...

    async def log_refusal(self, event: Event, reason: str) -> None: ...


class HookAdapter:
    def __init__(
        self, host: Judge, servers: Servers | None = None, check_settings: SettingsCheck | None = None
    ) -> None:
        """`check_settings` is given if the agents run on this machine."""
        self._host = host
        self._check_settings = check_settings
        self._servers = servers
        self._subagents = Subagents(host.storage)
        self._conversations: OrderedDict[tuple[str, bytes], Conversation] = OrderedDict()
        self._background: set[asyncio.Task[Decision]] = set()

    async def answer(self, call: HookCall) -> Template:
        fields, problem = self._decode(call.data)
        dialect, name = identify(call.agent, call.event, fields, call.data)
        if name not in dialect.events:
            return dialect.neutral
        try:
            if fields is None:
                raise BadInput(problem)
            payload = Payload(dialect, name, fields, call.folder)
        except BadInput as error:
            return await self._refuse(dialect, name, call, fields, f"sandhost cannot read this {name} event: {error}")

        if payload.session == PROBE_SESSION:
            probed = Decision("block" if payload.on.deny else "continue", HOST, PROBE_REASON, explained=True)
            return answer_for(dialect, payload, probed, Conversation())
        if payload.is_empty:
            return payload.on.neutral
        if payload.moment is Moment.SETTINGS_CHANGED:
            return answer_for(dialect, payload, await self._judge_settings(payload, call), Conversation())
        if payload.parent:
            payload.session = await self._subagents.session_of(dialect.agent, payload.session, payload.parent)
        if call.on_session:
            call.on_session(dialect.agent, payload.session)
        return await self._answer_in(self._conversation(dialect.agent, payload.session), dialect, payload, call)

    async def _answer_in(
        self, conversation: Conversation, dialect: Dialect, payload: Payload, call: HookCall
    ) -> Template:
        on, call_id, handover = payload.on, payload.call.get("toolCallId", ""), conversation.handover
        if on.from_plugin:
            conversation.hear_plugin()
            handover.expect([*map(as_text, as_list(payload.fields.get("tool_call_ids")))])
        # Cline reports the end of a call that was refused, with the refusal as its output.
        if (on.from_plugin and not payload.call) or (payload.result and handover.was_refused(call_id)):
            return on.neutral
        if on.output_only:
            event = event_of(dialect, payload, call, *payload.events()[0])
            event.is_output_only = True
            return _output_alone(dialect, payload, await self._decide(call, event, Conversation()))

        is_before = payload.moment is Moment.BEFORE_TOOL
        kept = handover.refusal_of(call_id) if is_before else None
        decision = kept or await self._judge_once(dialect, payload, call, conversation)
        if is_before and handover.keep(call_id, decision) and not on.from_plugin:
            # Should the plugin fail after all, the call is left with no arguments.
            return fill([on.neutral, on.rewrite], {Blank.INPUT: {}})
        if on.from_plugin:
            handover.finish(call_id)
            if payload.result:
                return _output_alone(dialect, payload, decision)
        if on.prompts and decision.verdict in ("continue", "ask"):
            self._tell_waiting(dialect, payload, call, conversation)
        return answer_for(dialect, payload, decision, conversation)

    async def _judge_once(
        self, dialect: Dialect, payload: Payload, call: HookCall, conversation: Conversation
    ) -> Decision:
        """A second report of the same thing gets the decision on the first."""
        identity = identity_of(dialect, payload, payload.call.get("rawInput", payload.prompt))
        source = (call.agent, call.scope, payload.name)
        sighting, is_new = conversation.sight(payload.moment, identity, source, self._host.policies)
        if is_new:
            try:
                decision = await self._judge(dialect, payload, call, conversation)
            except BaseException as error:
                conversation.unsee(sighting, error)
                raise
            if decision.output is not None:
                sighting.rewritten = identity.with_output(decision.output)
            elif decision.event:
                sighting.rewritten = identity_of(dialect, payload, rewritten_input(decision))
            sighting.decision.set_result(decision)
            return decision
        decision = await asyncio.shield(sighting.decision)
        return _repeated(decision, payload, applied=not identity.matches(sighting.identity))

    def _decode(self, data: bytes) -> tuple[Json | None, str]:
        if len(data) > self._host.message_bytes:
            return None, "it is past the size limit"
        try:
            fields = jsonio.decode(data.removeprefix(codecs.BOM_UTF8))
        except BadInput as error:
            return None, str(error)
        if not isinstance(fields, dict):
            return None, "it is not a JSON object"
        return (None, "it is nested too deeply") if jsonio.deeper_than(fields, DEEPEST) else (fields, "")

    async def _refuse(self, dialect: Dialect, name: str, call: HookCall, fields: Json | None, reason: str) -> Template:
        log.warning("%s", reason)
        moment = dialect.events[name].moment
        if moment.is_gate:
            await self._host.log_refusal(
                Event(moment.value[0], {}, "unknown", call.folder, call.home, dialect.agent, user=call.user), reason
            )
        return refusal(dialect, name, reason, fields)

    def _conversation(self, agent: str, session: str) -> Conversation:
        key = (agent, hashlib.sha256(session.encode()).digest())  # an id can be of any length
        if key not in self._conversations:
            self._conversations[key] = Conversation()
            if len(self._conversations) > _MOST_CONVERSATIONS:
                self._conversations.popitem(last=False)
        self._conversations.move_to_end(key)
        return self._conversations[key]

    async def _judge_settings(self, payload: Payload, call: HookCall) -> Decision:
        file = as_text(payload.fields.get("file_path"))
        if self._check_settings and file and (why := await asyncio.to_thread(self._check_settings, file)):
            log.warning("[%s] a change of settings was refused: %s", payload.session, why)
            return Decision("block", HOST, f"sandhost kept this session's settings as they were: {why}", explained=True)
        return Decision("continue")

    async def _judge(self, dialect: Dialect, payload: Payload, call: HookCall, conversation: Conversation) -> Decision:
        """Runs each hook that the event becomes. The first that objects gives the decision."""
        on, home = payload.on, call.home
        if payload.moment is Moment.PROMPT and not payload.is_subagent:
            if conversation.is_echo(payload.prompt):
                return Decision("continue")
            caller = event_of(dialect, payload, call, "", {})
            if isinstance(self._host, Host) and (handled := await answer_command(self._host, payload.prompt, caller)):
                conversation.messages += handled.messages
                return handled
        if payload.call and (paths := await other_paths(dialect.agent, payload, call)):
            payload.call["locations"] = [{"path": path} for path in paths]

        decisions = []
        for hook, body in payload.events() + edits_of(payload, home, conversation):
            event = event_of(dialect, payload, call, hook, body)
            event.can_redact |= conversation.has_plugin
            decision = await self._decide(call, event, conversation)
            is_unchangeable = hook == "tool:post" and not (on.replace or conversation.has_plugin)
            decisions.append(self._unless_unseen(decision) if is_unchangeable else decision)
            if decision.verdict == "block" and hook != "tool:post" and on.deny:
                break
        objections = (decision for decision in decisions if decision.verdict != "continue" or decision.event)
        return next(objections, Decision("continue"))

    async def _decide(self, call: HookCall, event: Event, conversation: Conversation) -> Decision:
        review = self._servers.review_for(call.agent, event.agent) if self._servers else None
        decision = await self._host.decide(event, review)
        conversation.messages += decision.messages
        conversation.context.add(event.hook, decision)
        return decision

    def _unless_unseen(self, decision: Decision) -> Decision:
        """Where an output cannot be replaced, only stopping the agent holds back one that a fault left unjudged."""
        for fault in decision.faults if decision.verdict == "continue" else ():
            policies = self._host.hooking("tool:post") if isinstance(self._host, Host) else self._host.policies
            named = [each for each in policies if each.name == fault.policy and not each.audited]
            if fault.kind != "permission" and any(map(hides_on_fault, named)):
                reason = f"sandhost could not check a tool's output for secrets: {fault.message}"
                return Decision("block", HOST, reason, explained=True)
        return decision

    def _tell_waiting(self, dialect: Dialect, payload: Payload, call: HookCall, conversation: Conversation) -> None:
        """In the background, as the person is not asked until this hook has answered."""
        event = event_of(dialect, payload, call, "agent:waiting", waiting({"toolCall": payload.call}))
        self._background.add(task := asyncio.create_task(self._decide(call, event, conversation)))
        task.add_done_callback(self._background.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())


def _output_alone(dialect: Dialect, payload: Payload, decision: Decision) -> Template:
    """All else that the policies have to say goes with the event that reports the call's end."""
    changed = Decision("continue", event=decision.event, output=decision.output)
    return answer_for(dialect, payload, changed, Conversation())


def _repeated(decision: Decision, payload: Payload, applied: bool) -> Decision:
    if payload.moment is Moment.TURN_END:
        return Decision("continue")  # the agent has been sent back once
    if applied:
        return msgspec.structs.replace(decision, event=None, output=None)
    if decision.event and decision.output is None and payload.on.rewrite is None:
        reason = "a policy rewrote this tool call, and the agent did not apply it"
        return Decision("block", HOST, reason, explained=True)
    return decision
