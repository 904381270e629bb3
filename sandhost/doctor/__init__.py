"""Checks an installation from end to end."""

from collections.abc import Iterator

from sandhost.doctor.finding import Finding, fail, note
from sandhost.home import Home
from sandhost.jail.launch import launch_ahead
from sandhost.packages import BrokenPackage, broken_packages


def package_findings(broken: list[BrokenPackage]) -> Iterator[Finding]:
    for package in broken:
        yield fail(str(package), package.mend)
    yield note("nothing else can be checked until then; `sandhost uninstall AGENT` goes on without sandhost")


def examine(home: Home) -> Iterator[Finding]:
    if broken := list(broken_packages()):
        yield from package_findings(broken)
        return
    launch_ahead()
    # Imported here, as they need those packages.
    from sandhost.doctor.agents import check_agents
    from sandhost.doctor.policies import check_policies
    from sandhost.doctor.servers import check_servers
    from sandhost.doctor.store import check_store

    policies = yield from check_policies(home)
    yield from check_store(home, policies)
    yield from check_servers(home, policies)
    yield from check_agents(home, policies)
