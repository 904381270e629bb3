"""What the agent asks of the editor: permission for a tool, or to run a command or touch a file itself."""

import asyncio
import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sandhost.adapters.acp import translate
from sandhost.adapters.acp.peer import Message
from sandhost.adapters.acp.results import READ_FILE, Results
from sandhost.adapters.acp.session import AcpSession, Parties
from sandhost.adapters.acp.translate import PERMISSION
from sandhost.adapters.acp.updates import Updates
from sandhost.model.decisions import Decision, Lift
from sandhost.util.jsonio import Json, as_list, as_object, as_text
from sandhost.views.tool import Tool

# By method: the kind of tool call that it is, and the members that are its input.
EDITOR_TOOLS = {
    "terminal/create": ("execute", ("command", "args", "cwd")),
    READ_FILE: ("read", ("path",)),
    "fs/write_text_file": ("edit", ("path", "content")),
}

_CANCELLED = {"outcome": {"outcome": "cancelled"}}
_WOULD_CORRUPT = (
    "sandhost hid parts of this file from you, and this write would put its marker in their place."
    " Change the file with a command that touches only the lines you mean, or ask the user to."
)
_MOST_ALLOWED = 16
_numbers = itertools.count(1)


class _Effect(NamedTuple):
    """What a permission request has in common with the editor's request that carries it out."""

    kind: str
    # The commands, or else the paths.
    what: list[str]
    folder: str | None
    content_hash: int


class Tools:
    def __init__(
        self, parties: Parties, session: AcpSession, updates: Updates, on_reply: dict[str, Callable[[Message], None]]
    ) -> None:
        """`on_reply` has, by id, what to do with a response from the editor in place of passing it on."""
        self._parties = parties
        self._session = session
        self._updates = updates
        self._on_reply = on_reply
        self._results = Results(parties, session)
        # The last request for permission that an allowance let through, which the editor may yet be asked to carry out.
        self._lifted: tuple[_Effect, list[Lift]] | None = None

    async def _judge(self, request: Json, raw: Json | None, can_rewrite: bool, can_redact: bool) -> Decision | None:
        """None if the person cancels meanwhile."""
        session = self._session

        async def judge() -> Decision:
            event = session.event("tool:permission", request, raw, can_rewrite)
            event.can_redact, event.lifted = can_redact, self._take_lifted(request) if raw else []
            decision = await session.judge(event)
            await session.to_editor.pass_through()
            return decision

        decision: Decision | None = await session.unless_cancelled(judge())
        if decision:
            session.show(decision)
        return decision

    async def permission(self, message: Message) -> None:
        request, agent = message.params, self._parties.agent
        # A rewrite would change what the person sees, and not what runs.
        decision = await self._judge(request, None, can_rewrite=False, can_redact=False)
        if decision and decision.lifted:
            self._lifted = self._effect(as_object(request.get("toolCall"))), decision.lifted
        if answer := translate.permission_answer(request, decision) if decision else _CANCELLED:
            agent.send(id=message.frame.get("id"), result=answer)
            self._replied(request, answer, by_policy=True)
            return

        def replied(response: Message) -> None:
            agent.write(response.line)
            answer = as_object(response.frame.get("result"))
            call, allowed = as_object(request.get("toolCall")), self._session.allowed
            if _allows(request, answer) and (effect := self._effect(call)).what:
                allowed[as_text(call.get("toolCallId"))] = effect
                if len(allowed) > _MOST_ALLOWED:
                    del allowed[next(iter(allowed))]
            if not _allows(request, answer):
                self._lifted = None
            self._replied(request, answer, by_policy=False)

        self._on_reply[message.key] = replied
        self._parties.editor.write(message.line)
        self._session.observe("agent:waiting", translate.waiting(request))

    def _replied(self, request: Json, answer: Json, by_policy: bool) -> None:
        call_id = as_object(request.get("toolCall")).get("toolCallId")
        reply = {"toolCallId": call_id, "outcome": answer, "sourceWasTransformer": by_policy}
        self._session.observe("permission:replied", reply)

    async def editor_tool(self, message: Message) -> None:
        params = message.params
        kind, keys = EDITOR_TOOLS[message.method]
        arguments = {key: params[key] for key in keys if params.get(key) is not None}
        call = {"toolCallId": f"sandhost-{next(_numbers)}", "name": message.method, "kind": kind, "rawInput": arguments}
        request = {"sessionId": self._session.id, "toolCall": call, "options": translate.OPTIONS}
        decision = await self._judge(request, params, can_rewrite=True, can_redact=True)
        if decision and decision.event:
            changed = as_object(decision.event["toolCall"].get("rawInput"))
            call["rawInput"] = arguments = {key: changed[key] for key in keys if key in changed}
            message = message.with_params({key: value for key, value in params.items() if key not in keys} | arguments)

        was_allowed = self._spend_allowance(call)
        if decision is None or decision.verdict == "block":
            refusal = decision.reason_for_model if decision else "The user cancelled."
        elif self._results.would_corrupt(arguments):
            refusal = _WOULD_CORRUPT
        elif decision.verdict == "ask" and not (was_allowed or await self._person_allows(request)):
            refusal = "The user refused this."
        else:
            if kind != "edit":
                take = self._results.take if kind == "read" else self._results.note_terminal
                self._on_reply[message.key] = partial(take, call)
            self._parties.editor.write(message.line)
            self._updates.note_edits(call)
            return
        self._parties.agent.refuse(message.frame.get("id"), refusal)

    def read_terminal(self, message: Message) -> None:
        self._on_reply[message.key] = partial(self._results.take, self._results.call_of(message))
        self._updates.forward(message)

    def _effect(self, call: Json) -> _Effect:
        tool = Tool(call, self._session.cwd, None)
        view, folder = tool.view, tool.view.get("cwd", self._session.cwd)
        return _Effect(view["kind"], [*tool.commands] or view["paths"], folder, hash(view.get("content")))

    def _take_lifted(self, request: Json) -> list[Lift]:
        if not self._lifted or self._lifted[0] != self._effect(request["toolCall"]):
            return []
        lifted, self._lifted = self._lifted[1], None
        return lifted

    def _spend_allowance(self, call: Json) -> bool:
        """Whether the person has just allowed this very call. That holds once."""
        allowed = self._session.allowed
        effect = self._effect(call) if allowed else None
        spent = next((call_id for call_id in allowed if allowed[call_id] == effect), None)
        return spent is not None and bool(allowed.pop(spent))

    async def _person_allows(self, request: Json) -> bool:
        call = request["toolCall"]
        kind, what, *_ = self._effect(call)
        reply: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self._on_reply[repr(call["toolCallId"])] = lambda response: None if reply.done() else reply.set_result(response)
        shown = {"toolCallId": call["toolCallId"], "title": " ".join(what), "kind": kind, "rawInput": call["rawInput"]}
        self._parties.editor.send(id=call["toolCallId"], method=PERMISSION, params=request | {"toolCall": shown})
        self._session.observe("agent:waiting", translate.waiting({"toolCall": shown}))
        return _allows(request, as_object((await reply).frame.get("result")))


def _allows(request: Json, answer: Json) -> bool:
    chosen = as_object(answer.get("outcome")).get("optionId")
    options = map(as_object, as_list(request.get("options")))
    return any(
        each.get("optionId") == chosen and each.get("kind") in ("allow_once", "allow_always") for each in options
    )
