"""One server's verdict on an event: its own, or what stands in for that when it gives none."""

import asyncio
import contextlib
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

import msgspec

from sandhost.adapters.servers.contact import Contact
from sandhost.adapters.servers.link import SECONDS, Refusal, Reply, RequestFailed, ServerLink, Unreachable
from sandhost.adapters.servers.offline import OfflineJudge, in_place_of, outline, policies_of
from sandhost.adapters.servers.protocol import (
    AWAITS_OUTCOME,
    EVENT_FLAGS,
    PROFILE_DIGEST,
    UNEXPLAINED,
    Laptop,
    LocalOutcome,
)
from sandhost.adapters.servers.status import install_command
from sandhost.engine.answers import fitted_reason
from sandhost.engine.merge import unjudged
from sandhost.errors import SandhostError
from sandhost.home import Home
from sandhost.model.catalogue import TOOL_POST, Hook
from sandhost.model.decisions import Decision
from sandhost.model.events import Event, Project
from sandhost.policies.policy_set import PolicySet
from sandhost.util import jsonio, repository
from sandhost.util.text import one_line
from sandhost.views import credentials
from sandhost.views.history import core, draws_on_history, inner_key, merge_call

_OUTCOME_SECONDS = 2


class Ruling(NamedTuple):
    decision: Decision
    # False if the server has no record of it.
    is_judged: bool = False
    # The id under which that record waits for the outcome.
    awaits: str | None = None


def _revoked_text(link: ServerLink, agents: list[str]) -> str:
    return (
        f"{link.url} no longer takes this machine's token, which has been revoked. Ask its admin for a new one,"
        f" and run: {install_command(link.url, agents)}"
    )


def _as_the_server_sees(hook: Hook, event: Event, local: Decision) -> Event:
    """The server cannot see this disk, nor the updates that told more of the call."""
    head = event.project and repository.own_head(event.project)
    payload = local.event or event.event
    if event.earlier and (hook is not TOOL_POST or draws_on_history(hook, payload)):
        call, key = merge_call(event.earlier, core(payload)), inner_key(payload)
        payload = payload | {key: call} if key else call
    seen = Event(hook.name, payload, event.session, event.cwd, event.home, event.agent)
    for flag in EVENT_FLAGS:
        setattr(seen, flag, getattr(event, flag))
    return seen.in_project(Project(event.project, head and repository.branch(head)))


