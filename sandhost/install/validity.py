"""What an agent demands of a settings file. It drops all of a file that falls short, and says nothing."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from sandhost.adapters.agents.dialects import DIALECTS


class _Hook(Struct, tag_field="type", kw_only=True):
    timeout: Annotated[float, Meta(ge=0)] | UnsetType = UNSET


class _Command(_Hook, tag="command"):
    command: str


class _Http(_Hook, tag="http"):
    url: str


class _McpTool(_Hook, tag="mcp_tool"):
    server: str
    tool: str


class _Prompt(_Hook, tag="prompt"):
    prompt: str


class _Agent(_Prompt, tag="agent"):
    pass


class _ClaudeGroup(Struct):
    hooks: list[_Command | _Http | _McpTool | _Prompt | _Agent]
    matcher: str = ""


class _ClaudeHooks(Struct, rename="pascal"):
    """A bad entry under any other event is merely skipped."""

    pre_tool_use: list[_ClaudeGroup] = []
    permission_request: list[_ClaudeGroup] = []


_Mode = Literal["acceptEdits", "auto", "bypassPermissions", "default", "dontAsk", "manual", "plan"]


class _Permissions(Struct, rename="camel"):
    allow: list[Any] = []
    ask: list[Any] = []
    deny: list[Any] = []
    additional_directories: list[Any] = []
    default_mode: _Mode = "default"


class _Claude(Struct, rename="camel"):
    """The keys that people edit by hand. Claude Code checks many more."""

    hooks: _ClaudeHooks | UnsetType = UNSET
    permissions: _Permissions | UnsetType = UNSET
    env: dict[str, Any] = {}
    enabled_plugins: dict[str, Any] = {}
    sandbox: dict[str, Any] = {}
    status_line: dict[str, Any] = {}
    model: str = ""
    api_key_helper: str = ""
    output_style: str = ""
    cleanup_period_days: float = 0
    disable_all_hooks: bool = False
    include_co_authored_by: bool = False


class _CodexPrompt(Struct, tag_field="type", tag="prompt"):
    pass


class _CodexAgent(_CodexPrompt, tag="agent"):
    pass


class _CodexGroup(Struct):
    hooks: list[_Command | _McpTool | _CodexPrompt | _CodexAgent] = []
    matcher: str | None = None


_CodexHooks = msgspec.defstruct("_CodexHooks", [(event, list[_CodexGroup], []) for event in DIALECTS["codex"].events])
_Codex = msgspec.defstruct(
    "_Codex", [("hooks", _CodexHooks, None), ("description", str | None, None)], forbid_unknown_fields=True
)


class _Versioned(Struct):
    version: Literal[1] = 1
    hooks: dict[str, list[Any]] = {}


_FILES = {"claude": _Claude, "codex": _Codex, "copilot": _Versioned, "cursor": _Versioned}


def why_dropped(agent: str, document: dict[str, Any]) -> str | None:
    """For the kind of file that holds the agent's hooks."""
    try:
        msgspec.convert(document, _FILES.get(agent, dict))
    except msgspec.ValidationError as error:
        return str(error).replace("`", "")
    return None
