"""Each agent's events and answers, and how to tell who is calling."""

import re
from typing import Any

from sandhost.adapters.agents import tools
from sandhost.adapters.agents.dialect import Blank, Dialect, Moment, On, Template
from sandhost.adapters.agents.plugin_dialects import CLINE_PLUGIN_EVENTS, OPENCODE, PI

EVENT, FOR_MODEL, FOR_PERSON, INPUT, CONTEXT, MESSAGE, OUTPUT, RESULT = Blank


def _nested(**members: Any) -> Template:
    return {"hookSpecificOutput": {"hookEventName": EVENT, **members}}


def _decision(verdict: str) -> Template:
    return {"permissionDecision": verdict, "permissionDecisionReason": FOR_MODEL}


# Sypha and Cline. A cancel ends the whole run.

_GO_ON = {"cancel": False}
_CANCEL = {"cancel": True, "errorMessage": FOR_PERSON}
_MODIFY = {"contextModification": CONTEXT}


def _cline(moment: Moment, **templates: Any) -> On:
    return On(moment, neutral=_GO_ON, **templates)


SYPHA = Dialect(
    "sypha",
    {
        "TaskStart": _cline(Moment.START, deny=_CANCEL, context=_MODIFY),
        "TaskResume": _cline(Moment.RESUME, deny=_CANCEL, context=_MODIFY),
        "TaskCancel": _cline(Moment.CANCEL, deny=_CANCEL, context=_MODIFY),
        "UserPromptSubmit": _cline(Moment.PROMPT, deny=_CANCEL, context=_MODIFY),
        "PreToolUse": _cline(Moment.BEFORE_TOOL, deny=_CANCEL, context=_MODIFY),
        "PostToolUse": _cline(Moment.AFTER_TOOL, deny=_CANCEL, context=_MODIFY),
        "TaskComplete": _cline(Moment.TURN_END),
    },
    tools.CLINE,
    _GO_ON,
    reports_exit_status=False,
)
CLINE = SYPHA._replace(
    agent="cline",
    reports_exit_status=True,
    events=SYPHA.events
    | {
        # The extension drops context on these. The command-line client has names of its own for the same files.
        "TaskStart": _cline(Moment.START, deny=_CANCEL),
        "TaskResume": _cline(Moment.RESUME, deny=_CANCEL),
        "UserPromptSubmit": _cline(Moment.PROMPT, deny=_CANCEL),
        "SessionShutdown": _cline(Moment.END),
        "tool_call": _cline(
            Moment.BEFORE_TOOL, deny=_CANCEL, rewrite={"overrideInput": INPUT}, context=_MODIFY, installed=False
        ),
        "tool_result": _cline(Moment.AFTER_TOOL, deny=_CANCEL, context=_MODIFY, installed=False),
        "prompt_submit": _cline(Moment.PROMPT, deny=_CANCEL, installed=False),
        "agent_start": _cline(Moment.START, installed=False),
        "agent_resume": _cline(Moment.RESUME, installed=False),
        "agent_abort": _cline(Moment.CANCEL, installed=False),
        "agent_end": _cline(Moment.TURN_END, installed=False),
        "session_shutdown": _cline(Moment.END, installed=False),
    }
    | CLINE_PLUGIN_EVENTS,
)

# Claude Code, and those that follow its shapes.

