"""Checks the servers of `install --server`."""

import asyncio
import shlex
from collections.abc import Iterator

from sandhost.adapters.servers.link import SECONDS
from sandhost.adapters.servers.status import ServerStatus, install_command, look_up_all, what_works_offline
from sandhost.config.schema import DEFAULT_GUARDS
from sandhost.doctor.finding import Finding, fail, note, ok, warn
from sandhost.doctor.policies import GATES, can_stop
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.policies.policy import Policy
from sandhost.util.text import edit_command


def check_servers(home: Home, policies: list[Policy]) -> Iterator[Finding]:
    is_guarded_here = any(can_stop(each) and not each.audited for each in policies)
    try:
        statuses = asyncio.run(look_up_all(home, SECONDS))
    except BadInput as error:
        yield fail(str(error), edit_command(home.servers))
        return
    for status in statuses:
        yield from _findings(status, is_guarded_here)


def _findings(status: ServerStatus, is_guarded_here: bool) -> Iterator[Finding]:
    profile, offline = status.profile, what_works_offline(status.profile)
    gates = [each for each in profile.policies if each.mode != "audit" and GATES & {*each.hooks}] if profile else []
    if status.state == "revoked":
        problem = f"{status.summary}. Tool calls and prompts are refused. Ask its admin for a new token"
        yield fail(problem, install_command(status.url, status.agents))
    elif status.state == "reachable":
        yield (warn if status.undelivered else ok)(status.summary)
        yield note(offline)
        if profile and not gates:
            problem, enable = f"no policy of {status.url} stops tool calls or prompts", " ".join(DEFAULT_GUARDS)
            yield note(problem) if is_guarded_here else fail(f"{problem}, nor one here", f"sandhost enable {enable}")
    elif status.state == "offline" and profile and all(each.code for each in gates):
        yield warn(f"{status.summary}. {offline}")
    else:
        effect = offline if status.state == "offline" else "Tool calls and prompts may be refused"
        steps = (
            f"sandhost {verb} {shlex.quote(agent)}" for agent in status.agents for verb in ("uninstall", "install")
        )
        yield fail(f"{status.summary}. {effect}. Reconnect, or else end the link", " && ".join(steps))
