"""`/v1/stream`: many events at once, over one WebSocket."""

import asyncio
import contextlib
from typing import cast

from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.http import WebSocketWriter

from sandhost import jsonio
from sandhost.adapters.lines import read_event, write_decision
from sandhost.concurrency.outbox import Outbox
from sandhost.decisions import HOST
from sandhost.errors import BadInput, SandhostError
from sandhost.jsonio import as_object
from sandhost.server.accounts import hashed
from sandhost.server.exchange import REPLICA, SLOW_CLIENT_SECONDS, bearer, describe
from sandhost.server.replica import Key
from sandhost.server.tenant import Tenant

_IN_FLIGHT = 256


async def stream(request: web.Request, tenant: Tenant) -> web.WebSocketResponse[bool]:
    with tenant.admission.stream():
        socket = web.WebSocketResponse(
            max_msg_size=tenant.rules.body_bytes, compress=False, heartbeat=30, decode_text=False
        )
        await socket.prepare(request)
        if request.transport:
            await _Stream(request, socket, Outbox(request.transport)).serve()
        return socket


class _Stream:
    def __init__(self, request: web.Request, socket: web.WebSocketResponse[bool], outbox: Outbox) -> None:
        self._request = request
        self._replica = request.app[REPLICA]
        self._socket = socket
        self._outbox = outbox
        # `_listen` waits for a slow reader, so this never has to.
        self._writer = WebSocketWriter(request.protocol, cast(asyncio.Transport, outbox), limit=1 << 62)
        self._answering: dict[int, asyncio.Task[None]] = {}

    async def serve(self) -> None:
        listening, draining = asyncio.create_task(self._listen()), asyncio.create_task(self._replica.draining.wait())
        await asyncio.wait([listening, draining], return_when=asyncio.FIRST_COMPLETED)
        is_revoked = listening.done() and not listening.result()
        listening.cancel()
        draining.cancel()
        await asyncio.gather(listening, *self._answering.values(), return_exceptions=True)
        self._outbox.flush()
        await self._wait_for_the_reader()
        await self._socket.close(code=WSCloseCode.POLICY_VIOLATION if is_revoked else WSCloseCode.GOING_AWAY)

    async def _listen(self) -> bool:
        """False if it ends because the token has been revoked."""
        loop, request, answering = asyncio.get_running_loop(), self._request, self._answering
        key: Key = ("token", hashed(bearer(request)))
        protocol, receive, number = request.protocol, self._socket.receive, 0
        while (message := await receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
            if len(answering) >= _IN_FLIGHT:
                await asyncio.wait(answering.values(), return_when=asyncio.FIRST_COMPLETED)
            if protocol.writing_paused:
                await self._wait_for_the_reader()
            if not (tenant := await self._replica.tenant(key)):
                return False
            number += 1
            answering[number] = loop.create_task(self._answer(number, tenant, message.data))
        return True

    async def _wait_for_the_reader(self) -> None:
        try:
            async with asyncio.timeout(SLOW_CLIENT_SECONDS):
                await self._request.writer.drain()
        except OSError:
            self._outbox.transport.abort()

    async def _answer(self, number: int, tenant: Tenant, data: bytes) -> None:
        try:
            with tenant.admission.request() as take:
                take(len(data))
                asked, event_id = read_event(data, len(data), None)
                answer = write_decision(await tenant.decide(asked), event_id)
        except SandhostError as error:
            # A client that reads only the verdict must not take this for consent.
            problem = describe(error, self._replica, tenant)
            refusal = {"verdict": "block", "policy": HOST, "reason": problem["error"]}
            answer = jsonio.encode(refusal | problem | _id_of(data))
        finally:
            del self._answering[number]
        if not (self._socket.closed or self._outbox.is_closing()):
            await self._writer.send_frame(answer, WSMsgType.TEXT)


def _id_of(data: bytes) -> jsonio.Json:
    with contextlib.suppress(BadInput):
        return {key: value for key, value in as_object(jsonio.decode(data)).items() if key == "id"}
    return {}
