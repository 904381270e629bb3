"""Each hook, declared once. Validation, subscription, `sandhost hooks` and docs/hooks.md all come from here."""

from typing import Literal

import msgspec

from sandhost.errors import BadInput
from sandhost.util.text import unknown


class Hook(msgspec.Struct, frozen=True):
    name: str
    summary: str
    fields: str
    returns: tuple[str, ...] = ()
    view: Literal["tool", "text"] | None = None
    # The verdict when a policy faults.
    on_fault: Literal["continue", "ask", "block"] = "continue"
    # The `sessionUpdate` kind, for hooks on the agent's stream of updates.
    update: str | None = None
    # Blocking could keep an agent running or in a laxer mode, so it takes the `control` permission.
    controls: bool = False
    # It is mostly used to observe, so a value that is no answer, such as that of a last `ctx.fetch`, is not a fault.
    drops_other_values: bool = False

    @property
    def stops_on_fault(self) -> bool:
        """With `on_fault = "block"`. The agent could do nothing about a fault that sent it back to work."""
        return self.name != "turn:end" and bool(self.update or "block" in self.returns)


def _update(name: str, kind: str, summary: str, fields: str, view: Literal["tool", "text"] | None = None) -> Hook:
    return Hook(name, summary, fields, ("transform",), view, update=kind)


_TOOL_CALL = "toolCallId, title, kind, status, rawInput, locations, content"
_SESSION_RETURNS = ("block", "transform", "context")
_REQUEST_RETURNS = ("block", "transform")

TOOL_PERMISSION = Hook(
    "tool:permission",
    "The agent asks to run a tool",
    "toolCall, options",
    ("block", "ask", "approve", "transform", "context"),
    view="tool",
    on_fault="ask",
)
PROMPT_PRE = Hook(
    "prompt:pre",
    "A prompt is on its way to the agent",
    "prompt",
    ("block", "handled", "transform", "context"),
    view="text",
    on_fault="block",
)
TOOL_POST = Hook(
    "tool:post",
    "A tool call has completed or failed",
    "toolCallId, status, kind, content, locations",
    ("context", "block", "redact", "transform"),
    view="tool",
)
TURN_END = Hook(
    "turn:end", "The agent has finished its turn", "stopReason", ("block",), controls=True, drops_other_values=True
)

HOOKS = {
    hook.name: hook
    for hook in (
        TOOL_PERMISSION,
        PROMPT_PRE,
        Hook("session:new", "A session is about to be created", "cwd, mcpServers", _SESSION_RETURNS),
        Hook("session:load", "A session is about to be resumed", "sessionId, cwd, mcpServers", _SESSION_RETURNS),
        Hook("mode:change", "The client asks for another mode", "modeId", _REQUEST_RETURNS, controls=True),
        Hook("session:cancel", "The person cancels the turn", "sessionId", _REQUEST_RETURNS, controls=True),
        Hook("auth:required", "The client authenticates to the agent", "methodId", _REQUEST_RETURNS),
        _update("tool:start", "tool_call", "The agent announces a tool call", _TOOL_CALL, "tool"),
        _update("tool:progress", "tool_call_update", "A tool call changes or ends", _TOOL_CALL, "tool"),
        _update("message:assistant", "agent_message_chunk", "A piece of the agent's answer", "content", "text"),
        _update("message:thought", "agent_thought_chunk", "A piece of the agent's reasoning", "content", "text"),
        _update("message:user", "user_message_chunk", "The agent repeats a user message", "content", "text"),
        _update("plan:update", "plan", "The agent's plan changes", "entries"),
        _update("mode:update", "current_mode_update", "The agent reports its mode", "currentModeId"),
        _update("commands:update", "available_commands_update", "The slash commands change", "availableCommands"),
        TOOL_POST,
        Hook("session:open", "sandhost meets a session", "", ("context",)),
        Hook("session:close", "The session has ended", ""),
        Hook("session:idle", "The session has gone quiet", ""),
        TURN_END,
        Hook("agent:waiting", "The agent needs the person", "reason, message"),
        Hook("permission:replied", "A permission request was answered", "toolCallId, outcome, sourceWasTransformer"),
        Hook(
            "file:edited",
            "The agent edits a file",
            "path, toolCallId, line",
            ("context",),
            view="tool",
            drops_other_values=True,
        ),
        Hook("agent:initialize", "The agent reports its capabilities", "loadSession, promptCapabilities"),
        Hook("agent:swap", "hydra replaces the agent's process", "phase, agentId, upstreamSessionId"),
        Hook("compaction", "The conversation is being compacted", "phase"),
    )
}
ALIASES = {"permission:pre": TOOL_PERMISSION.name}
UPDATE_HOOKS = {hook.update: hook for hook in HOOKS.values() if hook.update}


def find_hook(name: str) -> Hook:
    try:
        return HOOKS.get(name) or HOOKS[ALIASES[name]]
    except KeyError:
        raise BadInput(unknown("hook", name, [*HOOKS, *ALIASES])) from None