class Remote:
    def __init__(self, home: Home, link: ServerLink, changed: Callable[[], None], polled: Callable[[], None]) -> None:
        """`changed` is called when `policies` has."""
        self.contact = Contact(home, link)
        # Those that are linked to it.
        self.agents: list[str] = []
        self._changed = changed
        self._offline: OfflineJudge | None = None
        self._outlined = self.contact.profile
        self.policies = PolicySet(list(map(outline, policies_of(self._outlined))))
        self._keeping_up = asyncio.create_task(self.contact.keep_up(self._follow_profile, polled))

    def _follow_profile(self) -> None:
        if (profile := self.contact.profile) is not self._outlined:
            self._outlined, self.policies = profile, PolicySet(list(map(outline, policies_of(profile))))
            self._changed()
        if self._offline and not self.contact.problem:
            self._offline.retry()

    async def decide(self, hook: Hook, event: Event, local: Decision) -> Ruling:
        event = _as_the_server_sees(hook, event, local)
        # No policy would see an MCP server's keys, so they need not leave this machine.
        event.event, secrets = credentials.mask(hook.name, event.event)
        try:
            if self.contact.is_hung:
                raise Unreachable(str(self.contact.problem))
            ruling = await self._ask(hook, event, LocalOutcome.of(local))
        except RequestFailed as error:
            ruling = Ruling(await self._without_server(hook, event, error))
        if ruling.decision.event:
            ruling.decision.event = credentials.unmask(hook.name, ruling.decision.event, secrets)
        return ruling

    async def _ask(self, hook: Hook, event: Event, outcome: LocalOutcome) -> Ruling:
        contact, started = self.contact, monotonic()
        try:
            answer, headers = await self._send(event, outcome)
            decision = self._read(hook, answer)
        except Unreachable as error:
            # An agent can make its own call fail, by its size or by what it costs. It has no say in a poll.
            is_polled = await contact.poll(max(0, started + SECONDS - monotonic()))
            if contact.answered > started or (is_polled and not isinstance(contact.problem, Unreachable)):
                raise Refusal(str(error)) from None
            contact.note(error, started)
            raise
        decision.explained = UNEXPLAINED not in headers
        contact.cache.note_token(is_revoked=False)
        if digest := headers.get(PROFILE_DIGEST):
            await self._catch_up(digest, started + SECONDS)
        return Ruling(decision, True, headers.get(AWAITS_OUTCOME))

    async def _send(self, event: Event, outcome: LocalOutcome) -> Reply:
        line = {name: getattr(event, name) for name in ("hook", "session", "cwd", "home", "agent")}
        laptop = Laptop(outcome, *(getattr(event, flag) for flag in EVENT_FLAGS))
        line |= {"laptop": laptop} | ({"project": Project(event.project, event.branch)} if event.project else {})
        # The payload comes last: of a line that is too deep, the server reads what comes before it.
        body = jsonio.encode(line | {"event": event.event})
        try:
            async with asyncio.timeout(SECONDS):
                return await self.contact.exchange("POST", "/v1/events", body)
        except TimeoutError:
            raise Unreachable(f"{self.contact.link.url} does not answer: it timed out") from None

    def _read(self, hook: Hook, answer: object) -> Decision:
        try:
            decision = msgspec.convert(answer, Decision)
        except msgspec.ValidationError as error:
            raise Unreachable(f"{self.contact.link.url} gave no decision: {error}") from None
        decision.policy = decision.policy and one_line(decision.policy, 1000)
        decision.reason = decision.reason and fitted_reason(hook, decision.reason)
        return decision

    async def _catch_up(self, digest: str, deadline: float) -> None:
        """Before the agent goes on, as the network may be gone by its next call."""
        contact = self.contact
        # The first poll may have begun before the release.
        for _ in range(2):
            if contact.profile and contact.profile.digest == digest:
                break
            if not await contact.poll(max(0, deadline - monotonic())) or contact.problem:
                contact.cache.forget_profile()
                break
        self._follow_profile()

    async def _without_server(self, hook: Hook, event: Event, error: SandhostError) -> Decision:
        contact = self.contact
        contact.cache.refresh()
        self._follow_profile()
        if contact.cache.known.is_revoked:
            return unjudged(hook, event, f"sandhost cannot judge this: {_revoked_text(contact.link, self.agents)}")
        if isinstance(error, Unreachable) and contact.profile:
            self._offline = self._offline or OfflineJudge(contact.folder)
            return await self._offline.decide(contact.profile, hook, event, str(error))
        problem = f"sandhost's server could not judge this: {error}. "
        if "400: unknown key" in str(error):
            problem += "It runs an older sandhost than this machine does; ask its operator to upgrade it"
        elif isinstance(error, Refusal):
            problem += "Try again, and if this lasts, tell the server's admin"
        else:
            problem += "This machine has no copy of what its policies hook. Reconnect and try again"
        hooking = [each for each in policies_of(contact.profile) if hook.name in each.hooks and each.mode != "audit"]
        return in_place_of([*hooking, *policies_of(None)], hook, event, problem)

    async def report(self, awaits: str, outcome: LocalOutcome) -> bool:
        """False unless the server's record now has it."""
        with contextlib.suppress(SandhostError, TimeoutError):
            async with asyncio.timeout(_OUTCOME_SECONDS):
                reply = await self.contact.exchange("POST", f"/v1/events/{awaits}/outcome", jsonio.encode(outcome))
                return jsonio.as_object(reply.answer).get("recorded") is True
        return False

    async def close(self) -> None:
        self._keeping_up.cancel()
        await self.contact.close()
        if self._offline:
            await self._offline.close()
