"""`ctx.fetch` for one policy: the grant check, and the queue of requests that nobody waits for."""

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING

from sandhost.broker.call import Broker, BrokeredCall, Resource
from sandhost.broker.request import Request, read_request
from sandhost.config.schema import KIB, MIB
from sandhost.errors import CallFailed, PolicyFault
from sandhost.util import jsonio
from sandhost.util.jsonio import Json

if TYPE_CHECKING:
    from sandhost.broker.http import HttpClient

_QUEUE_LENGTH = 256
_QUEUE_BYTES = 32 * MIB
_SENT_AT_ONCE = 4


class Fetch(BrokeredCall):
    def check(self) -> None:
        request, permissions = read_request(*self.arguments), self.broker.permissions
        self._request = request._replace(address=request.address.bound_to(self.session))
        if not permissions.may_fetch(self._request.address, self.session):
            raise PolicyFault("permission", permissions.fetch_refusal(self._request.address, self.session))

    async def perform(self) -> Json:
        sender = self.broker.resource(_Sender)
        if not self._request.wait:
            return sender.queue(self._request, self.session)
        try:
            return await self.unless_aborted(sender.send(self._request, self.session))
        except CallFailed as error:
            return {"ok": False, "error": str(error)}

    def describe(self) -> str:
        request = self._request
        return f"{request.method} {request.address} {(request.body or b'').decode(errors='replace')}"

    def mocked(self, results: Json) -> Json:
        """By the longest prefix of the URL."""
        url = str(self._request.address)
        if (prefix := max(filter(url.startswith, results), key=len, default=None)) is None:
            return {"ok": False, "error": f"no reply is mocked for {url}"}
        reply: Json = {"status": 200, "headers": {}, "body": ""} | jsonio.as_object(results[prefix])
        if "error" in reply:
            return {"ok": False, "error": reply["error"]}
        body = reply["body"] if isinstance(reply["body"], str) else jsonio.encode(reply["body"]).decode()
        return reply | {"ok": reply["status"] in range(200, 300), "body": body}


class _Sender(Resource):
    def __init__(self, broker: Broker) -> None:
        super().__init__(broker)
        self._client: HttpClient | None = None
        # By task: the size of its body.
        self._queued: dict[asyncio.Task[None], int] = {}
        self._slots = asyncio.Semaphore(_SENT_AT_ONCE)

    def queue(self, request: Request, session: str | None) -> Json:
        size = len(request.body or b"")
        if len(self._queued) >= _QUEUE_LENGTH or sum(self._queued.values()) + size > _QUEUE_BYTES:
            self.broker.log.warning("[%s] a request was dropped: the queue is full", self.broker.policy)
            return {"ok": False, "error": "the queue of background requests is full"}
        task = asyncio.create_task(self._send_later(request, session))
        self._queued[task] = size
        task.add_done_callback(self._queued.pop)
        return {"ok": True, "queued": True}

    async def send(self, request: Request, session: str | None) -> Json:
        if self._client is None:
            http = await asyncio.to_thread(import_module, "sandhost.broker.http")
            body_limit = int(self.broker.limits.fetch_body_kib * KIB)
            daemon, resolve, *_ = self.broker.network
            self._client = self._client or http.HttpClient(self.broker.permissions, daemon, resolve, body_limit)
        return await self._client.send(request, session)

    async def _send_later(self, request: Request, session: str | None) -> None:
        try:
            async with self._slots, asyncio.timeout(self.broker.limits.wall_ms / 1000):
                reply = await self.send(request, session)
        except (PolicyFault, TimeoutError) as error:
            reply = {"ok": False, "error": str(error) or "it timed out"}
        if not reply["ok"]:
            problem = reply.get("error") or f"status {reply['status']}"
            self.broker.log.warning(
                "[%s %s] a background request failed: %s", self.broker.policy, session or "setup", problem
            )

    async def close(self) -> None:
        """Waits for the queue to empty. If cancelled, drops what is left."""
        try:
            if self._queued:
                await asyncio.wait(self._queued)
        finally:
            if self._queued:
                self.broker.log.warning(
                    "[%s] %d background requests were not sent", self.broker.policy, len(self._queued)
                )
            for task in self._queued:
                task.cancel()
            if self._client:
                await self._client.close()
