"""Answers one hook call of an agent."""

import asyncio
import codecs
import hashlib
from collections import OrderedDict
from collections.abc import Hashable
from typing import NamedTuple

import msgspec

from sandhost import jsonio
from sandhost.adapters.agents.answers import answer_for, rewritten_input
from sandhost.adapters.agents.conversation import Conversation
from sandhost.adapters.agents.dialect import Dialect, Moment, Template, refusal
from sandhost.adapters.agents.dialects import identify
from sandhost.adapters.agents.payloads import Payload
from sandhost.adapters.servers import Servers
from sandhost.decisions import HOST, Decision
from sandhost.engine.host import Host
from sandhost.engine.merge import join_contexts
from sandhost.errors import BadInput
from sandhost.events import Event
from sandhost.jsonio import Json
from sandhost.logs import log
from sandhost.views.tool import CHANGING_KINDS, Tool

# `doctor` sends a call in this session and expects it refused with these words, which only a working host can say.
PROBE_SESSION = "sandhost-doctor"
PROBE_REASON = "sandhost answered the probe"

_MOST_CONVERSATIONS = 2000
_DEEPEST = 300


class HookCall(NamedTuple):
    # The agent that the hook was installed for, which may not be the one calling.
    agent: str
    event: str
    # Which installation of the hook this is.
    scope: str
    folder: str | None
    home: str | None
    data: bytes


class HookAdapter:
    def __init__(self, host: Host, servers: Servers | None = None) -> None:
        self._host = host
        self._servers = servers
        self._conversations: OrderedDict[tuple[str, bytes], Conversation] = OrderedDict()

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
            return self._refuse(dialect, name, call, f"sandhost cannot read this {name} event: {error}")

        if payload.session == PROBE_SESSION:
            probed = Decision("block" if payload.on.deny else "continue", HOST, PROBE_REASON, explained=True)
            return answer_for(payload, probed, Conversation())
        conversation = self._conversation(dialect.agent, payload.session)
        key = _key(payload, payload.call)
        sighting, is_new = conversation.sight(key, (call.agent, call.scope, name), self._host.policies)
        if is_new:
            try:
                decision = await self._judge(dialect, payload, call, conversation)
            except BaseException as error:
                conversation.unsee(sighting, error)
                raise
            if decision.event:
                sighting.rewritten_key = _key(payload, payload.call | {"rawInput": rewritten_input(decision)})
            sighting.decision.set_result(decision)
        else:
            decision = _repeated(await asyncio.shield(sighting.decision), payload, applied=key != sighting.key)
        return answer_for(payload, decision, conversation)

    def _decode(self, data: bytes) -> tuple[Json | None, str]:
        if len(data) > self._host.message_bytes:
            return None, "it is past the size limit"
        try:
            fields = jsonio.decode(data.removeprefix(codecs.BOM_UTF8))
        except BadInput as error:
            return None, str(error)
        if not isinstance(fields, dict):
            return None, "it is not a JSON object"
        return (None, "it is nested too deeply") if jsonio.deeper_than(fields, _DEEPEST) else (fields, "")

    def _refuse(self, dialect: Dialect, name: str, call: HookCall, reason: str) -> Template:
        log.warning("%s", reason)
        moment = dialect.events[name].moment
        if moment.is_gate:
            self._host.log_refusal(Event(moment.value[0], {}, "unknown", call.folder, call.home, dialect.agent), reason)
        return refusal(dialect, name, reason)

    def _conversation(self, agent: str, session: str) -> Conversation:
        key = (agent, hashlib.sha256(session.encode()).digest())  # an id can be of any length
        if key not in self._conversations:
            self._conversations[key] = Conversation()
            if len(self._conversations) > _MOST_CONVERSATIONS:
                self._conversations.popitem(last=False)
        self._conversations.move_to_end(key)
        return self._conversations[key]

    async def _judge(self, dialect: Dialect, payload: Payload, call: HookCall, conversation: Conversation) -> Decision:
        """Runs each hook that the event becomes. The first that objects gives the decision."""
        on, events, home = payload.on, payload.events(), call.home
        review = self._servers.review_for(call.agent, dialect.agent) if self._servers else None
        if payload.moment in (Moment.AFTER_TOOL, Moment.FILE_EDITED) and payload.call["kind"] in CHANGING_KINDS:
            paths = [] if payload.failed else Tool(payload.call, payload.cwd, home, finished=False).view["paths"]
            edit = {key: payload.call[key] for key in ("toolCallId", "name", "kind")}
            events += [("file:edited", {"path": path, **edit}) for path in conversation.first_edits(paths)]

        can_rewrite = on.rewrite is not None and isinstance(payload.call.get("rawInput"), dict)
        decisions = []
        for hook, body in events:
            event = Event(
                hook, body, payload.session, payload.cwd, home, dialect.agent, payload.fields, roots=payload.roots
            )
            event.can_ask, event.can_rewrite = on.ask is not None, can_rewrite
            decisions.append(decision := await self._host.decide(event, review))
            conversation.messages += decision.messages
            if decision.context:
                conversation.context = join_contexts([conversation.context, decision.context])
            if decision.verdict == "block" and hook != "tool:post" and on.deny:
                break
        objections = (decision for decision in decisions if decision.verdict != "continue" or decision.event)
        return next(objections, Decision("continue"))


def _key(payload: Payload, call: Json) -> Hashable:
    """What two reports of one thing have in common, though their ids, tool names and extra arguments may differ."""
    what: object = payload.prompt
    if call:
        tool = Tool(call, payload.cwd, None, finished=False)
        if call["kind"] == "execute" and tool.commands:
            what = [[*tool.commands], tool.view.get("cwd", payload.cwd)]
        elif call["kind"] == "read" and tool.view["paths"]:
            what = tool.view["paths"]
        else:
            what = [call["name"].removeprefix("MCP:") if call["kind"] == "other" else "", call["rawInput"]]
    return payload.moment, call.get("kind"), hashlib.sha256(msgspec.json.encode(what, order="sorted")).digest()


def _repeated(decision: Decision, payload: Payload, applied: bool) -> Decision:
    if applied:
        return msgspec.structs.replace(decision, event=None)
    if decision.event and payload.on.rewrite is None:
        return Decision(
            "block", HOST, "a policy rewrote this tool call, and the agent did not apply it", explained=True
        )
    return decision
