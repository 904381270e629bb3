"""One server process: it knows the tenants by their tokens, and keeps up with the database and the operator."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec

from sandhost.config.finders import InstalledFinder
from sandhost.config.schema import Quotas
from sandhost.errors import NO_DATABASE, BadInput, SandhostError, StoreError
from sandhost.home import Home
from sandhost.jail.supervisor import Supervisor
from sandhost.policies.changes import snapshot
from sandhost.policies.policy import Services
from sandhost.server.accounts import Account, Accounts
from sandhost.server.metrics import Metrics
from sandhost.server.peers import FIRST, Peers
from sandhost.server.rules import Rules
from sandhost.server.tenant import Caller, SharedServices, Tenant
from sandhost.server.tokens import Holder, Tokens, hashed
from sandhost.storage.database import Database
from sandhost.storage.storage import EXPIRY_SECONDS, Backend
from sandhost.util.logs import log

_Found = Callable[[Tenant | SandhostError], None]
_Chore = Callable[[], Awaitable[None]]

_POLL_SECONDS = 0.25
# No request is served from older knowledge of the tenants than this.
STALE_SECONDS = 0.75
# An unknown token may be a new one, but must not let strangers keep the database busy.
_NEW_TOKEN_SECONDS = 0.02
_IDLE_SECONDS = 900
_RETRY_SECONDS = 10
# Of an `Authorization` header that is remembered. One token can be spelt in many ways.
_LONGEST_HEADER = 128
_MOST_HEADERS = 50_000
_TENANTS_AT_ONCE = 500


def bearer(authorization: bytes) -> str:
    scheme, _, token = authorization.decode(errors="replace").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _is_counted_in_memory(quotas: Quotas) -> bool:
    counted = quotas.cpu_cores or quotas.memory_mib or quotas.sessions or quotas.requests_per_second
    return bool(counted) or quotas.queue < Quotas().queue


async def _repeat(chore: _Chore, seconds: float) -> None:
    """No failure ends it. One that runs seldom is tried again soon, as the log's index waits for the first expiry."""
    while True:
        pause = min(seconds, _RETRY_SECONDS)
        try:
            await chore()
            pause = seconds
        except StoreError:
            pass  # the poll tells of a database that fails
        except Exception:
            log.exception("internal error")
        await asyncio.sleep(pause)


