"""What a policy holds: that which it asked for and was also granted."""

import shlex
from collections.abc import Iterable, Mapping

from sandhost.errors import BadInput
from sandhost.model.host_calls import ANY_FILE, ANY_TASK, ANY_URL, HOST_CALLS, WILDCARDS
from sandhost.model.urls import Address
from sandhost.util.text import quoted, unknown

# By permission: what a hostile policy could do with it.
_RISKS = {
    "explain": "put its own words before the model when it refuses, and so tell the agent what to do next",
    "approve": "let any command or edit run without asking you",
    "transform": "rewrite commands, edits and prompts into whatever it likes, which gives it the agent's shell",
    "context": "add instructions to what the model reads",
    "emit": "write in the conversation as if it were the agent, and answer your prompts itself",
    "redact": "hide any part of a tool's output from the model, such as a warning or a failing test",
    "control": "stop you from cancelling the agent or switching it to a stricter mode, and send it back to work",
}
SIMPLE = tuple(_RISKS)
# What the bundled policies hold with no grant, if they ask for it.
BUNDLED = ("inspect", "keep", ANY_FILE, "redact")
# What stands for a wildcard in a command to grant it.
PLACEHOLDERS = {ANY_URL: "fetch:URL-PREFIX", ANY_TASK: "run:TASK"}


def check_permission(permission: str) -> None:
    """For a grant. A policy may also ask for the `WILDCARDS`."""
    kind, _, subject = permission.partition(":")
    call = HOST_CALLS.get(kind)
    if call and call.subject:
        if not subject:
            raise BadInput(f'"{kind}" needs {call.subject[0]}, as in "{kind}:{call.subject[1]}"')
        call.check_subject(subject)
    elif permission not in (known := (*SIMPLE, *(name for name, call in HOST_CALLS.items() if call.risk))):
        raise BadInput(unknown("permission", permission, known))


def risk_of(permission: str) -> str:
    """Completes "It could ..."."""
    kind, _, subject = permission.partition(":")
    risk = kind in HOST_CALLS and HOST_CALLS[kind].risk
    return risk(subject) if risk else _RISKS[permission]


def _prefix(permission: str) -> Address | None:
    is_prefix = permission.startswith("fetch:") and permission != ANY_URL
    return Address.parse(permission.removeprefix("fetch:")) if is_prefix else None


def covers(wide: str, narrow: str) -> bool:
    outer, inner = _prefix(wide), _prefix(narrow)
    if wide == ANY_URL:
        return inner is not None
    if wide == ANY_FILE:
        return narrow.startswith("read:")
    if wide == ANY_TASK:
        return narrow.startswith("run:") and narrow != ANY_TASK
    return outer.covers(inner) if outer and inner else wide == narrow


class Permissions:
    # The code is the application's own, so it may reach any address, method and session.
    trusted = False

    def __init__(
        self,
        policy: str,
        asked: Iterable[str],
        granted: Iterable[str],
        is_hosted: bool = False,
        named: Mapping[str, Iterable[str]] | None = None,
        untrusted: tuple[str, ...] = (),
    ) -> None:
        """`named` has, for a wildcard, the permissions that the policy's settings call for.

        `untrusted` are the grants that `sandhost trust` would give.
        """
        self._policy = policy
        self._untrusted = untrusted
        self.is_hosted = is_hosted
        self.asked = {"explain", *asked}
        granted = set(granted)
        # Where two fetch prefixes overlap, the narrower one is held.
        self.held = frozenset(
            permission
            for permission in self.asked | granted
            if any(covers(wide, permission) for wide in self.asked)
            and any(covers(wide, permission) for wide in granted)
        )
        self.prefixes = [prefix for permission in self.held if (prefix := _prefix(permission))]
        named = {wide: list(each) for wide, each in (named or {}).items() if wide in self.asked}
        # Every policy asks for `explain`, and works without it.
        self.wanted = (self.asked - {"explain", *named}).union(*named.values())
        self.missing = sorted(each for each in self.wanted if not self._is_met(each))

    def _is_met(self, wanted: str) -> bool:
        return any(covers(wanted, held) if wanted in WILDCARDS else covers(held, wanted) for held in self.held)

    def __contains__(self, permission: str) -> bool:
        return permission in self.held

    def may_fetch(self, address: Address, session: str | None) -> bool:
        return self.trusted or any(prefix.bound_to(session).covers(address) for prefix in self.prefixes)

    def refusal(self, permission: str) -> str:
        """Says that `permission` is not held, and how to grant it."""
        asked = next((wide for wide in sorted(self.asked) if covers(wide, permission)), None)
        if WILDCARDS & {asked, permission}:
            asked = PLACEHOLDERS.get(permission, permission)
        step = "run: " + shlex.join(["sandhost", "grant", self._policy, asked or permission])
        if any(covers(each, permission) or covers(permission, each) for each in self._untrusted):
            step = "trust the repository: sandhost trust"
        if self.is_hosted:
            step = f'name it in "grants" with PUT /v1/policies/{self._policy}/settings'
        if asked:
            return f"{quoted(asked)} is not granted; to grant it, {step}"
        return f"{quoted(permission)} is not in the policy's permissions; add it there, then {step}"

    def fetch_refusal(self, address: Address, session: str | None) -> str:
        for permission in sorted(self.asked):
            if (prefix := _prefix(permission)) and prefix.bound_to(session).covers(address):
                return self.refusal(permission)
        wanted = str(address.url.with_query(None))
        return self.refusal(
            f"fetch:{wanted.replace(session, '{session}') if session and not address.origin else wanted}"
        )
