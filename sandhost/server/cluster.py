"""What makes several processes one replica. Each function that starts with `_` runs in the process that is asked."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator

from sandhost.server.accounts import Account
from sandhost.server.metrics import Snapshot
from sandhost.server.peers import FIRST, PeerLost
from sandhost.server.replica import Replica
from sandhost.server.tenant import Tenant

# The streams that this process counts, by the process that serves each and its number there.
_streams: dict[tuple[int, int], contextlib.ExitStack] = {}
_stream_numbers = itertools.count()
_scraping = asyncio.Lock()


async def catch_up(replica: Replica, tenant: Tenant) -> None:
    """Returns once every process runs the tenant's policies as they are stored."""
    await replica.peers.ask_all(_catch_up, tenant.account.id)


async def _catch_up(replica: Replica, tenant_id: str) -> None:
    await replica.sync()
    if tenant := replica.tenants.get(tenant_id):
        await tenant.catch_up()


async def flush_log(replica: Replica) -> None:
    await replica.peers.ask_all(_flush_log)


async def _flush_log(replica: Replica) -> None:
    await replica.shared.backend.log.flush()


def abort_elsewhere(replica: Replica, tenant: Tenant, agent: str, session: str) -> None:
    """Aborts the hooks of a closing session that wait in other processes."""
    replica.peers.tell_others(_abort, tenant.account.id, agent, session)


def _abort(replica: Replica, tenant_id: str, agent: str, session: str) -> None:
    if tenant := replica.tenants.get(tenant_id):
        tenant.abort(agent, session)


async def metrics(replica: Replica) -> bytes:
    return await replica.peers.ask(FIRST, _sum_metrics)


async def _sum_metrics(replica: Replica) -> bytes:
    async with _scraping:
        return replica.shared.metrics.text(await replica.peers.ask_all(_snapshot))


async def _snapshot(replica: Replica) -> Snapshot:
    return replica.shared.metrics.snapshot(replica.tenants)


@contextlib.asynccontextmanager
async def counted_stream(replica: Replica, tenant: Tenant) -> AsyncIterator[None]:
    """Raises `OverQuota`. The tenant's owner counts the streams of all processes."""
    peers = replica.peers
    owner, key = peers.owner(tenant.account.id), (peers.number, next(_stream_numbers))
    await peers.ask(owner, _open_stream, tenant.account, key)
    try:
        yield
    finally:
        with contextlib.suppress(PeerLost):
            await peers.ask(owner, _close_stream, key)


async def _open_stream(replica: Replica, account: Account, key: tuple[int, int]) -> None:
    tenant, counted = await replica.tenant_of(account), contextlib.ExitStack()
    counted.enter_context(tenant.admission.stream())
    _streams[key] = counted


async def _close_stream(replica: Replica, key: tuple[int, int]) -> None:
    if counted := _streams.pop(key, None):
        counted.close()


def forget_streams(process: int) -> None:
    """Of a process that has ended."""
    for key in [key for key in _streams if key[0] == process]:
        _streams.pop(key).close()


async def leave(replica: Replica) -> None:
    """For a process that has drained. Returns once the others can do without it."""
    await replica.peers.ask_all(_let_go, replica.peers.number)


async def _let_go(replica: Replica, process: int) -> None:
    if replica.draining.is_set():
        # After this it needs no other process. `release` could wait for ever, for the answer to its own `leave`.
        await replica.drained.wait()
    else:
        await replica.peers.release(process)
