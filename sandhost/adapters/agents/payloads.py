"""An agent's payload in ACP's shapes. Each member is sought under every name that an agent has for it."""

import contextlib
import re
from typing import Any

from sandhost.adapters.acp.translate import OPTIONS
from sandhost.adapters.agents.dialect import Dialect, Moment, On
from sandhost.adapters.agents.outcomes import Outcome, command_outcome, reported_as_failed
from sandhost.errors import BadInput
from sandhost.util.jsonio import Json, as_list, as_object, as_text
from sandhost.views.encoded import unwrapped
from sandhost.views.message_text import text_block
from sandhost.views.vocabulary import by_word


def _places(names: str) -> list[list[str]]:
    return [name.split(".") for name in names.split()]


_SESSION = _places("sessionContext.rootSessionId conversation_id session_id sessionId taskId")
_PARENT = _places("parentAgentId parent_agent_id parent_conversation_id")
_ROOTS = _places("workspaceRoots workspace_roots")
_PROMPT = _places("prompt userPromptSubmit.prompt")
_CALL_ID = _places("tool_use_id tool_call.id tool_result.id")
_TOOL_NAME = _places("tool_name toolName preToolUse.toolName postToolUse.toolName tool_call.name")
_TOOL_INPUT = _places("tool_input toolArgs toolInput tool_call.input tool_result.input")
_PARAMETERS = _places("preToolUse.parameters postToolUse.parameters")
_TOOL_OUTPUT = _places(
    "tool_response tool_output tool_result.output tool_result.text_result_for_llm toolResult.textResultForLlm"
    " postToolUse.result error error_message"
)
_STOP_REASON = _places("stopReason stop_reason status")
# Cursor's and pi's words for it.
_STOP_REASONS = by_word(end_turn="completed stop toolUse", cancelled="aborted", max_tokens="length")
_SERVER = _places("mcp_server.name mcp_context.server_name mcp_server_name")
# By the type of a notification that means so: why the agent waits.
_WAITING = by_word(
    permission="permission_prompt ToolPermission",
    input="idle_prompt elicitation_dialog elicitation_url_dialog agent_needs_input",
)
# The parameters that are not text, among those that Sypha and Cline all send as text.
_ENCODED = ("commands", "args", "files", "paths", "file_paths", "requests", "queries", "arguments")


def _find(payload: Json, places: list[list[str]]) -> Any:
    for place in places:
        value = payload.get(place[0])
        if len(place) > 1:
            value = as_object(value).get(place[1])
        if value is not None:
            return value
    return None


def _from_parameters(parameters: Any) -> Any:
    if not isinstance(parameters, dict):
        return parameters
    if parameters and all(key.isdigit() for key in parameters):
        # The input was a bare list, or a bare string, which arrives a character at a time.
        items = list(parameters.values())
        is_text = all(isinstance(item, str) and len(item) == 1 for item in items)
        return "".join(items) if is_text else [unwrapped(item) for item in items]
    return {
        key: unwrapped(value, strict=key == "arguments") if key in _ENCODED else value
        for key, value in parameters.items()
    }


def _last_failure(fields: Json) -> Json:
    """The last call of Qwen Code's batch, if it ran and failed. A call that a hook has stopped is an error too."""
    call = as_object(next(reversed(as_list(fields.get("tool_calls"))), None))
    response = as_object(call.get("tool_response"))
    has_failed = call.get("status") == "error" and response.get("error_type") != "execution_denied"
    return call | {"tool_response": response.get("error")} if has_failed else {}


def _opencode_server(tool: str, servers: list[Any]) -> str:
    """A tool's name begins with its server's. The longest fits, so that none can pass for one that begins its own."""
    names = (re.sub(r"[^\w-]", "_", as_text(server), flags=re.ASCII) for server in servers)
    return max((name for name in names if tool.startswith(f"{name}_")), key=len, default="")


