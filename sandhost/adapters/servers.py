"""The client of `sandhost serve`: a developer's hooks go there as well as to their own policies."""

import asyncio
import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from yarl import URL

from sandhost.engine.answers import fitted_reason
from sandhost.engine.evaluation import Review
from sandhost.engine.merge import merge_decisions, not_replaced, unjudged
from sandhost.engine.resuming import cap_notice
from sandhost.errors import BadInput, SandhostError
from sandhost.home import Home
from sandhost.host.host import Host
from sandhost.model.catalogue import find_hook
from sandhost.model.decisions import HOST, Decision
from sandhost.model.events import Event, Project
from sandhost.model.urls import LOOPBACK
from sandhost.util import jsonio, repository
from sandhost.util.files import read_text, replace_text
from sandhost.util.logs import log
from sandhost.util.text import one_line, quoted

if TYPE_CHECKING:
    from aiohttp import ClientSession

# On a decision whose reason the model may not read.
UNEXPLAINED = "sandhost-unexplained"
# With the local policies' time, this stays within the relay's deadline.
_SECONDS = 8


def new_client(seconds: float = _SECONDS) -> "ClientSession":
    import aiohttp

    return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(seconds), cookie_jar=aiohttp.DummyCookieJar())


class ServerLink(msgspec.Struct, frozen=True):
    url: str
    token: str

    @classmethod
    def checked(cls, url: str, token: str) -> "ServerLink":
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

    async def _send(self, client: "ClientSession", event: Event) -> tuple[Any, bool]:
        line = {name: getattr(event, name) for name in ("hook", "event", "session", "cwd", "home", "agent")}
        if event.project:
            # The server cannot see this disk.
            head = repository.own_head(event.project)
            project = Project(event.project, head and repository.branch(head))
            try:
                return await self.request(client, "POST", "/v1/events", jsonio.encode(line | {"project": project}))
            except SandhostError as error:
                # A server may be upgraded later than its developers, and must not block all their calls meanwhile.
                if 'unknown key "project"' not in str(error):
                    raise
        return await self.request(client, "POST", "/v1/events", jsonio.encode(line))

    async def decide(self, client: "ClientSession", event: Event) -> Decision:
        answer, explained = await self._send(client, event)
        try:
            decision = msgspec.convert(answer, Decision)
        except msgspec.ValidationError as error:
            raise SandhostError(f"{self.url} gave no decision: {error}") from None
        decision.explained = explained
        # The server does not know what this agent can honour.
        if decision.output is not None and not event.can_redact:
            decision.event, decision.output, decision.redacted = None, None, []
            decision.messages.append(not_replaced("the server", event))
        if event.hook == "turn:end" and not event.can_resume:
            decision.verdict = "continue"
        decision.policy = decision.policy and one_line(decision.policy, 1000)
        decision.reason = decision.reason and fitted_reason(find_hook(event.hook), decision.reason)
        return decision

    async def probe(self) -> None:
        async with new_client() as client:
            await self.decide(client, Event("session:idle", session="sandhost-install"))


def read_servers(home: Home) -> dict[str, ServerLink]:
    try:
        text = read_text(home.servers) if os.path.lexists(home.servers) else "{}"
        return msgspec.json.decode(text, type=dict[str, ServerLink])
    except msgspec.DecodeError as error:
        raise BadInput(f"{home.servers}: {error}") from None


def remember_server(home: Home, agent: str, link: ServerLink | None) -> None:
    before = read_servers(home)
    after = {name: each for name, each in before.items() if name != agent} | ({agent: link} if link else {})
    if after != before:
        replace_text(home.servers, jsonio.encode(after).decode() + "\n")


class Servers:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._client: ClientSession | None = None
        self._reviews: set[asyncio.Task[Decision]] = set()
        # By agent and session: how many times running it has been sent back to work.
        self._resumes: dict[tuple[str, str], int] = {}

    def review_for(self, *agents: str) -> Review | None:
        return partial(self._start_review, agents) if os.path.lexists(self._host.home.servers) else None

    def _start_review(
        self, agents: tuple[str, ...], event: Event, local: Decision, done: Callable[[Decision], None]
    ) -> None:
        def finish(task: asyncio.Task[Decision]) -> None:
            self._reviews.discard(task)
            if task.cancelled() or task.exception():
                log.error("the server was not asked: %r", task.cancelled() or task.exception())
                done(unjudged(find_hook(event.hook), event, "sandhost could not ask its server"))
            else:
                done(task.result())

        self._reviews.add(task := asyncio.create_task(self._review(agents, event, local)))
        task.add_done_callback(finish)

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
        again = None
        if remote.event and remote.output is None:
            again = await self._host.decide(msgspec.structs.replace(event, event=remote.event, dry_run=True))
        if event.hook in ("turn:end", "prompt:pre", "session:close"):
            self._count_resumes(event, local, remote)
        return merge_decisions(event, local, remote, again)

    def _count_resumes(self, event: Event, local: Decision, remote: Decision) -> None:
        """Each side counts only its own, so by taking turns they could keep the agent working for ever."""
        key = (event.agent, event.session)
        count = self._resumes.pop(key, 0)
        if event.hook != "turn:end":
            return
        if remote.verdict == "block" and count >= self._host.config.limits.resumes:
            remote.verdict = "continue"
            remote.messages.append(cap_notice(count, remote.policy or HOST, remote.reason))
        if "block" in (local.verdict, remote.verdict):
            self._resumes[key] = count + 1

    async def close(self) -> None:
        if self._client:
            await self._client.close()
