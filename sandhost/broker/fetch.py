"""`ctx.fetch` for one policy: the grant check, and the queue of requests that nobody waits for."""

import asyncio
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from sandhost.broker.addresses import Resolve, resolve_by_dns
from sandhost.broker.daemon import Daemon
from sandhost.broker.request import Request
from sandhost.config.schema import KIB, MIB, Limits
from sandhost.errors import PolicyFault
from sandhost.jsonio import Json
from sandhost.logs import log
from sandhost.permissions import Permissions

if TYPE_CHECKING:
    from sandhost.broker.http import HttpClient

_QUEUE_LENGTH = 256
_QUEUE_BYTES = 32 * MIB
_SENT_AT_ONCE = 4


class Network(NamedTuple):
    """What lies outside the host. Tests replace parts of it."""

    daemon: Daemon | None = None
    resolve: Resolve = resolve_by_dns
    # Answers requests that are within the grant, in place of the HTTP client.
    mock: Callable[[Request], Json] | None = None


class Fetcher:
    def __init__(self, policy: str, permissions: Permissions, limits: Limits, network: Network) -> None:
        self._policy = policy
        self._permissions = permissions
        self._limits = limits
        self._network = network
        self._client: HttpClient | None = None
        # By task: the size of its body.
        self._queued: dict[asyncio.Task[None], int] = {}
        self._slots = asyncio.Semaphore(_SENT_AT_ONCE)

    async def fetch(self, request: Request, session: str | None) -> Json:
        request = request._replace(address=request.address.bound_to(session))
        if not self._permissions.may_fetch(request.address, session):
            raise PolicyFault("permission", self._permissions.fetch_refusal(request.address, session))
        if self._network.mock:
            return self._network.mock(request)
        if request.wait:
            return await self._send(request, session)
        size = len(request.body or b"")
        if len(self._queued) >= _QUEUE_LENGTH or sum(self._queued.values()) + size > _QUEUE_BYTES:
            log.warning("[%s] a request was dropped: the queue is full", self._policy)
            return {"ok": False, "error": "the queue of background requests is full"}
        task = asyncio.create_task(self._send_later(request, session))
        self._queued[task] = size
        task.add_done_callback(self._queued.pop)
        return {"ok": True, "queued": True}

    async def _send(self, request: Request, session: str | None) -> Json:
        if self._client is None:
            http = await asyncio.to_thread(import_module, "sandhost.broker.http")
            body_limit = int(self._limits.fetch_body_kib * KIB)
            daemon, resolve, _ = self._network
            self._client = self._client or http.HttpClient(self._permissions, daemon, resolve, body_limit)
        return await self._client.send(request, session)

    async def _send_later(self, request: Request, session: str | None) -> None:
        try:
            async with self._slots, asyncio.timeout(self._limits.wall_ms / 1000):
                reply = await self._send(request, session)
        except (PolicyFault, TimeoutError) as error:
            reply = {"ok": False, "error": str(error) or "it timed out"}
        if not reply["ok"]:
            problem = reply.get("error") or f"status {reply['status']}"
            log.warning("[%s %s] a background request failed: %s", self._policy, session or "setup", problem)

    async def close(self) -> None:
        """Waits for the queue to empty. If cancelled, drops what is left."""
        try:
            if self._queued:
                await asyncio.wait(self._queued)
        finally:
            if self._queued:
                log.warning("[%s] %d background requests were not sent", self._policy, len(self._queued))
            for task in self._queued:
                task.cancel()
            if self._client:
                await self._client.close()
