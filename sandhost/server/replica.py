"""One server process: it knows the tenants by their tokens, and keeps up with the database and the operator."""

import asyncio
import contextlib
import contextvars
import logging
import math
import time
from typing import Literal

from sandhost.config.roster import Installed
from sandhost.engine.changes import snapshot
from sandhost.engine.policy import Services
from sandhost.errors import BadInput, StoreError
from sandhost.home import Home
from sandhost.jail.supervisor import Supervisor
from sandhost.logs import log
from sandhost.server.accounts import Account, Accounts
from sandhost.server.database import Database
from sandhost.server.ledger import Ledger, delete_decisions
from sandhost.server.metrics import Metrics
from sandhost.server.rules import Rules
from sandhost.server.tenant import Commons, Tenant

Role = Literal["token", "admin_token"]
# A role, and the hash of a token.
Key = tuple[Role, str]

_POLL_SECONDS = 0.25
# No request is served from older knowledge of the tenants than this.
_STALE_SECONDS = 0.75
# An unknown token may be a new one, but must not let strangers keep the database busy.
_NEW_TOKEN_SECONDS = 0.02
_IDLE_SECONDS = 900

_serving: contextvars.ContextVar[str] = contextvars.ContextVar("tenant", default="")


def _label(record: logging.LogRecord) -> bool:
    if tenant := _serving.get():
        record.msg = f"[{tenant}] {record.msg}"
    return True


class Replica:
    rules: Rules

    def __init__(self, home: Home, database: Database) -> None:
        self._home = home
        self.commons = Commons(database, Accounts(database), Ledger(database), Supervisor(), Metrics())
        self.is_up = True
        self.draining = asyncio.Event()
        self._by_token: dict[Key, Account] = {}
        self._by_id: dict[str, Account] = {}
        self._tenants: dict[str, Tenant] = {}
        self._stamp: object = None
        self._synced = -math.inf
        self._syncing = asyncio.Lock()
        self._chores: list[asyncio.Task[None]] = []
        self._files = snapshot(Installed(home))

    async def start(self) -> None:
        """Raises `BadInput` or `StoreError`."""
        log.addFilter(_label)
        self.rules = await Rules.read(self._home, Services(self.commons.supervisor))
        await self.commons.accounts.stamp()
        self.commons.database.claim()
        self._chores = [asyncio.create_task(chore()) for chore in (self._keep_up, self._keep_tidy, self._expire)]

    async def tenant(self, key: Key) -> Tenant | None:
        age = _STALE_SECONDS if key in self._by_token else _NEW_TOKEN_SECONDS
        if self._synced <= (now := time.monotonic()) - age:
            await self.sync(age)
        if (account := self._by_token.get(key)) is None:
            return None
        if (tenant := self._tenants.get(account.id)) is None:
            tenant = self._tenants[account.id] = Tenant(account, self.rules, self.commons)
            self._tell(tenant)
        tenant.last_used = now
        if _serving.get() != account.name:
            _serving.set(account.name)
        return tenant

    def _tell(self, *tenants: Tenant) -> None:
        """What the replica now knows."""
        for tenant in tenants:
            tenant.account = self._by_id.get(tenant.account.id, tenant.account)
            tenant.rules, tenant.is_current = self.rules, self.is_up
            tenant.admission.quotas = self.rules.quotas(tenant.account.name)

    async def sync(self, age: float = 0) -> None:
        """Reads the tenants again, if what is known is older than `age`."""
        oldest = time.monotonic() - age
        # While the database is down, only the poll waits for it.
        if self._synced > oldest or (age and not self.is_up):
            return
        async with self._syncing:
            if self._synced > oldest or (age and not self.is_up):
                return
            started, accounts, known = time.monotonic(), self.commons.accounts, (self._stamp, self.is_up)
            try:
                if (stamp := await accounts.stamp()) != self._stamp:
                    every = await accounts.all()
                    self._by_id = {each.id: each for each in every}
                    self._by_token = {("token", each.token): each for each in every}
                    self._by_token |= {("admin_token", each.admin_token): each for each in every}
                if not self.is_up:
                    log.info("the database is back")
                self._stamp, self._synced, self.is_up = stamp, started, True
            except StoreError as error:
                if self.is_up:
                    log.error("%s; tool calls and prompts are refused until it is back", error)
                self.is_up = False
            self.commons.metrics.database_up.set(self.is_up)
            if (self._stamp, self.is_up) != known:
                self._tell(*self._tenants.values())

    def reload_soon(self) -> None:
        self._files = []

    async def _reload(self) -> None:
        self._files = snapshot(Installed(self._home))
        try:
            self.rules = await Rules.read(self._home, Services(self.commons.supervisor))
            self._tell(*self._tenants.values())
            log.info("reloaded the operator's config and policies")
        except BadInput as error:
            log.error("the operator's last good config and policies stay in force: %s", error)

    async def _keep_up(self) -> None:
        while True:
            await self.sync()
            if snapshot(Installed(self._home)) != self._files:
                await self._reload()
            await asyncio.sleep(_POLL_SECONDS)

    async def _keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(1)
            for tenant in list(self._tenants.values()):
                is_idle = time.monotonic() - tenant.last_used > _IDLE_SECONDS
                if (is_idle or tenant.account.id not in self._by_id) and not tenant.admission.requests:
                    await self._tenants.pop(tenant.account.id).close()
                elif self.is_up:
                    with contextlib.suppress(StoreError):
                        await tenant.storage.tidy(tenant.admission.quotas)
            self.commons.metrics.tenants.set(len(self._tenants))

    async def _expire(self) -> None:
        database = self.commons.database
        while True:
            oldest = time.time() - self.rules.config.log.keep_days * 86400
            with contextlib.suppress(StoreError):
                await database.run_slow("DELETE FROM state WHERE updated < $1", oldest)
                for tenant in self._tenants.values():
                    tenant.storage.note_deletion()
                await delete_decisions(database, "time < $1", oldest)
            await asyncio.sleep(3600)

    async def close(self) -> None:
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        await asyncio.gather(*(tenant.close() for tenant in self._tenants.values()))
        self.commons.supervisor.close()
        await self.commons.ledger.close()
        await self.commons.database.close()
