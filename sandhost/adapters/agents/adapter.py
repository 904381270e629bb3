"""Answers one hook call of an agent."""

import asyncio
import codecs
import hashlib
import os
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple, Protocol

import msgspec

from sandhost.adapters.agents.answers import answer_for, rewritten_input
from sandhost.adapters.agents.conversation import Conversation, Identity
from sandhost.adapters.agents.dialect import Dialect, Moment, Template, refusal
from sandhost.adapters.agents.dialects import DIALECTS, identify
from sandhost.adapters.agents.gemini_paths import other_paths
from sandhost.adapters.agents.payloads import Payload
from sandhost.adapters.agents.subagents import Subagents
from sandhost.adapters.servers import Servers
from sandhost.engine.evaluation import Review
from sandhost.errors import BadInput
from sandhost.model.decisions import HOST, Decision
from sandhost.model.events import Event
from sandhost.policies.policy import Policy
from sandhost.storage.storage import Storage
from sandhost.util import jsonio
from sandhost.util.jsonio import Json, as_text
from sandhost.util.logs import log
from sandhost.views.encoded import DEEPEST
from sandhost.views.tool import Tool
from sandhost.views.tool_reader import CHANGING_KINDS

# `doctor` sends a call in this session and expects it refused with these words, which only a working host can say.
PROBE_SESSION = "sandhost-doctor"
PROBE_REASON = "sandhost answered the probe"

_MOST_CONVERSATIONS = 2000
_ABRIDGING = {agent for agent, dialect in DIALECTS.items() if any(on.abridged for on in dialect.events.values())}


# Takes a settings file that has changed, and returns why that must be refused.
SettingsCheck = Callable[[str], str | None]


class HookCall(NamedTuple):
    # The agent that the hook was installed for, which may not be the one calling.
    agent: str
    event: str
    # Which installation of the hook this is.
    scope: str
    # Where the hook was started. None for a call over HTTP.
    folder: str | None
    home: str | None
    data: bytes
    # From the agent's own variable for where it was started.
    project: str = ""

    @property
    def is_local(self) -> bool:
        """Whether the paths in the payload are on this machine."""
        return self.folder is not None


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
            return await self._refuse(dialect, name, call, f"sandhost cannot read this {name} event: {error}")

        if payload.session == PROBE_SESSION:
            probed = Decision("block" if payload.on.deny else "continue", HOST, PROBE_REASON, explained=True)
            return answer_for(payload, probed, Conversation())
        if payload.moment is Moment.SETTINGS_CHANGED:
            return answer_for(payload, await self._judge_settings(payload, call), Conversation())
        if payload.parent:
            payload.session = await self._subagents.session_of(dialect.agent, payload.session, payload.parent)
        conversation = self._conversation(dialect.agent, payload.session)
        identity = _identity(dialect, payload, payload.call.get("rawInput", payload.prompt))
        source = (call.agent, call.scope, name)
        sighting, is_new = conversation.sight(payload.moment, identity, source, self._host.policies)
        if is_new:
            try:
                decision = await self._judge(dialect, payload, call, conversation)
            except BaseException as error:
                conversation.unsee(sighting, error)
                raise
            if decision.event:
                sighting.rewritten = _identity(dialect, payload, rewritten_input(decision))
            sighting.decision.set_result(decision)
        else:
            decision = await asyncio.shield(sighting.decision)
            decision = _repeated(decision, payload, applied=not identity.matches(sighting.identity))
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
        return (None, "it is nested too deeply") if jsonio.deeper_than(fields, DEEPEST) else (fields, "")

    async def _refuse(self, dialect: Dialect, name: str, call: HookCall, reason: str) -> Template:
        log.warning("%s", reason)
        moment = dialect.events[name].moment
        if moment.is_gate:
            await self._host.log_refusal(
                Event(moment.value[0], {}, "unknown", call.folder, call.home, dialect.agent), reason
            )
        return refusal(dialect, name, reason)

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
        review = self._servers.review_for(call.agent, dialect.agent) if self._servers else None
        if dialect.agent == "gemini" and payload.call:
            paths = await other_paths(payload.call, payload.cwd, home, call.is_local, finished=bool(payload.result))
            payload.call |= {"locations": [{"path": path} for path in paths]} if paths else {}
        events = payload.events() + _edits(payload, home, conversation)

        can_rewrite = on.rewrite is not None and (not payload.call or isinstance(payload.call["rawInput"], dict))
        started_in = _started_in(dialect, payload, call)
        decisions = []
        for hook, body in events:
            event = Event(
                hook, body, payload.session, payload.cwd, home, dialect.agent, payload.fields, roots=payload.roots
            )
            event.can_ask, event.can_rewrite, event.started_in = on.ask is not None, can_rewrite, started_in
            event.can_redact = event.can_resume = False
            decisions.append(decision := await self._host.decide(event, review))
            conversation.messages += decision.messages
            conversation.context.add(hook, decision)
            if decision.verdict == "block" and hook != "tool:post" and on.deny:
                break
        objections = (decision for decision in decisions if decision.verdict != "continue" or decision.event)
        return next(objections, Decision("continue"))


def _started_in(dialect: Dialect, payload: Payload, call: HookCall) -> str | None:
    if folder := payload.started_in or call.project:
        return folder
    # Codex names that folder nowhere else, but runs its hooks there. A transcript shows that it runs on this machine.
    is_here = (
        dialect.agent == "codex" and call.is_local and os.path.isfile(as_text(payload.fields.get("transcript_path")))
    )
    return call.folder if is_here else None


def _edits(payload: Payload, home: str | None, conversation: Conversation) -> list[tuple[str, Json]]:
    has_run = payload.moment is Moment.FILE_EDITED or payload.result.get("status") == "completed"
    if not has_run or payload.call["kind"] not in (*CHANGING_KINDS, "other"):
        return []
    view = Tool(payload.call, payload.cwd, home).view
    edit = {"toolCallId": payload.call["toolCallId"], "name": view["name"], "kind": view["kind"]}
    paths = view["paths"] if view["kind"] in CHANGING_KINDS else []
    return [("file:edited", {"path": path, **edit}) for path in conversation.first_edits(paths)]


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).digest()


def _identity(dialect: Dialect, payload: Payload, given: object) -> Identity:
    """What two reports of one thing have in common, though their ids differ. `given` is the prompt or tool input."""
    call = payload.call
    if not call:
        return Identity(_digest(given, payload.is_subagent), None)
    name = call["name"].removeprefix("MCP:")
    gist = whole = _digest(dialect.aliases.get(name, name), given, payload.cwd)
    if call["kind"] in ("execute", "read") and dialect.agent in _ABRIDGING:
        tool = Tool(call | {"rawInput": given}, payload.cwd, None)
        if tool.commands or tool.view["paths"]:
            gist = _digest([*tool.commands], tool.view["paths"], tool.commands and tool.view.get("cwd", payload.cwd))
    return Identity(gist, None if payload.on.abridged else whole)


def _repeated(decision: Decision, payload: Payload, applied: bool) -> Decision:
    if applied:
        return msgspec.structs.replace(decision, event=None)
    if decision.event and payload.on.rewrite is None:
        reason = "a policy rewrote this tool call, and the agent did not apply it"
        return Decision("block", HOST, reason, explained=True)
    return decision
