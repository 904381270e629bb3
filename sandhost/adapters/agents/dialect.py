"""How a dialect is described, and how an answer is made from it.

The relay needs this and `dialects` when the host is down, so both use only the standard library.
"""

from enum import Enum, auto
from typing import Any, NamedTuple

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
    CANCEL = ("session:cancel",)
    END = ("session:close",)
    COMPACTION = ("compaction",)
    # sandhost answers this one itself.
    SETTINGS_CHANGED = ()

    @property
    def is_gate(self) -> bool:
        """Whether the event is refused when it cannot be judged."""
        return self in (Moment.PROMPT, Moment.BEFORE_TOOL)


class Blank(Enum):
    """What a template leaves to be filled in."""

    EVENT = auto()
    FOR_MODEL = auto()
    FOR_PERSON = auto()
    INPUT = auto()
    CONTEXT = auto()
    MESSAGE = auto()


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
    neutral: Template = {}  # noqa: RUF012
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


def refusal(dialect: Dialect, event: str, reason: str) -> Template:
    """The answer to an event that could not be judged."""
    on = dialect.events.get(event)
    if on is None:
        return dialect.neutral
    blanks = {Blank.EVENT: event, Blank.FOR_MODEL: reason, Blank.FOR_PERSON: reason, Blank.MESSAGE: reason}
    return fill([on.neutral, on.deny if on.moment.is_gate and on.deny else on.tell], blanks)
