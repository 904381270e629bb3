"""Checks an installation from end to end."""

from collections.abc import Iterator

from sandhost.doctor.finding import Finding
from sandhost.home import Home


def examine(home: Home) -> Iterator[Finding]:
    # Imported here, as they need packages that may be what is broken.
    from sandhost.doctor.agents import check_agents
    from sandhost.doctor.policies import check_policies
    from sandhost.doctor.store import check_store

    policies = yield from check_policies(home)
    yield from check_store(home, policies)
    yield from check_agents(home, [policy for policy in policies if not policy.problem])
