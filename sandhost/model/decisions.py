"""What the host answers."""

from typing import Any, Literal

import msgspec

from sandhost.errors import FaultKind
from sandhost.model.results import REDACTED as REDACTED

Verdict = Literal["continue", "approve", "handled", "ask", "block"]

# Faults and messages of the host itself carry this in place of a policy's name.
HOST = "sandhost"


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

    @property
    def reason_for_model(self) -> str:
        if self.explained and self.reason:
            return self.reason
        if self.verdict == "ask":
            return "A policy on this machine wants the user to confirm this."
        return "A policy on this machine refused this. Do not work around it; ask the user how to go on."

    def to_json(self) -> dict[str, Any]:
        """The public shape, as `sandhost run` prints it."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        fields.pop("explained", None)
        return fields
