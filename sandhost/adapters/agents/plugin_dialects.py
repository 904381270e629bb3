"""The events of sandhost's own plugins, in `install/shim/`, and the answers that those apply."""

from sandhost.adapters.agents import tools
from sandhost.adapters.agents.dialect import Blank, Dialect, Moment, On

_TELL = {"message": Blank.MESSAGE}
_ADD = {"context": Blank.CONTEXT}
_REFUSE = {"refuse": Blank.FOR_MODEL}
_REWRITE = {"input": Blank.INPUT}
_APPROVE = {"approve": True}
_REPLACE = {"output": Blank.OUTPUT}

_BEFORE_TOOL = On(Moment.BEFORE_TOOL, _REFUSE, rewrite=_REWRITE, tell=_TELL)
_AFTER_TOOL = On(Moment.AFTER_TOOL, {"stop": Blank.FOR_PERSON}, context=_ADD, tell=_TELL, replace=_REPLACE)
_COMMON_EVENTS = {
    "SessionStart": On(Moment.START, tell=_TELL),
    "UserPromptSubmit": On(
        Moment.PROMPT, {"refuse": Blank.FOR_PERSON}, rewrite={"prompt": Blank.INPUT}, context=_ADD, tell=_TELL
    ),
    "PostToolUse": _AFTER_TOOL,
    "PostToolUseFailure": _AFTER_TOOL,
    "Stop": On(Moment.TURN_END, tell=_TELL, resume={"resume": Blank.FOR_MODEL}),
    "Notification": On(Moment.WAITING, tell=_TELL),
    "Interrupt": On(Moment.CANCEL, tell=_TELL),
    "PreCompact": On(Moment.COMPACTION, tell=_TELL),
    "SessionEnd": On(Moment.END),
}

# A question comes with the refusal that holds unless the person says yes. pi asks nothing of its own accord.
PI = Dialect(
    "pi",
    _COMMON_EVENTS | {"PreToolUse": _BEFORE_TOOL._replace(ask={"question": Blank.FOR_PERSON} | _REFUSE)},
    tools.PI,
)
OPENCODE = Dialect(
    "opencode",
    _COMMON_EVENTS
    | {
        "PreToolUse": _BEFORE_TOOL._replace(approve=_APPROVE),
        # OpenCode stores the original of an error, so that is judged again when a session is reopened.
        "EarlierFailure": On(Moment.AFTER_TOOL, replace=_REPLACE, output_only=True),
    },
    tools.OPENCODE,
    echoes_resume=True,
    shows_refusals=False,
)

# Each call comes first through Cline's hook files, so these are second reports of it.
CLINE_PLUGIN_EVENTS = {
    name: on._replace(from_plugin=True, installed=False)
    for name, on in {
        "plugin_start": On(Moment.START),
        "plugin_calls": On(Moment.START),
        "plugin_call": On(Moment.BEFORE_TOOL, _REFUSE, approve=_APPROVE, rewrite=_REWRITE),
        "plugin_result": On(Moment.AFTER_TOOL, replace={"output": Blank.RESULT}),
    }.items()
}
