"""Checks what each agent that has sandhost will do with the policies."""

import contextlib
from collections.abc import Iterator

from sandhost.adapters.agents import support
from sandhost.adapters.agents.dialects import AGENTS
from sandhost.adapters.servers import ServerLink, read_servers
from sandhost.config.schema import DEFAULT_GUARDS
from sandhost.doctor.finding import Finding, fail, note, warn
from sandhost.doctor.hooks import check_hooks
from sandhost.doctor.hydra import check_hydra
from sandhost.doctor.policies import can_stop
from sandhost.errors import SandhostError
from sandhost.home import Home
from sandhost.install.managed import is_installed, managed_installations
from sandhost.install.sites import SITES
from sandhost.policies.policy import Policy
from sandhost.util.text import edit_command


def check_agents(home: Home, policies: list[Policy]) -> Iterator[Finding]:
    """`policies` includes those that did not load."""
    links: dict[str, ServerLink] = {}
    with contextlib.suppress(SandhostError):  # `check_servers` reports it
        links = read_servers(home)

    loaded = [policy for policy in policies if not policy.problem]
    wired = {"hydra"} if (yield from check_hydra(home, loaded)) else set()
    wired |= links.keys() & {"acp"}
    for agent in AGENTS:
        if (yield from check_hooks(home, agent)):
            wired.add(agent)
            # An administrator's hooks get a note of their own.
            if not any(map(is_installed, managed_installations(agent))):
                yield note(f"{agent}: {SITES[agent].advice}")
            yield from _gaps(agent, loaded)
    if not wired:
        yield warn("sandhost is installed in no agent; run `sandhost install AGENT`")
    elif wired - links.keys():
        yield from _guards(home, policies)


def _guards(home: Home, policies: list[Policy]) -> Iterator[Finding]:
    gates = list(filter(can_stop, policies))
    if not gates:
        problem = "nothing is guarded, as no active policy stops tool calls or prompts"
        yield fail(problem, f"sandhost enable {' '.join(DEFAULT_GUARDS)}")
    elif all(policy.audited for policy in gates):
        problem = 'nothing is guarded, as each policy that stops tool calls or prompts has mode = "audit"'
        yield fail(problem, edit_command(home.config))


def _gaps(agent: str, policies: list[Policy]) -> Iterator[Finding]:
    affected: dict[support.Gap, list[str]] = {}
    for policy in policies:
        for gap in support.gaps(agent, policy):
            affected.setdefault(gap, []).append(policy.name)
    for gap, names in affected.items():
        yield (warn if gap.is_loss else note)(f"{agent}: {gap.text} ({', '.join(names)})")
