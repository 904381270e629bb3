"""One tenant in one process: an evaluator over its own policies and its part of the shared database."""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

from sandhost.adapters.agents.adapter import HookAdapter
from sandhost.config.entry import Entry, ListedFinder
from sandhost.config.schema import Quotas
from sandhost.engine.callbacks import OnDecision, Review
from sandhost.engine.evaluator import Evaluator
from sandhost.engine.sessions import Session
from sandhost.errors import BadInput, SandhostError, StoreError
from sandhost.jail.cpu_usage import CpuUsage
from sandhost.jail.supervisor import Supervisor
from sandhost.model.catalogue import find_hook
from sandhost.model.decisions import Decision, Message
from sandhost.model.events import Event
from sandhost.policies.inspection import try_out
from sandhost.policies.policy import LoadedPolicy, Policy, Services
from sandhost.policies.policy_set import PolicySet
from sandhost.policies.running import Retirement, RunningPolicies, only_loaded
from sandhost.server.accounts import Account, Accounts
from sandhost.server.admission import Admission
from sandhost.server.metrics import Metrics
from sandhost.server.releases import Library, Releases
from sandhost.server.rules import Rules
from sandhost.server.tokens import Role, Tokens
from sandhost.server.usage import StorageUsage
from sandhost.storage.storage import Backend, Storage
from sandhost.storage.tables import TenantTables
from sandhost.storage.versions import LastGood
from sandhost.util.logs import labelled

_MOST_READER_REQUESTS, _MOST_ADMIN_REQUESTS = 32, 16
_RETRY_SECONDS = 5
_CLOSING_SECONDS = 10


class SharedServices(NamedTuple):
    """What the tenants of a process have in common. No worker or data is among it."""

    backend: Backend
    accounts: Accounts
    tokens: Tokens
    supervisor: Supervisor
    metrics: Metrics


