"""`install --server`."""

from sandhost.adapters.servers.contact import Contact
from sandhost.adapters.servers.link import SECONDS, ServerLink, read_servers, remember_server
from sandhost.adapters.servers.status import look_up, what_works_offline
from sandhost.config.links import forget_unlinked
from sandhost.errors import SandhostError
from sandhost.home import Home


async def link_agent(home: Home, agent: str, url: str, token: str) -> list[str]:
    """Returns what to tell the person. Raises `SandhostError`, and links nothing, unless the server takes the token."""
    link, links = ServerLink.checked(url, token), read_servers(home)
    try:
        status = await look_up(home, link, [agent], SECONDS)
        if status.problem:
            raise SandhostError(status.problem)
        remember_server(home, agent, link)
        if (old := links.get(agent)) and old != link and old not in read_servers(home).values():
            _hand_over(Contact(home, old), Contact(home, link))
    finally:
        forget_unlinked(home)
    who = f", as {status.profile.user} in the tenant {status.profile.tenant}" if status.profile else ""
    return [f"Its events also go to {link.url}{who}.", f"{what_works_offline(status.profile)}."]


def _hand_over(old: Contact, new: Contact) -> None:
    """A new token for the same user delivers what waited under the old one."""
    if old.link.url == new.link.url and old.cache.known.owner == new.cache.known.owner is not None:
        new.undelivered.take_over(old.undelivered)
