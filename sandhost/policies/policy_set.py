"""The policies that judge a session, arranged so that an event finds its own at once."""

from collections.abc import Sequence

from sandhost.model.catalogue import HOOKS, TOOL_PERMISSION, TOOL_POST, Hook
from sandhost.model.decisions import HOST
from sandhost.policies.filters import FilterSet
from sandhost.policies.policy import Policy
from sandhost.views.subject import Subject

_MOST_SELECTIONS = 1024


def hides_on_fault(policy: Policy) -> bool:
    """Whether it might have redacted an output that it failed to judge."""
    if policy.entry.settings.on_fault == "continue":
        return False
    if policy.problem is None:
        return "redact" in policy.permissions
    # Of one that did not load, only the grants are known. All the bundled policies have this one, and one asks for it.
    is_the_guard = policy.name == "secrets" and "redact" in policy.entry.grants()
    return is_the_guard or policy.name == HOST or "redact" in policy.entry.granted


def changes_output(policy: Policy) -> bool:
    """For one that hooks `tool:post`."""
    return policy.problem is not None or not policy.permissions.held.isdisjoint(("redact", "transform"))


def has_hook(policy: Policy, hook: str) -> bool:
    return hook in policy.hooks or (hook == TOOL_POST.name and policy.problem is not None and hides_on_fault(policy))


class Selection:
    """Those that one event goes to."""

    def __init__(self, hook: Hook, policies: Sequence[Policy]) -> None:
        self.policies = policies
        self.names = [policy.name for policy in policies]
        may_rewrite = [each for each in policies if "transform" in each.permissions and "transform" in hook.returns]
        self.rewrites = bool(may_rewrite)
        # Those that may rewrite go one after another, and then the rest together.
        rest = [policy for policy in policies if policy not in may_rewrite]
        self.rounds = [*([policy] for policy in may_rewrite), *([rest] if rest else ())]


class HookPolicies:
    """Those that have one hook."""

    def __init__(self, hook: Hook, policies: Sequence[Policy]) -> None:
        self.all = Selection(hook, policies)
        self.is_enforced = not all(policy.audited for policy in policies)
        self.least_depth = min(policies, key=lambda policy: policy.limits.depth).limits if policies else None
        filters = [policy.filters.get(hook.name, {}) for policy in policies]
        self.filters = FilterSet(filters) if any(filters) else None
        self._hook = hook
        self._selections: dict[int, Selection] = {}

    def select(self, subject: Subject) -> tuple[Selection, bool]:
        """Also says whether the subject surely matches each one's filter."""
        assert self.filters
        failing, is_exact = self.filters.failing(subject)
        if (selection := self._selections.get(failing)) is None:
            if len(self._selections) >= _MOST_SELECTIONS:
                self._selections.clear()
            passing = [policy for index, policy in enumerate(self.all.policies) if not failing >> index & 1]
            selection = self._selections[failing] = Selection(self._hook, passing)
        # A rewritten event may match other filters.
        return (self.all, False) if selection.rewrites and failing else (selection, is_exact)


NO_POLICIES = HookPolicies(TOOL_PERMISSION, [])


class PolicySet(dict[str, HookPolicies]):
    """By hook."""

    def __init__(
        self,
        policies: Sequence[Policy],
        notices: Sequence[str] = (),
        stores_root: bool = False,
        release: int | None = None,
    ) -> None:
        self.policies = policies
        # For the person, once in each session.
        self.notices = notices
        # Whether a session's project root must outlast this process.
        self.stores_root = stores_root
        # On a server: the number of the release that they are.
        self.release = release
        # Whether any may ask which files are the session's own.
        self.inspects = any(each.permissions.trusted or "inspect" in each.permissions for each in policies)

    def __missing__(self, hook: str) -> HookPolicies:
        self[hook] = HookPolicies(HOOKS[hook], [policy for policy in self.policies if has_hook(policy, hook)])
        return self[hook]
