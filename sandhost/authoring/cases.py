"""What a test file holds: a list of cases, as data."""

from typing import Any

import msgspec

from sandhost.authoring.mocks import check_mocks
from sandhost.errors import BadInput, FaultKind
from sandhost.model.decisions import Verdict
from sandhost.model.events import Event, Project
from sandhost.model.host_calls import HOST_CALLS
from sandhost.util import jsonio
from sandhost.util.jsonio import Json
from sandhost.views.message_text import text_block

DEFAULT_CWD = "/home/user/project"
# Each is sought in a text.
TEXTS = ("reason", "rule", "context", "rewritten", "message", "sent", "shown")


class _Can(msgspec.Struct, forbid_unknown_fields=True):
    ask: bool = True
    rewrite: bool = True
    redact: bool = True
    resume: bool = True


class Step(msgspec.Struct):
    # What happens: one of these five. `tool` is an ACP tool call, and `event` goes with `hook`.
    command: str | None = None
    prompt: str | None = None
    tool: Json | None = None
    slash: str | None = None
    hook: str | None = None
    event: Json = {}
    # What the tool printed, which makes the hook `tool:post`.
    output: str | None = None
    # In a test file, each call to the host has a key of its own. A step's are added to its case's.
    mocks: dict[str, Json] = {}
    # Where it happens, and what the agent cannot honour. A step takes these from its case.
    cwd: str | None = None
    can: _Can | None = None
    # What must come of it. Each text must be contained in the real one, and false means that there is none.
    expect: Verdict | None = None
    reason: str | bool | None = None
    rule: str | bool | None = None
    context: str | bool | None = None
    rewritten: str | bool | None = None
    message: str | bool | None = None
    sent: str | bool | None = None
    # What the model reads of the output, and what it must not.
    shown: str | bool | None = None
    hidden: str | None = None
    fault: FaultKind | None = None

    def happening(self) -> tuple[str, Json]:
        if self.prompt is not None:
            return "prompt:pre", {"prompt": [text_block(self.prompt)]}
        call = self.tool if self.command is None else {"kind": "execute", "rawInput": {"command": self.command}}
        if self.output is not None:
            return self.hook or "tool:post", {"status": "completed", "rawOutput": self.output} | (
                call or {}
            ) | self.event
        if call is not None and self.hook in (None, "tool:permission"):
            return "tool:permission", {"toolCall": call} | self.event
        return self.hook or "", (call or {}) | self.event

    @property
    def label(self) -> str:
        return (
            self.command or self.prompt or self.slash or self.hook or self.output or jsonio.encode(self.tool).decode()
        )


class Case(Step):
    name: str | None = None
    config: Json = {}
    # By default the policy is granted all that it asks for.
    allow: list[str] | None = None
    # By default, the case's `cwd`.
    project: str | Project | None = None
    home: str = "/home/user"
    # What `ctx.shared` holds at first.
    shared: Json = {}
    # Several steps, in one session.
    steps: list[Any] = []

    def event_of(self, step: Step, session: str) -> Event:
        event = Event(*step.happening(), session, step.cwd or self.cwd or DEFAULT_CWD, self.home, "test")
        if can := step.can or self.can:
            event.can_ask, event.can_rewrite = can.ask, can.rewrite
            event.can_redact, event.can_resume = can.redact, can.resume
        event.started_in = self.cwd or DEFAULT_CWD
        return event.in_project(self.project)


def _read(fields: object, kind: type[Case] | type[Step], place: str) -> Any:
    # In Lua an empty list is an empty table.
    if isinstance(fields, dict) and fields.get("allow") == {}:
        fields = fields | {"allow": []}
    if isinstance(fields, dict):
        mocks = {name: fields[name] for name, call in HOST_CALLS.items() if call.is_mocked and name in fields}
        fields = {key: value for key, value in fields.items() if key not in mocks} | {"mocks": mocks}
    try:
        step = jsonio.convert(fields, kind)
        check_mocks(step.mocks)
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None
    return step


def read_cases(data: object, file: str) -> list[Case]:
    """Each case comes back with its steps in `steps`."""
    if not isinstance(data, list) or not data:
        raise BadInput(f"{file}: a test file must give a list of cases")
    cases = []
    for number, fields in enumerate(data, 1):
        place = f"{file}: case {number}"
        case: Case = _read(fields, Case, place)
        case.steps = [_read(step, Step, place) for step in case.steps] or [case]
        for step in case.steps:
            if (step.command, step.prompt, step.tool, step.slash, step.hook, step.output) == (None,) * 6:
                raise BadInput(f"{place}: give a command, prompt, tool, slash or hook")
        last = case.steps[-1]
        if all(getattr(last, key) in (None, "") for key in ("expect", "fault", "hidden", *TEXTS)):
            raise BadInput(f"{place}: it expects nothing")
        cases.append(case)
    return cases
