"""One tenant in one replica: a host of its own, over state that all replicas share."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from sandhost import jsonio
from sandhost.adapters.agents.adapter import HookAdapter
from sandhost.catalogue import find_hook
from sandhost.config.entry import Entry, Roster
from sandhost.config.schema import KIB, MIB, Config, Quotas
from sandhost.decisions import HOST, Decision
from sandhost.engine.host import Host, Lent, Review
from sandhost.engine.inspect import try_out
from sandhost.engine.merge import unjudged
from sandhost.engine.sessions import Session
from sandhost.errors import BadInput, OverQuota, SandhostError, StoreError
from sandhost.events import Event
from sandhost.jail.share import Share
from sandhost.jail.supervisor import Supervisor
from sandhost.logs import log
from sandhost.server.accounts import Account, Accounts, Library
from sandhost.server.admission import Admission
from sandhost.server.database import Connection, Database
from sandhost.server.ledger import Ledger
from sandhost.server.metrics import Metrics
from sandhost.server.rules import OPERATOR, Rules
from sandhost.server.storage import Storage
from sandhost.views.history import ToolHistory

NO_DATABASE = "the server cannot reach its database"

_MOST_HISTORY_BYTES = MIB
# Of a session's state, between its events.
_MOST_KEPT_BYTES = 2 * KIB
_MOST_ADMIN_REQUESTS = 16
_RETRY_SECONDS = 5


class DoesNotLoad(SandhostError):
    pass


class Commons(NamedTuple):
    """What the tenants of a replica have in common. No worker or data is among it."""

    database: Database
    accounts: Accounts
    ledger: Ledger
    supervisor: Supervisor
    metrics: Metrics


class _Roster(Roster):
    def __init__(self) -> None:
        self.entries: list[Entry] = []

    def active(self, config: Config) -> list[Entry]:
        return self.entries


class Tenant(Host):
    def __init__(self, account: Account, rules: Rules, commons: Commons) -> None:
        self.account = account
        self.rules = rules
        self.library = Library()
        self.storage = Storage(account.id, commons.database, commons.ledger)
        self.last_used = time.monotonic()
        # Whether `account` was read within the last second.
        self.is_current = True
        self._commons = commons
        self._share = Share()
        self.admission = Admission(self._share, rules.quotas(account.name))
        # Apart, so that its agents cannot lock the admin out.
        self.admin_admission = Admission(self._share, Quotas(queue=_MOST_ADMIN_REQUESTS))
        self._chosen = _Roster()
        lent = Lent(self.storage, self.storage, commons.supervisor, self._share)
        super().__init__(self._chosen, lent=lent, on_disk=False)
        self.hooks = HookAdapter(self)
        self._tally = commons.metrics.tallies[account.name]
        self._loaded_revision: int | None = None
        self._loaded_rules: Rules | None = None
        self._retry_at = 0.0
        self._catching_up = asyncio.Lock()
        self._changing = asyncio.Lock()
        self.reading = asyncio.Lock()

    def _is_caught_up(self) -> bool:
        is_loaded = self._loaded_revision == self.account.revision and self._loaded_rules is self.rules
        return is_loaded and not (self._loaded.worth_retrying and time.monotonic() > self._retry_at)

    async def catch_up(self) -> None:
        """Loads what has changed. Callers pass in the order they came."""
        async with self._catching_up:
            if self._is_caught_up():
                return
            revision, rules = self.account.revision, self.rules
            _, self.library = await self._commons.accounts.library(self.account.id)
            own = [entry for entry in rules.entries(self.account.name, self.library) if entry.enabled]
            # Last, so that even those that rewrite see the tenant's result.
            self._chosen.entries = own + rules.policies
            self._share.workers = max(1, len(self._chosen.entries))
            await (self._load(again=False) if self._open else self.__aenter__())
            self._loaded_revision, self._loaded_rules = revision, rules
            self._retry_at = time.monotonic() + _RETRY_SECONDS

    async def decide(self, event: Event, review: Review | None = None) -> Decision:
        """Raises `OverQuota` or `BadInput`."""
        started, hook = time.perf_counter(), find_hook(event.hook)
        _check_lengths(event)
        if self.storage.state_bytes > self.admission.quotas.stored_mib * MIB:
            raise OverQuota("stored_mib", 60)
        try:
            is_shared = self._commons.database.is_shared
            decision = await self.admission.in_turn(event, self._decide_locked if is_shared else self._decide_stored)
        except StoreError as error:
            log.debug("%s", error)
            decision = unjudged(hook, event, NO_DATABASE)
            if decision.verdict == "block":
                self.log_refusal(event, NO_DATABASE)
        self._tally.add(hook.name, decision, time.perf_counter() - started)
        return decision

    async def _prepare(self) -> None:
        if not self.is_current:
            raise StoreError("this tenant's policies and tokens may be out of date")
        await self.catch_up()

    async def _decide_locked(self, event: Event) -> Decision:
        await self._prepare()
        async with self._commons.database.locked(self.storage.lock_key(event)) as connection:
            return await self._decide_stored(event, connection)

    async def _decide_stored(self, event: Event, locked: Connection | None = None) -> Decision:
        """Reads the session's state, and commits what changed. It stays in memory if no other replica can change it."""
        if not locked and not (self.is_current and self._is_caught_up()):
            await self._prepare()
        storage, connection = self.storage, locked or self._commons.database
        session, may_stay = self._enter(event), False
        try:
            if not (rows := storage.held(event)):
                self._forget_state(session)
                rows = await storage.read(event, connection)
            if calls := rows.saved.get(HOST):
                session.history = ToolHistory(jsonio.decode(calls.encode()))
            review = _keep_the_operator_strict if self.rules.policies else None
            decision = await self._decide_in(session, find_hook(event.hook), event, review)
            if calls or session.history.announced:
                announced = jsonio.encode(session.history.announced)
                rows.changed[HOST] = announced.decode() if len(announced) <= _MOST_HISTORY_BYTES else "{}"
            if rows.changed:
                await storage.commit(rows, connection)
            if decision.verdict != "continue":
                await self._commons.ledger.flush()
            may_stay = not locked and rows.size <= _MOST_KEPT_BYTES
            return decision
        finally:
            session.history = ToolHistory()
            if not may_stay:
                self._forget_state(session)
            self._sessions.exit(session)

    def _forget_state(self, session: Session) -> None:
        self.storage.forget(session.agent, session.id)
        for lane in session.lanes.values():
            lane.reread()

    def _forget(self, session: Session) -> None:
        super()._forget(session)
        self._forget_state(session)

    async def change(self, edit: Callable[[Library], Library], may_grow: bool = True) -> None:
        """Stores the edited library if all that it touches loads. Raises `DoesNotLoad` or `OverQuota`."""
        accounts, name = self._commons.accounts, self.account.name
        async with self._changing:
            while True:
                revision, before = await accounts.library(self.account.id)
                after = edit(before)
                if may_grow:
                    self.rules.check_quotas(name, after)
                old = {entry.name: entry for entry in self.rules.entries(name, before)}
                for entry in self.rules.entries(name, after):
                    was = old.get(entry.name)
                    is_touched = was != entry and (entry.enabled or not was or was.source != entry.source)
                    if is_touched and (problem := (await try_out(entry, self._services, entry.enabled)).problem):
                        raise DoesNotLoad(problem)
                if await accounts.replace_library(self.account.id, revision, after):
                    return


def _check_lengths(event: Event) -> None:
    if len(event.session) > 256:
        raise BadInput("`session` is longer than 256 characters")
    if len(event.agent) > 64:
        raise BadInput("`agent` is longer than 64 characters")
    if len(event.cwd or "") > 4096 or len(event.home or "") > 4096:
        raise BadInput("`cwd` or `home` is longer than 4096 characters")
    if len(event.project or event.started_in or "") > 4096 or len(event.branch or "") > 4096:
        raise BadInput("`project` is longer than 4096 characters")


async def _keep_the_operator_strict(event: Event, decision: Decision) -> Decision:
    """A tenant could otherwise turn a block into a question, by making the operator's policy fail."""
    if decision.verdict == "ask" and any(fault.policy.endswith(OPERATOR) for fault in decision.faults):
        decision.verdict = "block"
    return decision