class Tenant:
    """It is its evaluator's `PolicyProvider`."""

    def __init__(self, account: Account, rules: Rules, shared: SharedServices) -> None:
        self.account = account
        self.rules = rules
        self.releases = Releases(shared.backend.database, account.id)
        # The release that runs.
        self.release, self.library = 0, Library()
        self.last_used = time.monotonic()
        # Whether `account` was read within the last second.
        self.is_current = True
        self.storage = Storage(shared.backend, TenantTables(account.id))
        self.usage = StorageUsage(self.storage)
        self._cpu_usage = CpuUsage()
        self.admission = Admission(self._cpu_usage, rules.quotas(account.name))
        # Apart, so that neither agents nor slow searches can keep an admin from a rollback or a revocation.
        self.reader_admission = Admission(self._cpu_usage, Quotas(queue=_MOST_READER_REQUESTS))
        self.admin_admission = Admission(self._cpu_usage, Quotas(queue=_MOST_ADMIN_REQUESTS))
        log = labelled(account.name)
        self._services = Services(shared.supervisor, cpu_usage=self._cpu_usage, log=log)
        self._retirement = Retirement()
        # What does not load is never stored, so there is no last good version to keep.
        self._running = RunningPolicies(LastGood(), self._services, self._retirement)
        self._policies = PolicySet([])
        # The same, while nothing about them is in doubt.
        self._ready: PolicySet | None = None
        observe = shared.metrics.tallies[account.name].add
        self._evaluator = Evaluator(
            self, self.storage, self.admission.order_rules, on_disk=False, shares_history=True, observe=observe, log=log
        )
        self.abort = self._evaluator.abort
        self.hooks = HookAdapter(self)
        self._loaded_revision: int | None = None
        self._loaded_rules: Rules | None = None
        self._retry_at: float | None = None
        self._catching_up = asyncio.Lock()
        self.changing = asyncio.Lock()
        self.reading = asyncio.Lock()

    def submit(self, event: Event, answer: OnDecision, review: Review | None = None) -> None:
        """Calls `answer` once, perhaps before it returns."""
        try:
            self._admit(event)
        except SandhostError as error:
            answer(error)
        else:
            self._evaluator.submit(event, answer, review)

    async def decide(self, event: Event, review: Review | None = None) -> Decision:
        """Raises `OverQuota` or `BadInput`."""
        self._admit(event)
        return await self._evaluator.decide(event, review)

    def _admit(self, event: Event) -> None:
        if len(event.session) > 256:
            raise BadInput("`session` is longer than 256 characters")
        if len(event.agent) > 64:
            raise BadInput("`agent` is longer than 64 characters")
        for text in filter(None, (event.cwd, event.home, event.project, event.started_in, event.branch)):
            if len(text) > 4096:
                raise BadInput("`cwd`, `home` or `project` is longer than 4096 characters")
        self.admission.admit(event, self.storage.tables.state_bytes)

    async def log_refusal(self, event: Event, reason: str) -> None:
        await self._evaluator.log_refusal(find_hook(event.hook), event, reason)

    @property
    def policies(self) -> list[Policy]:
        return self._running.loaded.policies

    @property
    def message_bytes(self) -> int:
        return self.rules.body_bytes

    def ready(self, session: Session, event: Event) -> PolicySet | None:
        return self._ready

    async def load(self, session: Session, event: Event) -> PolicySet:
        if not self.is_current:
            raise StoreError("this tenant's policies and tokens may be out of date")
        await self.catch_up()
        return self._policies

    def loaded(self) -> list[LoadedPolicy]:
        return only_loaded(self.policies)

    def notices(self, policies: PolicySet, session: Session, event: Event) -> Sequence[Message]:
        return session.notices(policies.notices) if policies.notices else ()

    def update(self, account: Account, rules: Rules, is_current: bool) -> None:
        self.account, self.rules, self.is_current = account, rules, is_current
        self._note_readiness()

    def _note_readiness(self) -> None:
        is_ready = self.is_current and self._retry_at is None and self._is_caught_up()
        self._ready = self._policies if is_ready else None

    def _is_caught_up(self) -> bool:
        is_loaded = self._loaded_revision == self.account.revision and self._loaded_rules is self.rules
        return is_loaded and (self._retry_at is None or time.monotonic() < self._retry_at)

    async def catch_up(self) -> None:
        """Loads what has changed. Callers pass in the order they came."""
        async with self._catching_up:
            if self._is_caught_up():
                return
            revision, rules = self.account.revision, self.rules
            number, library = await self.releases.live()
            own = [entry for entry in rules.entries(self.account.name, library) if entry.enabled]
            # The operator's come last, so that even those that rewrite see the tenant's result.
            entries = own + rules.policies
            self._cpu_usage.workers = max(1, len(entries))
            await self._running.load(ListedFinder(entries))
            if self._running.loaded.notices:
                # A policy fell back on its old version, and a mix of two releases may pass what each of them stops.
                await self._running.load(ListedFinder(entries), afresh=True)
            loaded, self.release, self.library = self._running.loaded, number, library
            stores_root = any(policy.uses_project for policy in loaded.policies)
            self._policies = PolicySet(loaded.policies, loaded.notices, stores_root, number or None)
            self._loaded_revision, self._loaded_rules = revision, rules
            self._retry_at = time.monotonic() + _RETRY_SECONDS if loaded.worth_retrying else None
            self._note_readiness()

    async def problem_of(self, entry: Entry) -> str | None:
        """Why it does not load, tried under this tenant's quotas."""
        return (await try_out(entry, self._services, entry.enabled)).problem

    async def close(self) -> None:
        self._evaluator.abort_all()
        self._running.retire()
        await self._retirement.finish(_CLOSING_SECONDS)
        await self._evaluator.close()


class Caller(NamedTuple):
    tenant: Tenant
    # The token's name.
    user: str
    role: Role
