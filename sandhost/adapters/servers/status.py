"""How things stand with each linked server, for `check`, `list` and `doctor`."""

import asyncio
import shlex
from typing import Literal, NamedTuple

from sandhost.adapters.servers.contact import Contact
from sandhost.adapters.servers.link import ServerLink, Unreachable, read_servers
from sandhost.adapters.servers.protocol import Profile
from sandhost.home import Home
from sandhost.util.text import quoted

State = Literal["reachable", "offline", "revoked", "refusing"]


def who(profile: Profile) -> str:
    return f"{quoted(profile.user)} in the tenant {quoted(profile.tenant)}"


def install_command(url: str, agents: list[str]) -> str:
    return " && ".join(shlex.join(["sandhost", "install", agent, "--server", url]) for agent in agents)


class ServerStatus(NamedTuple):
    url: str
    agents: list[str]
    state: State
    problem: str | None
    # The last that is known.
    profile: Profile | None
    undelivered: int

    @property
    def summary(self) -> str:
        cause = (self.problem or "").replace(self.url, "it", 1)
        states = {
            "reachable": "is reachable",
            "offline": f"is offline ({cause})",
            "revoked": "has revoked this machine's token",
            "refusing": f"refuses to serve this machine ({cause})",
        }
        text = f"The server {self.url}, for {', '.join(self.agents)}, {states[self.state]}"
        if profile := self.profile:
            verb = "is live" if self.state == "reachable" else "is the last one seen"
            text += f"; you are {who(profile)}; release {profile.release} {verb}"
        if self.undelivered:
            text += f"; {self.undelivered} undelivered decision{'s' * (self.undelivered != 1)}"
        return text


def status_of(contact: Contact, agents: list[str]) -> ServerStatus:
    problem = contact.problem
    state: State = "offline" if isinstance(problem, Unreachable) else "refusing" if problem else "reachable"
    state = "revoked" if contact.cache.known.is_revoked else state
    return ServerStatus(
        contact.link.url, agents, state, str(problem) if problem else None, contact.profile, contact.undelivered.count()
    )


async def look_up(home: Home, link: ServerLink, agents: list[str], seconds: float) -> ServerStatus:
    """Asks the server now, and delivers what waits for it."""
    contact = Contact(home, link)
    contact.open()  # which imports for so long that on a loaded machine the server would seem not to answer
    try:
        async with asyncio.timeout(seconds):
            await contact.poll()
        await contact.deliver()
    except TimeoutError:
        contact.problem = Unreachable(f"{link.url} does not answer: it timed out")
    finally:
        await contact.close()
    return status_of(contact, agents)


async def look_up_all(home: Home, seconds: float) -> list[ServerStatus]:
    """Raises `BadInput` if `servers.json` cannot be read."""
    agents: dict[ServerLink, list[str]] = {}
    for agent, link in read_servers(home).items():
        agents.setdefault(link, []).append(agent)
    return await asyncio.gather(*(look_up(home, link, each, seconds) for link, each in agents.items()))


def what_works_offline(profile: Profile | None) -> str:
    if profile is None:
        return "While it is out of reach, all tool calls and prompts are refused"
    waiting = [each for each in profile.policies if not each.code and each.mode != "audit"]
    stopped = [
        f"{what} are refused, for {', '.join(names)}"
        for what, hook in (("tool calls", "tool:permission"), ("prompts", "prompt:pre"))
        if (names := [each.name for each in waiting if hook in each.hooks])
    ]
    cached = ", ".join(each.name for each in profile.policies if each.code)
    parts = [*([f"this machine runs {cached}"] if cached else []), *(stopped or ["work goes on"])]
    return f"While it is out of reach, {'; '.join(parts)}"
