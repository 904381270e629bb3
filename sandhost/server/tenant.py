"""One tenant in one replica: a host of its own, over state that all replicas share."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from sandhost import jsonio
from sandhost.adapters.agents.adapter import HookAdapter
from sandhost.catalogue import find_hook
from sandhost.config.entry import Entry
from sandhost.config.schema import MIB, Config, Quotas
from sandhost.decisions import HOST, Decision
from sandhost.engine.host import Host, Lent, Review
from sandhost.engine.inspect import try_out
from sandhost.engine.merge import unjudged
from sandhost.errors import BadInput, OverQuota, SandhostError, StoreError
from sandhost.events import Event
from sandhost.jail.share import Share
from sandhost.jail.supervisor import Supervisor
from sandhost.logs import log
from sandhost.server.accounts import Account, Accounts, Library
from sandhost.server.admission import Admission
from sandhost.server.database import Database
from sandhost.server.ledger import Ledger
from sandhost.server.metrics import Metrics
from sandhost.server.rules import OPERATOR, Rules
from sandhost.server.storage import Storage
from sandhost.views.history import ToolHistory

NO_DATABASE = "the server cannot reach its database"

_LONGEST = {"session": 256, "agent": 64, "cwd": 4096, "home": 4096}
_MOST_HISTORY_BYTES = MIB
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


class _Roster:
    config_file: Path | None = None

    def __init__(self) -> None:
        self.entries: list[Entry] = []

    def active(self, config: Config) -> list[Entry]:
        return self.entries

    def files(self) -> list[Path]:
        return []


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
        super().__init__(self._chosen, lent=Lent(self.storage, self.storage, commons.supervisor, self._share))
        self.hooks = HookAdapter(self)
        self._loaded_for: tuple[int, Rules] | None = None
        self._retry_at = 0.0
        self._catching_up = asyncio.Lock()
        self._changing = asyncio.Lock()
        self.reading = asyncio.Lock()

    async def catch_up(self) -> None:
        """Loads what has changed. Callers pass in the order they came."""
        async with self._catching_up:
            revision, rules = self.account.revision, self.rules
            is_loaded = self._loaded_for and self._loaded_for[0] == revision and self._loaded_for[1] is rules
            if is_loaded and not (self._loaded.worth_retrying and time.monotonic() > self._retry_at):
                return
            _, self.library = await self._commons.accounts.library(self.account.id)
            own = [entry for entry in rules.entries(self.account.name, self.library) if entry.enabled]
            # Last, so that even those that rewrite see the tenant's result.
            self._chosen.entries = own + rules.policies
            self._share.workers = max(1, len(self._chosen.entries))
            await (self._load(again=False) if self._open else self.__aenter__())
            self._loaded_for, self._retry_at = (revision, rules), time.monotonic() + _RETRY_SECONDS

    async def decide(self, event: Event, review: Review | None = None) -> Decision:
        """Raises `OverQuota` or `BadInput`."""
        started, hook = time.perf_counter(), find_hook(event.hook)
        for field, longest in _LONGEST.items():
            if len(getattr(event, field) or "") > longest:
                raise BadInput(f"`{field}` is longer than {longest} characters")
        if self.storage.state_bytes > self.admission.quotas.stored_mib * MIB:
            raise OverQuota("stored_mib", 60)
        async with self.admission.turn(event):
            try:
                if not self.is_current:
                    raise StoreError("this tenant's policies and tokens may be out of date")
                await self.catch_up()
                async with self.storage.holding(event.agent, event.session) as state:
                    decision = await self._decide_with(state, event)
                if decision.verdict != "continue":
                    await self._commons.ledger.flush()
            except StoreError as error:
                log.debug("%s", error)
                decision = unjudged(hook, event, NO_DATABASE)
                if decision.verdict == "block":
                    self.log_refusal(event, NO_DATABASE)
        self._commons.metrics.decided(self.account.name, hook.name, decision, time.perf_counter() - started)
        return decision

    async def _decide_with(self, state: dict[str, str], event: Event) -> Decision:
        """Nothing of a session stays in this process, as its next event may go to another replica."""
        session = self._enter(event)
        try:
            session.history = ToolHistory(jsonio.decode(state.get(HOST, "{}").encode()))
            decision = await super().decide(event, _keep_the_operator_strict)
            if session.history.announced or HOST in state:
                calls = jsonio.encode(session.history.announced)
                state[HOST] = calls.decode() if len(calls) <= _MOST_HISTORY_BYTES else "{}"
            return decision
        finally:
            session.history = ToolHistory()
            for lane in session.lanes.values():
                lane.reread()
            self._sessions.exit(session)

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


async def _keep_the_operator_strict(event: Event, decision: Decision) -> Decision:
    """A tenant could otherwise turn a block into a question, by making the operator's policy fail."""
    if decision.verdict == "ask" and any(fault.policy.endswith(OPERATOR) for fault in decision.faults):
        decision.verdict = "block"
    return decision