class Replica:
    rules: Rules
    body_bytes: int

    def __init__(self, home: Home, database: Database, number: int, processes: int) -> None:
        self._home = home
        backend = Backend(database, is_required=True)
        self.shared = SharedServices(backend, Accounts(database), Tokens(database), Supervisor(), Metrics())
        self.peers = Peers(number, processes, self)
        self.peers.on_change.append(lambda _: self._tell(*self.tenants.values()))
        self.is_up = True
        self.draining, self.drained = asyncio.Event(), asyncio.Event()
        # The tenants whose events another process judges, so that their quotas are exact; and that process.
        self.forwarded: dict[Tenant, int] = {}
        self._by_hash: dict[str, Holder] = {}
        self._by_id: dict[str, Account] = {}
        self._by_header: dict[bytes, Caller] = {}
        # Those that are loaded, by id.
        self.tenants: dict[str, Tenant] = {}
        self._awaited: dict[str, tuple[asyncio.Task[None], list[_Found]]] = {}
        self._stamp: object = None
        self._synced = -math.inf
        self._syncing = asyncio.Lock()
        self._chores: list[asyncio.Task[None]] = []
        self._files = snapshot(InstalledFinder(home))
        database.on_disconnect = self._doubt

    def _doubt(self) -> None:
        """An event that needs no state would not notice that the database is gone, so the next request asks it."""
        self._synced = -math.inf

    async def start(self) -> None:
        """Raises `BadInput` or `StoreError`. Only the first process reads the operator's files."""
        chores: dict[_Chore, float] = {self.sync: _POLL_SECONDS, self._tidy: 1}
        if self.peers.number == FIRST:
            await self.adopt(await Rules.read(self._home, Services(self.shared.supervisor)))
            await self.shared.accounts.stamp()
            self.shared.backend.database.claim()
            expire = partial(self.shared.backend.expire, has_tenants=True)
            chores |= {self._follow_files: _POLL_SECONDS, expire: EXPIRY_SECONDS}
        self._chores = [asyncio.create_task(_repeat(*each)) for each in chores.items()]

    def recognize(self, authorization: bytes) -> Caller | None:
        """The quick form of `authenticate` for an agent's token. None means only that this cannot tell."""
        caller, now = self._by_header.get(authorization), time.monotonic()
        if caller is None or (self._synced <= now - STALE_SECONDS and self.is_up):
            return None
        caller.tenant.last_used = now
        return caller

    async def authenticate(self, authorization: bytes) -> Caller | None:
        if not (token := bearer(authorization)):
            return None
        digest, asked = hashed(token), time.monotonic()
        if digest in self._by_hash:
            await self.sync(STALE_SECONDS)
        elif self.is_up:
            await asyncio.sleep(max(0, self._synced + _NEW_TOKEN_SECONDS - asked))
            await self.sync(time.monotonic() - asked)
        if (holder := self._by_hash.get(digest)) is None:
            return None
        caller = Caller(self._loaded(self._by_id[holder.tenant]), holder.user, holder.role)
        if holder.role == "agent" and len(authorization) <= _LONGEST_HEADER:
            if len(self._by_header) >= _MOST_HEADERS:
                self._by_header.clear()
            self._by_header[authorization] = caller
        return caller

    async def tenant_of(self, account: Account) -> Tenant:
        """For a request that another process has authenticated."""
        if self._by_id.get(account.id) != account and self.is_up:
            await self.sync()
        if account.id not in self._by_id:
            raise BadInput("this tenant has been removed") if self.is_up else StoreError(NO_DATABASE)
        return self._loaded(self._by_id[account.id])

    def with_tenant(self, account: Account, found: _Found) -> None:
        """`tenant_of` for events: it seldom needs a task, and one tenant's callers keep their order."""
        if account.id in self._awaited:
            self._awaited[account.id][1].append(found)
        elif self._by_id.get(account.id) == account:
            found(self._loaded(account))
        else:
            self._awaited[account.id] = (asyncio.create_task(self._find(account)), [found])

    async def _find(self, account: Account) -> None:
        try:
            tenant: Tenant | SandhostError = await self.tenant_of(account)
        except SandhostError as error:
            tenant = error
        for found in self._awaited.pop(account.id)[1]:
            found(tenant)

    def _loaded(self, account: Account) -> Tenant:
        if (tenant := self.tenants.get(account.id)) is None:
            tenant = self.tenants[account.id] = Tenant(account, self.rules, self.shared)
            self._tell(tenant)
        tenant.last_used = time.monotonic()
        return tenant

    def _tell(self, *tenants: Tenant) -> None:
        """What the replica now knows."""
        for tenant in tenants:
            tenant.update(self._by_id.get(tenant.account.id, tenant.account), self.rules, self.is_up)
            quotas, owner = self.rules.quotas(tenant.account.name), self.peers.owner(tenant.account.id)
            self.forwarded.pop(tenant, None)
            if owner != self.peers.number and _is_counted_in_memory(quotas):
                self.forwarded[tenant] = owner
                # This process still bounds what it holds, but only the owner counts the rate.
                quotas = msgspec.structs.replace(quotas, requests_per_second=None)
            tenant.admission.quotas = quotas

    async def sync(self, age: float = 0) -> None:
        """Reads the tenants again, if what is known is older than `age`."""
        oldest = time.monotonic() - age
        # While the database is down, only the poll waits for it.
        if self._synced > oldest or (age and not self.is_up):
            return
        async with self._syncing:
            if self._synced > oldest or (age and not self.is_up):
                return
            started, accounts, known = time.monotonic(), self.shared.accounts, (self._stamp, self.is_up)
            try:
                if (stamp := await accounts.stamp()) != self._stamp:
                    await self._read_tenants()
                if not self.is_up:
                    log.info("the database is back")
                self._stamp, self._synced, self.is_up = stamp, started, True
            except StoreError as error:
                if self.is_up:
                    log.error("%s; tool calls and prompts are refused until it is back", error)
                self.is_up = False
            self.shared.metrics.database_up.set(self.is_up)
            if (self._stamp, self.is_up) != known:
                self._tell(*self.tenants.values())

    async def _read_tenants(self) -> None:
        """Of the tokens, only those of tenants whose tokens have changed."""
        by_id = {each.id: each for each in await self.shared.accounts.all()}
        known = {(each.id, each.tokens_revision) for each in self._by_id.values()}
        same = {each.id for each in by_id.values() if (each.id, each.tokens_revision) in known}
        if not len(same) == len(by_id) == len(known):
            holders = {digest: holder for digest, holder in self._by_hash.items() if holder.tenant in same}
            changed = list(by_id.keys() - same)
            for start in range(0, len(changed), _TENANTS_AT_ONCE):
                holders |= await self.shared.tokens.holders(changed[start : start + _TENANTS_AT_ONCE])
            self._by_hash = holders
            self._by_header.clear()
        self._by_id = by_id

    def reload_soon(self) -> None:
        self._files = []

    async def _reload(self) -> None:
        self._files = snapshot(InstalledFinder(self._home))
        try:
            await self.peers.ask_all(Replica.adopt, await Rules.read(self._home, Services(self.shared.supervisor)))
            log.info("reloaded the operator's config and policies")
        except BadInput as error:
            log.error("the operator's last good config and policies stay in force: %s", error)

    async def adopt(self, rules: Rules) -> None:
        self.rules, self.body_bytes = rules, rules.body_bytes
        self.shared.backend.state.keep_days = rules.config.log.keep_days
        self._tell(*self.tenants.values())

    async def _follow_files(self) -> None:
        if snapshot(InstalledFinder(self._home)) != self._files:
            await self._reload()

    async def _tidy(self) -> None:
        for tenant in list(self.tenants.values()):
            is_idle = time.monotonic() - tenant.last_used > _IDLE_SECONDS
            if (is_idle or tenant.account.id not in self._by_id) and not tenant.admission.requests:
                self._by_header.clear()
                self.forwarded.pop(tenant, None)
                await self.tenants.pop(tenant.account.id).close()
            elif self.is_up:
                with contextlib.suppress(StoreError):
                    await tenant.usage.tidy(tenant.admission.quotas)

    async def close(self) -> None:
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        await asyncio.gather(*(tenant.close() for tenant in self.tenants.values()))
        self.shared.supervisor.close()
        await self.shared.backend.close()
