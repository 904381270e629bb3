"""What a linked laptop and its server say to each other, beyond the event and the decision."""

from typing import Any, Literal

import msgspec

from sandhost.adapters.lines import EventLine
from sandhost.config.schema import Limits, Mode
from sandhost.model.decisions import Decision, Lift, Verdict

# Headers of a decision. The model may not read its reason; the digest of the profile that is live; and the id under
# which the record waits for the laptop's outcome.
UNEXPLAINED = "sandhost-unexplained"
PROFILE_DIGEST = "sandhost-profile"
AWAITS_OUTCOME = "sandhost-awaits-outcome"

MOST_DELIVERED = 200
MOST_DELIVERED_BYTES = 1 << 20


class LocalOutcome(msgspec.Struct, omit_defaults=True):
    """What the laptop's own policies made of a call."""

    verdict: Verdict = "continue"
    policy: str | None = None
    rule: str | None = None
    reason: str | None = None
    lifted: list[Lift] = []

    @classmethod
    def of(cls, decision: Decision) -> "LocalOutcome":
        return cls(decision.verdict, decision.policy, decision.rule, decision.reason, decision.lifted)


class Laptop(msgspec.Struct, omit_defaults=True):
    """All but `outcome` are the members of `Event` with these names."""

    outcome: LocalOutcome
    can_ask: bool = True
    can_rewrite: bool = True
    can_redact: bool = True
    can_resume: bool = True
    is_output_only: bool = False
    past_limit: bool = False
    dry_run: bool = False


EVENT_FLAGS = Laptop.__struct_fields__[1:]


class LaptopLine(EventLine):
    laptop: Laptop | None = None


class Code(msgspec.Struct):
    """What it takes to run a policy."""

    file: str
    source: str
    modules: dict[str, str]
    config: dict[str, Any]
    limits: Limits
    is_mandatory: bool


class ServerPolicy(msgspec.Struct, omit_defaults=True):
    name: str
    hooks: list[str]
    # Without `code`, only those that tell what an adapter must wait for.
    holds: list[str]
    mode: Mode
    on_fault: Literal["continue", "block"] | None = None
    # Only with `offline = true`.
    code: Code | None = None


class Profile(msgspec.Struct):
    """What a laptop knows of its tenant."""

    tenant: str
    user: str
    release: int
    # Of the release and the policies.
    digest: str
    policies: list[ServerPolicy]


class Delivery(msgspec.Struct, forbid_unknown_fields=True):
    """Records of calls that the server did not judge, each under a key that the laptop chose."""

    decisions: dict[str, dict[str, Any]]
