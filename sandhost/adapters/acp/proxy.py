"""Routes messages between an editor and an agent. What no policy hooks passes byte for byte."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, NamedTuple

from sandhost.adapters.acp import translate, versions
from sandhost.adapters.acp.peer import Message, Peer, UnreadableLine
from sandhost.adapters.acp.requests import Requests
from sandhost.adapters.acp.results import READ_TERMINAL
from sandhost.adapters.acp.session import AcpSession, Parties
from sandhost.adapters.acp.tools import EDITOR_TOOLS, Tools
from sandhost.adapters.acp.updates import Updates
from sandhost.concurrency.wait_queue import Ticket
from sandhost.host.host import Host
from sandhost.model.events import NO_SESSION
from sandhost.util.jsonio import as_list, as_object, as_text
from sandhost.util.logs import log

# Past either of these, the proxy stops reading from the agent until the hooks catch up.
_MOST_HELD = 2000
_MOST_HELD_BYTES = 64 << 20
_OPENING_HOOKS = {
    "authenticate": "auth:required",
    "session/new": "session:new",
    "session/fork": "session:new",
    "session/load": "session:load",
    "session/resume": "session:load",
}
_CLOSING = ("session/close", "session/delete")
_INVALID_REQUEST = -32600


class _Handlers(NamedTuple):
    session: AcpSession
    updates: Updates
    tools: Tools
    requests: Requests


class Proxy:
    def __init__(self, host: Host, editor: Peer, agent: Peer) -> None:
        self._host, self._editor, self._agent = host, editor, agent
        self._parties = Parties(host, editor, agent, self.spawn)
        self._sessions: dict[str, _Handlers] = {}
        # By id: what to do with a response from that side, in place of passing it on.
        self._from_editor: dict[str, Callable[[Message], None]] = {}
        self._from_agent: dict[str, Callable[[Message], None]] = {}
        self._latest_cwd: str | None = None
        self._advertised = host.commands
        # Set while the agent speaks another version: why nothing is passed on.
        self._mismatch = ""
        # By task: the size of the message that it holds.
        self.held: dict[asyncio.Task[None], int] = {}
        self._held_bytes = 0
        editor.on_message, agent.on_message = self._editor_said, self._agent_said
        editor.on_unreadable = partial(self._unreadable, editor)
        agent.on_unreadable = partial(self._unreadable, agent)
        editor.on_pressure = agent.on_pressure = self._balance
        host.on_change(self._policies_changed)

    def spawn(self, work: Coroutine[Any, Any, None], size: int) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self.held[task] = size
        self._held_bytes += size
        task.add_done_callback(self._finished)
        self._balance()
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._held_bytes -= self.held.pop(task)
        self._balance()
        if not task.cancelled() and (error := task.exception()):
            log.error("a message was not handled: %r", error)

    def _balance(self) -> None:
        self._agent.pause(self._editor.is_full or len(self.held) > _MOST_HELD or self._held_bytes > _MOST_HELD_BYTES)
        self._editor.pause(self._agent.is_full)

    def _policies_changed(self) -> None:
        if self._host.commands != self._advertised:
            self._advertised = self._host.commands
            for handlers in self._sessions.values():
                handlers.session.advertise_commands()

    def _handlers(self, session_id: object) -> _Handlers:
        key = as_text(session_id) or NO_SESSION
        if key not in self._sessions:
            # An agent may speak of a new session before it answers the request that made it.
            session = AcpSession(self._parties, key, self._latest_cwd)
            updates = Updates(self._parties, session)
            tools = Tools(self._parties, session, updates, self._from_editor)
            self._sessions[key] = _Handlers(session, updates, tools, Requests(self._parties, session))
        return self._sessions[key]

    def close_session(self, session_id: str) -> None:
        if (handlers := self._sessions.pop(session_id, None)) and handlers.session.is_open:
            handlers.session.is_open = False
            handlers.session.set_busy(True)
            handlers.session.observe("session:close", {})

    def close_sessions(self) -> None:
        for session_id in list(self._sessions):
            self.close_session(session_id)

    def _unreadable(self, sender: Peer, line: UnreadableLine) -> None:
        log.warning("a line from the %s was dropped: %s", sender.name, line.problem)
        reason = f"sandhost dropped a message from the {sender.name}: {line.problem}"
        if line.is_response and line.id is not None:
            # Whoever asked must not wait for ever.
            error = {"code": _INVALID_REQUEST, "message": reason}
            sender.on_message(Message.of({"jsonrpc": "2.0", "id": line.id, "error": error}))
        elif line.id is not None or line.is_too_large:
            sender.refuse(line.id, reason, _INVALID_REQUEST)

    def _agent_said(self, message: Message) -> None:
        method, session_id = message.method, message.params.get("sessionId")
        if self._mismatch and method:
            self._turn_away(self._agent, message)
        elif method == "session/update":
            self._handlers(session_id).updates.take(message)
        elif method == translate.PERMISSION:
            self._answering(self._agent, message, self._handlers(session_id).tools.permission(message))
        elif method in EDITOR_TOOLS:
            self._answering(self._agent, message, self._handlers(session_id).tools.editor_tool(message))
        elif method == READ_TERMINAL:
            self._handlers(session_id).tools.read_terminal(message)
        elif not method and (handle := self._from_agent.pop(message.key, None)):
            handle(message)
        elif handlers := self._sessions.get(as_text(session_id)):
            handlers.updates.forward(message)
        else:
            self._editor.write(message.line)

    def _editor_said(self, message: Message) -> None:
        method, params = message.method, message.params
        session_id = as_text(params.get("sessionId"))
        if not method:
            self._from_editor.pop(message.key, lambda _: self._agent.write(message.line))(message)
        elif method == "initialize":
            self._from_agent[message.key] = self._initialized
            self._agent.write(versions.lowered(message).line)
        elif self._mismatch:
            self._turn_away(self._editor, message)
        elif method == "session/cancel":
            self._handlers(session_id).requests.cancel(message)
        elif method in _OPENING_HOOKS:
            self._answering(self._editor, message, self._open(message))
        elif session_id and (method in translate.REQUEST_HOOKS or session_id in self._sessions):
            handlers = self._handlers(session_id)
            self._answering(
                self._editor, message, self._in_session(handlers, message, handlers.session.to_agent.join())
            )
        else:
            self._agent.write(message.line)

    def _answering(self, sender: Peer, request: Message, work: Coroutine[Any, Any, None]) -> None:
        """If sandhost itself fails, the request is refused: neither passed on nor left unanswered."""

        def refuse_on_failure(task: asyncio.Task[None]) -> None:
            if task.cancelled() or task.exception():
                sender.refuse(request.frame.get("id"), "sandhost could not judge this request")

        self.spawn(work, len(request.line)).add_done_callback(refuse_on_failure)

    def _turn_away(self, sender: Peer, message: Message) -> None:
        if "id" in message.frame:
            sender.refuse(message.frame["id"], self._mismatch, _INVALID_REQUEST)

    def _initialized(self, response: Message) -> None:
        result = as_object(response.frame.get("result"))
        if problem := versions.mismatch(result):
            log.error("%s", problem)
            self._mismatch = problem
            self._turn_away(self._editor, response)
            return
        self._editor.write(response.line)
        if "result" in response.frame:
            self._mismatch = ""
            self._handlers(None).session.observe("agent:initialize", as_object(result.get("agentCapabilities")))

    async def _open(self, message: Message) -> None:
        hook, params = _OPENING_HOOKS[message.method], message.params
        self._latest_cwd = as_text(params.get("cwd")) or self._latest_cwd
        is_load = hook == "session:load"
        # A new session has no id until the agent answers.
        asking = (
            self._handlers(params.get("sessionId")).session if is_load else AcpSession(self._parties, NO_SESSION, None)
        )
        asking.cwd = self._latest_cwd
        asking.roots = tuple(map(as_text, as_list(params.get("additionalDirectories"))))
        decision = await asking.decide(hook, params)
        if decision.verdict == "block":
            self._editor.refuse(message.frame.get("id"), f"[{decision.policy}] {decision.reason}")
            return

        def opened(response: Message) -> None:
            result = as_object(response.frame.get("result"))
            session, updates, *_ = self._handlers(asking.id if is_load else result.get("sessionId"))
            session.is_loading = False
            updates.forward(response)
            if "error" not in response.frame and session.id != NO_SESSION:
                session.cwd, session.context = as_text((decision.event or params).get("cwd")) or None, asking.context
                session.roots = asking.roots
                options = map(as_object, as_list(result.get("configOptions")))
                session.mode_options |= {as_text(each.get("id")) for each in options if each.get("category") == "mode"}
                session.open(decision)

        asking.is_loading = is_load
        self._from_agent[message.key] = opened
        self._agent.write(message.with_params(decision.event).line)

    async def _in_session(self, handlers: _Handlers, message: Message, ticket: Ticket) -> None:
        """Requests in one session reach the agent in the order they were made."""
        session, method, request_id = handlers.session, message.method, message.frame.get("id")
        is_mode = (
            method == "session/set_config_option" and as_text(message.params.get("configId")) in session.mode_options
        )
        try:
            outcome: object = message
            if translate.REQUEST_HOOKS.get(method) == "prompt:pre":
                session.is_open = True
                session.prompts += method == "session/prompt"
                outcome = await handlers.requests.prompt(message, ticket)
            elif method == "session/set_mode" or is_mode:
                outcome = await handlers.requests.set_mode(message, ticket)
            else:
                await ticket
            if isinstance(outcome, str):
                self._editor.refuse(request_id, outcome)
            elif not isinstance(outcome, Message):
                self._editor.send(id=request_id, result=outcome)
            else:
                if "id" in message.frame:
                    self._from_agent[message.key] = partial(self._answered, handlers, method)
                if method == "session/prompt":
                    session.set_busy(True)
                self._agent.write(outcome.line)
        finally:
            session.to_agent.leave(ticket)

    def _answered(self, handlers: _Handlers, method: str, response: Message) -> None:
        if method == "session/prompt":
            self.spawn(self._end_turn(handlers, response), len(response.line))
            return
        handlers.updates.forward(response)
        if method in _CLOSING and "error" not in response.frame:
            self.close_session(handlers.session.id)

    async def _end_turn(self, handlers: _Handlers, response: Message) -> None:
        session = handlers.session
        stop_reason = as_object(response.frame.get("result")).get("stopReason", "error")
        prompt, cancelled = None, session.cancelled
        try:
            if stop_reason == "cancelled":
                session.observe("turn:end", {"stopReason": stop_reason})
            else:
                prompt = await session.unless_cancelled(session.end_turn(stop_reason))
        finally:
            if prompt:
                # Under the editor's id, whose request stays open: it sees one long turn, which it can cancel.
                self._from_agent[response.key] = partial(self._answered, handlers, "session/prompt")
                params = {"sessionId": session.id, "prompt": prompt}
                self._agent.send(id=response.frame.get("id"), method="session/prompt", params=params)
            else:
                session.set_busy(False)
                if cancelled.done() and (result := as_object(response.frame.get("result"))):
                    # The turn's checks were cut short, so the editor must not show it as finished.
                    response = Message.of(response.frame | {"result": result | {"stopReason": "cancelled"}})
                handlers.updates.forward(response)
