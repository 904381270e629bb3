"""How a dialect is described, and how an answer is made from it.

The relay needs this and `dialects` when the host is down, so both use only the standard library.
"""

from enum import Enum, auto
from typing import Any, NamedTuple

from sandhost.model.results import REDACTED, hidden

Template = dict[str, Any]


class Moment(Enum):
    """When an event happens, and the hooks that it becomes."""

    START = ("session:new", "session:load", "session:open")
    RESUME = ("session:load", "session:open")
    PROMPT = ("prompt:pre",)
    BEFORE_TOOL = ("tool:permission",)
    AFTER_TOOL = ("tool:post", "file:edited")
    FILE_EDITED = ("file:edited",)
    TURN_END = ("turn:end",)
    WAITING = ("agent:waiting",)
    CANCEL = ("session:cancel",)
    END = ("session:close",)
    COMPACTION = ("compaction",)
    # sandhost answers this one itself.
    SETTINGS_CHANGED = ()

    @property
    def is_gate(self) -> bool:
        """Whether the event is refused when it cannot be judged."""
        return self in (Moment.PROMPT, Moment.BEFORE_TOOL)

    @property
    def waits_for_tasks(self) -> bool:
        """Whether the hook is installed with time for them. At the others the person is leaving or has cancelled."""
        return self not in (Moment.END, Moment.CANCEL, Moment.SETTINGS_CHANGED)


class Blank(Enum):
    """What a template leaves to be filled in."""

    EVENT = auto()
    FOR_MODEL = auto()
    FOR_PERSON = auto()
    INPUT = auto()
    CONTEXT = auto()
    MESSAGE = auto()
    # A tool's new output: as text, and in the shape of its result.
    OUTPUT = auto()
    RESULT = auto()


class On(NamedTuple):
    """One event of an agent. A template is None where the agent cannot do that."""

    moment: Moment
    deny: Template | None = None
    ask: Template | None = None
    approve: Template | None = None
    rewrite: Template | None = None
    context: Template | None = None
    tell: Template | None = None
    # In place of `deny` after a tool: the model does not get the result, but carries on.
    withhold: Template | None = None
    # After a tool: what the model reads in place of the result.
    replace: Template | None = None
    # Answers a prompt. Without it, the answer is shown as the reason for refusing the prompt.
    reply: Template | None = None
    # The same for `sandhost why` and `allow`. The model may later see their prompt, but not their answer.
    own_reply: Template | None = None
    # Sends the agent back to work.
    resume: Template | None = None
    neutral: Template = {}  # noqa: RUF012
    # Whether the agent asks the person if it gets no verdict, and says so by no other event.
    prompts: bool = False
    # Whether it comes from sandhost's plugin in an agent that also runs hook files, and does what those cannot.
    from_plugin: bool = False
    # Whether it is only a chance to replace an output, of a call whose end another event reports.
    output_only: bool = False
    # For an event that is about one tool, and has its arguments at the top: the tool's name, and their keys.
    implies: tuple[str, ...] = ()
    # Whether the event gives only a call's command or path, and leaves out its other arguments.
    abridged: bool = False
    # Whether `install` registers it.
    installed: bool = True


class Dialect(NamedTuple):
    agent: str
    events: dict[str, On]
    # By tool name: ACP's kind.
    tools: dict[str, str]
    # The answer to an unknown event.
    neutral: Template = {}  # noqa: RUF012
    # Whether `tool:post` can tell that a shell command failed.
    reports_exit_status: bool = True
    # By a tool's own name: the name that it has in the agent's other events.
    aliases: dict[str, str] = {}  # noqa: RUF012
    # Whether `replace` works for MCP tools alone.
    replaces_only_mcp: bool = False
    # Whether the text that resumes a turn comes back as a prompt.
    echoes_resume: bool = False
    # Whether the person sees the reason that the model is given for a refused call.
    shows_refusals: bool = True


def fill(templates: list[Template | None], blanks: dict[Blank, Any]) -> Template:
    """Merges the templates, later ones over earlier ones."""
    answer: Template = {}
    for template in filter(None, templates):
        for key, value in template.items():
            if isinstance(value, dict):
                answer[key] = answer.get(key, {}) | fill([value], blanks)
            else:
                answer[key] = blanks[value] if isinstance(value, Blank) else value
    return answer


def _blanks(event: str, reason: str) -> dict[Blank, Any]:
    return dict.fromkeys(Blank, reason) | {Blank.EVENT: event, Blank.OUTPUT: f"{REDACTED} {reason}"}


def gate_refusal(dialect: Dialect, event: str, reason: str) -> Template:
    """Refuses a tool call or a prompt. Of any other event it only tells."""
    on = dialect.events[event]
    return fill([on.neutral, on.deny if on.moment.is_gate and on.deny else on.tell], _blanks(event, reason))


def refusal(dialect: Dialect, event: str, reason: str, payload: object = None) -> Template:
    """The answer to an event that could not be judged. An output is hidden, or else the agent is stopped."""
    on = dialect.events.get(event)
    if on is None:
        return dialect.neutral
    if on.moment is not Moment.AFTER_TOOL:
        return gate_refusal(dialect, event, reason)
    result = payload.get("tool_response") if isinstance(payload, dict) else None
    try:
        result = hidden(result)
    except RecursionError:
        result = None
    # Without the result's shape, only an MCP tool's can be replaced.
    is_sure = on.replace and (result is not None or Blank.RESULT not in _blanks_in(on.replace))
    blocks = [{"type": "text", "text": REDACTED}]
    unshaped = {"content": blocks} if dialect.replaces_only_mcp else blocks
    blanks = _blanks(event, reason) | {Blank.RESULT: unshaped if result is None else result}
    return fill([on.neutral, on.replace, None if is_sure else on.deny, on.tell], blanks)


def _blanks_in(template: Template) -> list[Any]:
    return [each for value in template.values() for each in (_blanks_in(value) if isinstance(value, dict) else [value])]