_TELL = {"systemMessage": MESSAGE}
_ADD = _nested(additionalContext=CONTEXT)
_STOP = {"continue": False, "stopReason": FOR_PERSON}
_REFUSE = {"decision": "block", "reason": FOR_PERSON}
# Claude puts a refused prompt back in the input box, where the person's next words would join it.
_END_WITH_NOTICE = {"continue": False, "stopReason": "sandhost has answered this itself", "systemMessage": FOR_PERSON}
_RESUME = {"decision": "block", "reason": FOR_MODEL}
_TURN_END = On(Moment.TURN_END, tell=_TELL, resume=_RESUME)
_START = On(Moment.START, context=_ADD, tell=_TELL)
_PROMPT = On(Moment.PROMPT, _REFUSE, context=_ADD, tell=_TELL)
_AFTER_TOOL = On(Moment.AFTER_TOOL, _STOP, context=_ADD, tell=_TELL)
_BEFORE_TOOL = On(
    Moment.BEFORE_TOOL,
    deny=_nested(**_decision("deny")),
    ask=_nested(**_decision("ask")),
    approve=_nested(permissionDecision="allow"),
    rewrite=_nested(updatedInput=INPUT),
    context=_ADD,
    tell=_TELL,
)
# The agent is about to ask the person, so to say nothing is to ask.
_PERMISSION_REQUEST = On(
    Moment.BEFORE_TOOL,
    deny=_nested(decision={"behavior": "deny", "message": FOR_MODEL}),
    ask={},
    approve=_nested(decision={"behavior": "allow"}),
    tell=_TELL,
)
_COMMON_EVENTS = {
    "SessionStart": _START,
    "UserPromptSubmit": _PROMPT,
    "Stop": _TURN_END,
    "SessionEnd": On(Moment.END),
    "PreCompact": On(Moment.COMPACTION),
}
CLAUDE = Dialect(
    "claude",
    _COMMON_EVENTS
    | {
        "UserPromptSubmit": _PROMPT._replace(own_reply=_END_WITH_NOTICE),
        "PreToolUse": _BEFORE_TOOL,
        "PermissionRequest": _PERMISSION_REQUEST._replace(installed=False),
        "PostToolUse": _AFTER_TOOL._replace(replace=_nested(updatedToolOutput=RESULT)),
        "PostToolUseFailure": _AFTER_TOOL,
        "Notification": On(Moment.WAITING),
        "ConfigChange": On(Moment.SETTINGS_CHANGED, _REFUSE, tell=_TELL),
    },
    tools.CLAUDE,
)
CODEX = Dialect(
    "codex",
    _COMMON_EVENTS
    | {
        # Codex wants "allow" beside a rewrite, where it approves nothing, and takes it alone as an error.
        "PreToolUse": _BEFORE_TOOL._replace(
            ask=None, approve=None, rewrite=_nested(permissionDecision="allow", updatedInput=INPUT)
        ),
        "PermissionRequest": _PERMISSION_REQUEST._replace(prompts=True),
        "PostToolUse": _AFTER_TOOL._replace(deny=None, withhold=_STOP, replace={"decision": "block", "reason": OUTPUT}),
        "Interrupt": On(Moment.CANCEL),
    },
    tools.CODEX,
    reports_exit_status=False,
)
GEMINI = Dialect(
    "gemini",
    {
        "SessionStart": _START,
        "BeforeAgent": _PROMPT,
        # Gemini's "ask" hangs a headless run.
        "BeforeTool": On(
            Moment.BEFORE_TOOL, {"decision": "deny", "reason": FOR_MODEL}, rewrite=_nested(tool_input=INPUT), tell=_TELL
        ),
        "AfterTool": _AFTER_TOOL._replace(replace={"decision": "deny", "reason": OUTPUT}),
        "AfterAgent": _TURN_END,
        "Notification": On(Moment.WAITING),
        "SessionEnd": On(Moment.END),
        "PreCompress": On(Moment.COMPACTION),
    },
    tools.GEMINI,
    echoes_resume=True,
)
# Qwen Code shows no message, takes no rewrite, and asks the person before `PreToolUse`. After a tool, a stop only makes
# its reason the call's error.
_AS_ERROR = {"continue": False, "stopReason": OUTPUT}
QWEN = Dialect(
    "qwen",
    {name: on._replace(tell=None) for name, on in _COMMON_EVENTS.items()}
    | {
        "PermissionRequest": _PERMISSION_REQUEST._replace(tell=None),
        "PreToolUse": _BEFORE_TOOL._replace(approve=None, rewrite=None, context=None, tell=None),
        "PostToolUse": On(
            Moment.AFTER_TOOL, withhold=_STOP | {"stopReason": FOR_MODEL}, context=_ADD, replace=_AS_ERROR
        ),
        "PostToolUseFailure": On(Moment.AFTER_TOOL, context=_ADD),
        # The one way to change a failed call's output, and only that of the last in a batch.
        "PostToolBatch": On(Moment.AFTER_TOOL, replace=_AS_ERROR, output_only=True),
        "Notification": On(Moment.WAITING),
    },
    tools.QWEN,
    echoes_resume=True,
)

