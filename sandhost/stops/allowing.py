"""Gives, shows and withdraws allowances."""

import time

from sandhost.errors import BadInput
from sandhost.model.decisions import HOST
from sandhost.stops.finding import project_of
from sandhost.storage.allowances import Allowance, Allowances, Scope
from sandhost.storage.records import Record
from sandhost.util.text import one_line

_SECONDS: dict[Scope, float] = {"once": 600, "session": 30 * 86400}


def summary_of(stop: Record) -> str:
    return one_line(stop.tool.summary, 200) if stop.tool else "a prompt"


def rule_name(policy: str | None, rule: str | None) -> str:
    return f"the rule {rule} of {policy}" if rule else f"what {policy} stops under no rule's name"


def why_not(stop: Record, scope: Scope) -> str | None:
    """Why the stop cannot be lifted that far, if it cannot."""
    if stop.server and stop.policy == HOST:
        return f"the server {stop.server} did not judge the call. `sandhost doctor` says how things stand with it"
    if stop.server:
        return f"it is the verdict of the server {stop.server}, whose policies only its admin can change"
    if not stop.call:
        return "it came from a failure of sandhost itself, from a server's rewrite, or from an earlier version"
    if scope != "once" and (stop.policy == HOST or any(fault.policy == stop.policy for fault in stop.faults)):
        return "the call could not be judged, which can only be allowed once. `sandhost doctor` says what is wrong"
    if scope == "project" and not project_of(stop):
        return "its session has no project"
    return None


def allow(allowances: Allowances, stop: Record, scope: Scope) -> Allowance:
    if problem := why_not(stop, scope):
        raise BadInput(f"stop {stop.id} cannot be allowed{f' with --{scope}' * (scope != 'once')}: {problem}")
    assert stop.id and stop.policy and stop.call
    # A stop has one allowance, and "once" must not take the place of a lasting one.
    for earlier in allowances.in_force(stop.policy) if scope == "once" else ():
        if earlier.id == stop.id and earlier.scope != "once":
            return earlier
    now = time.time()
    expires = now + _SECONDS[scope] if scope in _SECONDS else None
    given = (stop.id, scope, stop.policy, stop.rule, now, expires, stop.agent, stop.session, project_of(stop))
    allowance = Allowance(*given, stop.call, summary_of(stop))
    allowances.add(allowance)
    return allowance


def describe(allowance: Allowance) -> str:
    """Completes "Allowed ..."."""
    rule = rule_name(allowance.policy, allowance.rule)
    match allowance.scope:
        case "once":
            return f"once, until {time.strftime('%H:%M', time.localtime(allowance.expires))}: {allowance.summary}"
        case "session":
            return f"for that session of {allowance.agent}: {rule}"
        case "project":
            return f"in {allowance.project}: {rule}"
        case "always":
            return f"everywhere: {rule}"


def confirmation(allowance: Allowance) -> str:
    way_back = f". To withdraw that: sandhost allow --revoke {allowance.id}" * (allowance.scope != "once")
    return one_line(f"Allowed {describe(allowance)}{way_back}")


def listing(allowances: Allowances) -> list[str]:
    lines = [one_line(f"{each.id}  {describe(each)}") for each in allowances.in_force()]
    return lines or ["Nothing is allowed."]


def _reach(allowance: Allowance) -> tuple[object, ...]:
    session = (allowance.agent, allowance.session)
    where = {"once": (session, allowance.call), "session": session, "project": allowance.project, "always": None}
    return allowance.policy, allowance.rule, allowance.scope, where[allowance.scope]


def revoke(allowances: Allowances, number: int) -> str:
    """Also withdraws those that were given for other stops and allow just the same."""
    in_force = allowances.in_force()
    named = next((each for each in in_force if each.id == number), None)
    if named is None:
        raise BadInput(
            f"there is no allowance {number}: it has been used, has expired or was never given."
            " `sandhost allow --list` shows those that there are"
        )
    for allowance in in_force:
        if _reach(allowance) == _reach(named):
            allowances.revoke(allowance.id)
    return one_line(f"No longer allowed {describe(named)}")
