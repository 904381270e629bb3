"""What the host answers."""

from typing import Any, Literal

import msgspec

from sandhost.errors import FaultKind

Verdict = Literal["continue", "approve", "handled", "ask", "block"]

STOPS = ("block", "ask")

# Faults and messages of the host itself carry this in place of a policy's name.
HOST = "sandhost"

_PRIVATE = frozenset(("explained", "can_allow", "is_question"))


class Fault(msgspec.Struct):
    policy: str
    kind: FaultKind
    message: str


class Message(msgspec.Struct):
    """Text for the person (`notify`), or for the conversation (`emit`)."""

    policy: str
    kind: Literal["notify", "emit"]
    level: str
    text: str


class Audit(msgspec.Struct, omit_defaults=True):
    """What a policy in audit mode would have done."""

    policy: str
    verdict: Verdict | Literal["transform", "redact", "context"]
    reason: str | None = None
    rule: str | None = None


class Lift(msgspec.Struct, frozen=True):
    """A stop that the person's allowance took away."""

    policy: str
    rule: str | None
    # The allowance's id and scope.
    id: int
    scope: str


class Decision(msgspec.Struct, omit_defaults=True):
    verdict: Verdict
    policy: str | None = None
    reason: str | None = None
    # Whether the model may read `reason`.
    explained: bool = False
    option_id: str | None = msgspec.field(default=None, name="optionId")
    event: dict[str, Any] | None = None
    context: str | None = None
    reply: list[dict[str, Any]] | None = None
    messages: list[Message] = []
    faults: list[Fault] = []
    audit: list[Audit] = []
    # Which of the policy's rules stopped the call, if it says.
    rule: str | None = None
    # On `tool:post`: what the model is to read in place of the output. `event` has that in the result's own shape.
    output: str | None = None
    # The policies that asked for text to be taken out of it, or whose fault hid it.
    redacted: list[str] = []
    # A stop's id, which is that of its record in the user's log.
    id: int | None = None
    # Whether `sandhost allow` can lift it.
    can_allow: bool = False
    # It is a block only because the agent cannot ask.
    is_question: bool = False
    # By setting: the entry that would let this call pass, if the policy says.
    unless: dict[str, str] = {}
    lifted: list[Lift] = []
    # On a linked laptop: the URL of the server whose verdict this is.
    server: str | None = None

    @property
    def reason_for_model(self) -> str:
        return self.for_model(self.reason)

    def for_model(self, reason: str | None) -> str:
        """`reason` is the policy's, as the agent shows it."""
        known = reason if self.explained else None
        way = f"by sending `sandhost allow {self.id}`" if known else "by sending `sandhost allow`"
        if self.is_question and self.can_allow:
            why = f": {known}" if known else "."
            return f"This is stopped until the user allows it{why} Put the question to the user, who says yes {way}."
        if known:
            return known + f" If the user wants it, they can allow it {way}." * (
                self.can_allow and self.verdict == "block"
            )
        where = "of the team's server" if self.server else "on this machine"
        if self.verdict == "ask":
            return f"A policy {where} wants the user to confirm this."
        return f"A policy {where} refused this. Do not work around it; ask the user how to go on."

    @property
    def how_to_allow(self) -> Message | None:
        if not self.can_allow:
            return None
        if self.verdict == "ask":
            start, command = "To stop being asked", f"sandhost allow {self.id} --session"
        else:
            start = "Stopped until you allow it. To say yes" if self.is_question else "To let it through"
            command = f"sandhost allow {self.id}"
        return Message(HOST, "notify", "info", f"{start}, send or run: {command} (other ways: sandhost why {self.id})")

    def to_json(self) -> dict[str, Any]:
        """The public shape, as `sandhost run` prints it."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return {name: value for name, value in fields.items() if name not in _PRIVATE}