class Payload:
    def __init__(self, dialect: Dialect, name: str, fields: Json, folder: str | None) -> None:
        """Raises `BadInput` if the prompt or the tool call cannot be read. `folder` is where the hook was started."""
        self.name = name
        self.on: On = dialect.events[name]
        # Whether there is nothing to judge.
        self.is_empty = False
        if name == "PostToolBatch":
            fields = fields | (failure := _last_failure(fields))
            self.is_empty = not failure
        self.fields = fields
        self.session = str(_find(fields, _SESSION) or "default")
        self.roots = tuple(map(as_text, as_list(_find(fields, _ROOTS))))
        self.cwd = as_text(fields.get("cwd")) or next(iter(self.roots), None) or folder
        self.started_in = next(iter(self.roots), None) or as_text(fields.get("workspace_cwd"))
        # Claude and Codex mark a subagent's events with its id alone, which Cline gives to every agent.
        parent = as_text(_find(fields, _PARENT))
        self.is_subagent = bool(parent or (fields.get("agent_id") and "parent_agent_id" not in fields))
        # Set where `session` is still the subagent's own.
        self.parent = "" if as_object(fields.get("sessionContext")).get("rootSessionId") else parent
        self.moment = self.on.moment
        if self.moment is Moment.START and fields.get("source") in ("resume", "compact"):
            self.moment = Moment.RESUME
        self.prompt = self._read_prompt() if self.moment is Moment.PROMPT else ""
        self.is_from_person = not (self.is_subagent or fields.get("automated"))
        # Qwen Code reports each request to the model as a prompt, with no text if it only brings tools' results.
        if dialect.agent == "qwen" and self.moment is Moment.PROMPT and "submitted_prompt" not in fields:
            self.is_from_person, self.is_empty = False, not self.prompt
        has_call = self.moment in (Moment.BEFORE_TOOL, Moment.AFTER_TOOL, Moment.FILE_EDITED) and not self.is_empty
        self.call = self._read_call(dialect) if has_call else {}
        self.result = self._read_result(dialect) if has_call and self.moment is Moment.AFTER_TOOL else {}

    @property
    def stop_reason(self) -> str:
        given = as_text(_find(self.fields, _STOP_REASON))
        return _STOP_REASONS.get(given, given) or "end_turn"

    @property
    def is_mcp(self) -> bool:
        """Under Cursor."""
        return self.name == "beforeMCPExecution" or self.call["name"].startswith("MCP:")

    def _read_prompt(self) -> str:
        prompt = _find(self.fields, _PROMPT)
        # Sypha and Cline leave out what is empty.
        if prompt is None and isinstance(self.fields.get("userPromptSubmit"), dict):
            return ""
        if not isinstance(prompt, str):
            raise BadInput("it has no prompt")
        return prompt

    def _read_call(self, dialect: Dialect) -> Json:
        fields = self.fields
        if self.on.implies:
            name, *keys = self.on.implies
            tool_input = {key: fields[key] for key in keys if key in fields}
        else:
            name = _find(fields, _TOOL_NAME)
            given = _find(fields, _TOOL_INPUT)
            # Only Cline runs a bare string as a command.
            tool_input = unwrapped(given, strict="tool_call" not in fields)
            if tool_input is not given and "tool_call" in fields:
                raise BadInput("its input could be either JSON or a shell command")
            if tool_input is None:
                tool_input = _from_parameters(_find(fields, _PARAMETERS))
        if not name or not isinstance(name, str):
            raise BadInput("it names no tool")
        if not isinstance(tool_input, (dict, list, str, type(None))):
            raise BadInput("the tool's input is not an object")
        # Cursor gives an MCP tool's bare name here, and it may be that of a built-in tool.
        kind = "other" if self.name == "beforeMCPExecution" else dialect.tools.get(name, "other")
        # There is no title: the host would take it for the command of a call that has none.
        call = {
            "toolCallId": as_text(_find(fields, _CALL_ID)),
            "name": name,
            "kind": kind,
            "rawInput": tool_input or {},
        }
        if kind == "other" and (server := self._read_server(dialect, name)):
            call["server"] = server
        return call

    def _read_server(self, dialect: Dialect, tool: str) -> str:
        if server := as_text(_find(self.fields, _SERVER)):
            return server
        if self.name == "beforeMCPExecution":
            return as_text(self.fields.get("url") or self.fields.get("command"))
        if dialect.agent == "opencode" and tool not in dialect.tools:
            return _opencode_server(tool, as_list(self.fields.get("mcp_servers")))
        # Either name may hold a hyphen. At the last, no server can pass for one whose name begins its own.
        return tool.rpartition("-")[0] if dialect.agent == "copilot" else ""

    def _read_result(self, dialect: Dialect) -> Json:
        output = _find(self.fields, _TOOL_OUTPUT)
        if "tool_output" in self.fields:
            with contextlib.suppress(BadInput):
                output = unwrapped(output)
        is_command = self.call["kind"] == "execute"
        failed, code = command_outcome(dialect.agent, self.name, self.fields, output) if is_command else Outcome()
        status = "failed" if failed or reported_as_failed(self.name, self.fields) else "completed"
        return {"status": status, "rawOutput": output} | ({} if code is None else {"exitCode": code})

    def events(self) -> list[tuple[str, Json]]:
        """The hooks to run, with their events. `file:edited` is left to the caller, who knows the paths seen so far."""
        session = {"sessionId": self.session}
        if self.is_subagent and not (self.call or self.moment in (Moment.PROMPT, Moment.WAITING)):
            return []  # its start and its end are not the session's
        match self.moment:
            case Moment.START | Moment.RESUME if self.fields.get("source") == "compact":
                return [("session:open", {})]  # the context given at the start has just been summarised away
            case Moment.START:
                return [("session:new", {"cwd": self.cwd, "mcpServers": []}), ("session:open", {})]
            case Moment.RESUME:
                return [("session:load", session | {"cwd": self.cwd, "mcpServers": []}), ("session:open", {})]
            case Moment.PROMPT:
                return [("prompt:pre", session | {"prompt": [text_block(self.prompt)]})]
            case Moment.BEFORE_TOOL:
                return [("tool:permission", session | {"toolCall": self.call, "options": OPTIONS})]
            case Moment.AFTER_TOOL:
                return [("tool:post", self.call | self.result)]
            case Moment.TURN_END:
                return [("turn:end", {"stopReason": self.stop_reason})]
            case Moment.WAITING if reason := _WAITING.get(as_text(self.fields.get("notification_type"))):
                return [("agent:waiting", {"reason": reason, "message": as_text(self.fields.get("message"))})]
            case Moment.CANCEL:
                return [("session:cancel", session)]
            case Moment.END:
                return [("session:close", {})]
            case Moment.COMPACTION:
                return [("compaction", {"phase": "started"})]
        return []
