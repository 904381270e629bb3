"""Finds, in a policy's text, a return that its hook cannot take. What is computed shows only when the hook runs."""

from collections import defaultdict

from sandhost.authoring import lua_outline, starlark_outline
from sandhost.authoring.outline import Outline, Return
from sandhost.model.catalogue import HOOKS, Hook
from sandhost.policies.policy import LoadedPolicy
from sandhost.util.text import quoted, unknown

_ANSWERS = {key for hook in HOOKS.values() for key in hook.returns}
_KEYS = {*_ANSWERS, "reason", "rule", "optionId", "reply"}


def wrong_returns(policy: LoadedPolicy) -> list[str]:
    """Each as `file:line: message`."""
    read = lua_outline.read if policy.entry.suffix == ".lua" else starlark_outline.read
    outline = read(policy.version.source)
    takers: dict[Return, list[Hook]] = defaultdict(list)
    for hook, written in policy.hooks.items():
        for returned in _returns_of(outline, written):
            takers[returned].append(HOOKS[hook])
    found = []
    for returned, hooks in sorted(takers.items(), key=lambda item: item[0].line):
        # A function that serves several hooks may tell them apart.
        if all(problems := [_problem(hook, returned) for hook in hooks]):
            found.append(f"{policy.entry.path}:{returned.line}: {problems[0]}")
    return found


def _returns_of(outline: Outline, hook: str) -> set[Return]:
    """With those of the functions whose result it returns."""
    returns, seen, names = set(), set(), [hook]
    while names:
        if (name := names.pop()) not in seen and (function := outline.get(name)):
            seen.add(name)
            returns.update(function.returns)
            names += function.passes_on
    return returns


def _problem(hook: Hook, returned: Return) -> str | None:
    if not hook.returns:
        return f"{hook.name} takes no result, so this one would be dropped"
    choices = f"{hook.name} may return nothing, or a table with one of: {', '.join(hook.returns)}"
    for key in returned.keys:
        if key not in _KEYS:
            return f"the result has an {unknown('key', key, _KEYS)}"
        if key in _ANSWERS and key not in hook.returns:
            return f"{choices}; not {quoted(key)}"
    if returned.false_key:
        return f"{quoted(returned.false_key)} cannot be false; return nothing to let the event pass"
    return None if _ANSWERS.intersection(returned.keys) else choices
