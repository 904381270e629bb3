"""`install --server`."""

from sandhost.adapters.servers.contact import Contact
from sandhost.adapters.servers.link import SECONDS, ServerLink, read_servers, remember_server
from sandhost.adapters.servers.status import look_up, what_works_offline, who
from sandhost.config.links import forget_unlinked
from sandhost.errors import SandhostError
from sandhost.home import Home


async def link_agent(home: Home, agent: str, url: str, token: str) -> list[str]:
    """Returns what to tell the person. Raises `SandhostError`, and links nothing, unless the server takes the token."""
    link = ServerLink.checked(url, token)
    replaced = Contact(home, old) if (old := read_servers(home).get(agent)) else None
    try:
        status = await look_up(home, link, [agent], SECONDS)
        if status.problem or status.profile is None:
            raise SandhostError(status.problem or f"{link.url} gave no profile")
        remember_server(home, agent, link)
        if replaced and old != link:
            _hand_over(replaced, Contact(home, link))
    finally:
        forget_unlinked(home)
    return [f"Its events also go to {link.url}, as {who(status.profile)}.", f"{what_works_offline(status.profile)}."]


def _hand_over(old: Contact, new: Contact) -> None:
    """A new token for the same user delivers what waited under the old one."""
    owner = new.cache.known.owner
    if owner and (old.link.url, old.cache.known.owner) == (new.link.url, owner):
        new.undelivered.take_over(old.undelivered)
