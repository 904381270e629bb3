"""The client of `sandhost serve`: a developer's hooks go there as well as to their own policies."""

import os
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from yarl import URL

from sandhost import jsonio
from sandhost.catalogue import find_hook
from sandhost.decisions import HOST, Decision
from sandhost.engine.host import Host, Review
from sandhost.engine.merge import STRICTNESS, join_contexts, unjudged
from sandhost.errors import BadInput, SandhostError
from sandhost.events import Event
from sandhost.files import read_text, replace_text
from sandhost.home import Home
from sandhost.text import one_line, quoted
from sandhost.urls import LOOPBACK

if TYPE_CHECKING:
    from aiohttp import ClientSession

# On a decision whose reason the model may not read.
UNEXPLAINED = "sandhost-unexplained"
# With the local policies' time, this stays within the relay's deadline.
_SECONDS = 8


def new_client(seconds: float = _SECONDS) -> "ClientSession":
    import aiohttp

    return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(seconds), cookie_jar=aiohttp.DummyCookieJar())


class Link(msgspec.Struct, frozen=True):
    url: str
    token: str

    @classmethod
    def checked(cls, url: str, token: str) -> "Link":
        try:
            parsed = URL(url)
        except ValueError:
            parsed = URL()
        if parsed.user or not (parsed.scheme == "https" or (parsed.scheme == "http" and parsed.host in LOOPBACK)):
            raise BadInput(f"{quoted(url)}: a server's URL must start with https://, and hold no credentials")
        return cls(url.rstrip("/"), token.strip())

    async def request(self, client: "ClientSession", method: str, path: str, body: bytes = b"") -> tuple[Any, bool]:
        """Returns the answer, and whether a model may read its reason. Raises `SandhostError`."""
        import aiohttp

        headers = {"authorization": f"Bearer {self.token}"}
        try:
            async with client.request(
                method, self.url + path, data=body, headers=headers, allow_redirects=False
            ) as response:
                data = await response.read()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise SandhostError(f"{self.url} does not answer: {str(error) or 'it timed out'}") from None
        answer = jsonio.decode(data) if response.content_type == "application/json" else None
        if response.status != 200 or answer is None:
            problem = one_line(jsonio.as_text(jsonio.as_object(answer).get("error")), 500) or response.reason
            raise SandhostError(f"{self.url} answered {response.status}: {problem}")
        return answer, UNEXPLAINED not in response.headers

    async def decide(self, client: "ClientSession", event: Event) -> Decision:
        line = {name: getattr(event, name) for name in ("hook", "event", "session", "cwd", "home", "agent")}
        answer, explained = await self.request(client, "POST", "/v1/events", jsonio.encode(line))
        try:
            decision = msgspec.convert(answer, Decision)
        except msgspec.ValidationError as error:
            raise SandhostError(f"{self.url} gave no decision: {error}") from None
        decision.explained = explained
        decision.policy, decision.reason = (
            text and one_line(text, 1000) for text in (decision.policy, decision.reason)
        )
        return decision

    async def probe(self) -> None:
        async with new_client() as client:
            await self.decide(client, Event("session:idle", session="sandhost-install"))


def read_servers(home: Home) -> dict[str, Link]:
    try:
        text = read_text(home.servers) if os.path.lexists(home.servers) else "{}"
        return msgspec.json.decode(text, type=dict[str, Link])
    except msgspec.DecodeError as error:
        raise BadInput(f"{home.servers}: {error}") from None


def remember_server(home: Home, agent: str, link: Link | None) -> None:
    before = read_servers(home)
    after = {name: each for name, each in before.items() if name != agent} | ({agent: link} if link else {})
    if after != before:
        replace_text(home.servers, jsonio.encode(after).decode() + "\n")


class Servers:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._client: ClientSession | None = None

    def review_for(self, *agents: str) -> Review | None:
        return partial(self._review, agents) if os.path.lexists(self._host.home.servers) else None

    async def _review(self, agents: tuple[str, ...], event: Event, local: Decision) -> Decision:
        """Each side judges what the other has rewritten."""
        try:
            link = next(filter(None, map(read_servers(self._host.home).get, agents)), None)
            if link is None:
                return local
            self._client = self._client or new_client()
            remote = await link.decide(self._client, msgspec.structs.replace(event, event=local.event or event.event))
        except SandhostError as error:
            remote = unjudged(find_hook(event.hook), event, f"sandhost's server could not judge this: {error}")
        opinions = [local, remote]
        if remote.event:
            again = await self._host.decide(msgspec.structs.replace(event, event=remote.event, trial=True))
            if again.event or not event.can_rewrite:
                again = Decision("block", HOST, "the server's rewrite cannot be applied as it is", explained=True)
            # An approval counts only for the final event.
            opinions = [remote, again] if local.verdict == "approve" else [local, remote, again]
        top = max(opinions, key=lambda each: STRICTNESS[each.verdict])
        return msgspec.structs.replace(
            top,
            verdict="block" if top.verdict == "ask" and not event.can_ask else top.verdict,
            event=None if top.verdict in ("block", "handled") else remote.event or local.event,
            context=join_contexts([local.context, remote.context]) or None,
            messages=local.messages + remote.messages,
            faults=local.faults + remote.faults,
            audit=local.audit + remote.audit,
        )

    async def close(self) -> None:
        if self._client:
            await self._client.close()