_ADD_FLAT = {"additionalContext": CONTEXT}
_ADD_BOTH = _ADD | _ADD_FLAT
_MODIFY_PROMPT = {"modifiedPrompt": INPUT}
_RESPOND = {"handled": True, "responseContent": FOR_PERSON}
_MODIFY_RESULT = {"modifiedResult": {"resultType": "success", "textResultForLlm": OUTPUT}}
# No approval is sent: on every event that takes one, it also overrides the person's own `--deny-tool`.
COPILOT = Dialect(
    "copilot",
    {
        "sessionStart": On(Moment.START, context=_ADD_FLAT),
        "userPromptSubmitted": On(Moment.PROMPT, _REFUSE, rewrite=_MODIFY_PROMPT, context=_ADD_FLAT, reply=_RESPOND),
        "preToolUse": On(
            Moment.BEFORE_TOOL,
            deny=_decision("deny"),
            ask=_decision("ask"),
            rewrite={"modifiedArgs": INPUT},
            context=_ADD_FLAT,
        ),
        "permissionRequest": On(
            Moment.BEFORE_TOOL, {"behavior": "deny", "message": FOR_MODEL}, abridged=True, installed=False
        ),
        "postToolUse": On(Moment.AFTER_TOOL, context=_ADD_FLAT, replace=_MODIFY_RESULT),
        "postToolUseFailure": On(Moment.AFTER_TOOL, context=_ADD_FLAT),
        "agentStop": On(Moment.TURN_END, resume=_RESUME),
        "notification": On(Moment.WAITING),
        "sessionEnd": On(Moment.END),
        "preCompact": On(Moment.COMPACTION),
    }
    # Under Claude's event names it takes Claude's shapes, but for context.
    | {
        name: on._replace(
            deny=on.deny if on.moment.is_gate else None,
            approve=None,
            rewrite=_MODIFY_PROMPT if on.moment is Moment.PROMPT else on.rewrite,
            context=on.context and _ADD_BOTH,
            tell=None,
            replace=on.replace and _MODIFY_RESULT,
            reply=_RESPOND if on.moment is Moment.PROMPT else None,
            abridged=name == "PermissionRequest",
            installed=False,
        )
        for name, on in CLAUDE.events.items()
        if on.moment is not Moment.SETTINGS_CHANGED
    },
    tools.COPILOT,
    aliases=tools.COPILOT_ALIASES,
    echoes_resume=True,
)


def _cursor_verdict(verdict: str) -> Template:
    return {"permission": verdict, "user_message": FOR_PERSON, "agent_message": FOR_MODEL}


# "No objection" is an object without `permission`. Cursor takes that as valid, and "allow" could pass for an approval.
_CURSOR_GATE = On(Moment.BEFORE_TOOL, _cursor_verdict("deny"))
_CURSOR_ASK = _CURSOR_GATE._replace(ask=_cursor_verdict("ask"))
_CURSOR_ADD = {"additional_context": CONTEXT}
CURSOR = Dialect(
    "cursor",
    {
        "sessionStart": On(Moment.START, context=_CURSOR_ADD),
        "beforeSubmitPrompt": On(
            Moment.PROMPT, {"continue": False, "user_message": FOR_PERSON}, neutral={"continue": True}
        ),
        "preToolUse": _CURSOR_GATE._replace(rewrite={"updated_input": INPUT}),
        "beforeShellExecution": _CURSOR_ASK._replace(implies=("Shell", "command"), abridged=True),
        "beforeMCPExecution": _CURSOR_ASK,
        "beforeReadFile": _CURSOR_GATE._replace(implies=("Read", "file_path"), abridged=True),
        "postToolUse": On(Moment.AFTER_TOOL, context=_CURSOR_ADD, replace={"updated_mcp_tool_output": RESULT}),
        "postToolUseFailure": On(Moment.AFTER_TOOL),
        "afterFileEdit": On(Moment.FILE_EDITED, implies=("Write", "file_path", "edits")),
        "stop": On(Moment.TURN_END, resume={"followup_message": FOR_MODEL}),
        "sessionEnd": On(Moment.END),
        "preCompact": On(Moment.COMPACTION),
    },
    tools.CURSOR,
    replaces_only_mcp=True,
    echoes_resume=True,
)

DIALECTS = {each.agent: each for each in (SYPHA, CLINE, CLAUDE, CODEX, GEMINI, COPILOT, CURSOR, OPENCODE, QWEN, PI)}
AGENTS = tuple(DIALECTS)

_EVENT_NAME = re.compile(rb'"(?:hook_event_name|hookName)"\s*:\s*"(\w+)"')


def identify(agent: str, given_event: str, payload: object, data: bytes) -> tuple[Dialect, str]:
    """Who is calling, and with what event. `payload` is `data` decoded, or None if that failed."""
    fields = payload if isinstance(payload, dict) else {}
    # Cursor and Copilot also run the hooks in Claude's settings.
    if "cursor_version" in fields:
        agent = "cursor"
    elif agent == "claude" and "timestamp" in fields and "permission_mode" not in fields:
        agent = "copilot"
    elif agent == "sypha" and "clineVersion" in fields and "syphaVersion" not in fields:
        agent = "cline"
    dialect = DIALECTS[agent]

    named = fields.get("hook_event_name") or fields.get("hookName")
    if isinstance(named, str) and (named in dialect.events or given_event not in dialect.events):
        return dialect, named
    if given_event:
        return dialect, given_event
    if payload is None and (found := _EVENT_NAME.search(data, 0, 1 << 16)):
        return dialect, found[1].decode()
    # What has no name might be a tool call, and must not pass unjudged.
    return dialect, next(name for name, on in dialect.events.items() if on.moment is Moment.BEFORE_TOOL)
