"""Puts the host's own decision on an event together with that of the agent's server."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

import msgspec

from sandhost.adapters.servers.link import ServerLink, Unreachable, read_servers
from sandhost.adapters.servers.protocol import LocalOutcome
from sandhost.adapters.servers.remote import Remote, Ruling
from sandhost.adapters.servers.status import status_of
from sandhost.config.links import forget_unlinked
from sandhost.engine.callbacks import OnReviewed, Review, Reviewed
from sandhost.engine.merge import merge_decisions, unjudged
from sandhost.engine.resuming import cap_notice
from sandhost.errors import BadInput
from sandhost.host.host import Host
from sandhost.model.catalogue import TOOL_PERMISSION, Hook, find_hook
from sandhost.model.decisions import HOST, STOPS, Decision, Message
from sandhost.model.events import Event
from sandhost.storage.records import Record
from sandhost.util.files import stamp
from sandhost.util.logs import log

_Work = Coroutine[Any, Any, Reviewed]


class Servers:
    def __init__(self, host: Host, changed: Callable[[], None] = lambda: None, only: str | None = None) -> None:
        """`changed` is called when the links or a server's policies have. With `only`, it serves just that agent."""
        self._host = host
        self._changed = changed
        self._only = only
        self._file = str(host.home.servers)
        self._stamp: object = None
        # By agent; or why `servers.json` cannot be read.
        self.remotes: dict[str, Remote] = {}
        self._problem: str | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        # By agent and session: how many times in a row it has been sent back to work, and its last update under way.
        self._resumes: dict[tuple[str, str], int] = {}
        self._updates: dict[tuple[str, str], asyncio.Task[Any] | None] = {}

    def refresh(self) -> None:
        """Follows `servers.json`."""
        now = stamp(self._file) or os.path.lexists(self._file) or None
        if now == self._stamp:
            return
        try:
            links = {
                agent: link for agent, link in read_servers(self._host.home).items() if self._only in (None, agent)
            }
        except BadInput as error:
            self._stamp = now
            self._problem = f"sandhost cannot ask its server: {error}. Mend that file, or run `sandhost doctor`"
            return
        known: dict[ServerLink, Remote] = {remote.contact.link: remote for remote in self.remotes.values()}
        for link in links.values():
            if link not in known:
                # It has this called after each poll, so that an idle host lets go of a link that has ended.
                known[link] = Remote(self._host.home, link, self._changed, self.refresh)
            known[link].agents = [agent for agent, each in links.items() if each == link]
        self._stamp, self._problem, self.remotes = now, None, {agent: known[link] for agent, link in links.items()}
        for link in known.keys() - links.values():
            self._spawn(self._let_go(known[link]))
        self._changed()

    async def _let_go(self, remote: Remote) -> None:
        await remote.close()
        forget_unlinked(self._host.home)

    def review_for(self, *agents: str) -> Review | None:
        """By the server of the first of these that has one."""
        self.refresh()
        return self.known_review(*agents)

    def known_review(self, *agents: str) -> Review | None:
        """The same, without a look at the disk."""
        if self._problem:
            return partial(_refuse, self._problem)
        remote = next(filter(None, map(self.remotes.get, agents)), None)
        return partial(self._review, remote) if remote else None

    def review_by_all(self) -> Review | None:
        """For `sandhost check`, which also says how things stand with each server."""
        self.refresh()
        if self._problem or not self.remotes:
            return self.known_review()

        def review(event: Event, local: Decision, done: OnReviewed) -> None:
            self._start(self._check(event, local), event, local, done)

        return review

    def _review(self, remote: Remote, event: Event, local: Decision, done: OnReviewed) -> None:
        hook = find_hook(event.hook)
        if not hook.update:
            self._start(self._merged(remote, hook, event, local), event, local, done)
        elif remote.policies[hook.name].all.policies:
            key = (event.agent, event.session)
            work = _after(self._updates.get(key), partial(self._merged, remote, hook, event, local))
            self._updates[key] = task = self._start(work, event, local, done)
            task.add_done_callback(lambda _: self._updates.get(key) is task and self._updates.pop(key))
        else:
            done(Reviewed(local))

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _start(self, work: _Work, event: Event, local: Decision, done: OnReviewed) -> asyncio.Task[Any]:
        def finish(task: asyncio.Task[Reviewed]) -> None:
            if task.cancelled() or task.exception():
                log.error("the server was not asked: %r", task.cancelled() or task.exception())
                _refuse("sandhost could not ask its server", event, local, done)
            else:
                done(task.result())

        task = self._spawn(work)
        task.add_done_callback(finish)
        return task

    async def _merged(self, remote: Remote, hook: Hook, event: Event, local: Decision) -> Reviewed:
        """Each side judges what the other has rewritten."""
        ruling = await remote.decide(hook, event, local)
        theirs, again = ruling.decision, None
        theirs.server = remote.contact.link.url
        if theirs.event and theirs.output is None:
            trial = msgspec.structs.replace(event, event=theirs.event, dry_run=True, lifted=local.lifted)
            again = await self._host.decide(trial)
        if event.hook in ("turn:end", "prompt:pre", "session:close"):
            self._count_resumes(event, local, theirs)
        final = merge_decisions(event, local, theirs, again)
        is_recorded = ruling.is_judged
        if ruling.awaits and not await remote.report(ruling.awaits, LocalOutcome.of(final)):
            # The record has been written with what the server knew, which will do unless the rewrite was stopped here.
            is_recorded = again is None or final.verdict == merge_decisions(event, local, theirs, None).verdict
        is_wanted = not is_recorded and _is_worth_delivering(remote, hook, ruling, final)
        is_theirs = final.server and final.verdict != "continue"
        if not (is_wanted or is_theirs):
            return Reviewed(final)

        def on_record(record: Record) -> bool:
            record.offline = not (ruling.is_judged or remote.contact.cache.known.is_revoked)
            if is_theirs:
                record.server, record.policy_hash = final.server, None
            if is_wanted:
                # A laptop with no network must not raise the alarm on the server's page.
                is_away = isinstance(remote.contact.problem, Unreachable)
                faults = [fault for fault in theirs.faults if not (is_away and fault.policy == HOST)]
                # What the person's own policies did besides is no more the server's business than it is online.
                told = msgspec.structs.replace(record, faults=faults, audit=theirs.audit, tasks=[])
                told.release = remote.contact.profile.release if remote.contact.profile else None
                remote.contact.undelivered.add(told)
            return True

        return Reviewed(final, on_record)

    async def _check(self, event: Event, decision: Decision) -> Reviewed:
        for remote in dict.fromkeys(self.remotes.values()):
            decision = (await self._merged(remote, TOOL_PERMISSION, event, decision)).decision
            await remote.contact.poll(0 if remote.contact.is_hung else 1)
            decision.messages.append(Message(HOST, "notify", "info", status_of(remote.contact, remote.agents).summary))
        if decision.server and decision.verdict in STOPS:
            whose = f"This stop is that of the server {decision.server}, so `sandhost allow` cannot lift it."
            decision.messages.insert(0, Message(HOST, "notify", "info", whose))
        return Reviewed(decision)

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
        remotes, self.remotes = set(self.remotes.values()), {}
        await asyncio.gather(*(remote.close() for remote in remotes))
        await asyncio.gather(*self._tasks, return_exceptions=True)


def _refuse(problem: str, event: Event, local: Decision, done: OnReviewed) -> None:
    hook = find_hook(event.hook)
    done(Reviewed(local if hook.update else merge_decisions(event, local, unjudged(hook, event, problem), None)))


async def _after(earlier: asyncio.Task[Any] | None, work: Callable[[], _Work]) -> Reviewed:
    """The pieces of an answer must reach the server's policies in order."""
    if earlier:
        await asyncio.wait([earlier])
    return await work()


def _is_worth_delivering(remote: Remote, hook: Hook, ruling: Ruling, final: Decision) -> bool:
    """As the server would have logged it. What is refused for a revoked token is nobody's to deliver."""
    if remote.contact.cache.known.is_revoked:
        return False
    if hook is TOOL_PERMISSION or final.verdict != "continue" or ruling.decision.audit:
        return True
    return bool(not hook.update and remote.contact.profile and remote.policies[hook.name].all.policies)
