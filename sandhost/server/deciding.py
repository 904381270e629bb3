"""The routes that an agent's token opens."""

import asyncio
import codecs
import contextlib

from aiohttp import WSCloseCode, WSMsgType, web

from sandhost import jsonio
from sandhost.adapters.agents.adapter import HookCall
from sandhost.adapters.agents.dialect import refusal
from sandhost.adapters.agents.dialects import DIALECTS, identify
from sandhost.adapters.lines import read_event
from sandhost.adapters.servers import UNEXPLAINED
from sandhost.decisions import HOST
from sandhost.errors import BadInput, SandhostError
from sandhost.jsonio import as_object
from sandhost.server.exchange import REPLICA, SLOW_CLIENT_SECONDS, Refused, caller, describe, read_body, reply
from sandhost.server.tenant import Tenant
from sandhost.text import unknown

_IN_FLIGHT = 256
_HEAD_BYTES = 1 << 16


async def event(request: web.Request, tenant: Tenant) -> web.Response:
    with tenant.admission.request() as take:
        body = await read_body(request, tenant.rules.body_bytes, take)
        asked, echoed = read_event(body.removeprefix(codecs.BOM_UTF8), len(body), None)
        decision = await tenant.decide(asked)
    response = reply(decision.to_json() | echoed)
    if decision.reason and not decision.explained:
        response.headers[UNEXPLAINED] = "true"
    return response


async def hook(request: web.Request, tenant: Tenant) -> web.Response:
    """An agent lets its call through on an HTTP error, so what goes wrong here is a refusal in its dialect."""
    agent, name, body = request.match_info["agent"], request.query.get("event", ""), b""
    if agent not in DIALECTS:
        raise Refused(404, unknown("agent", agent, DIALECTS))
    try:
        with tenant.admission.request() as take:
            body = await read_body(request, tenant.rules.body_bytes, take)
            return reply(await tenant.hooks.answer(HookCall(agent, name, "server", None, None, body)))
    except SandhostError as error:
        problem = describe(error, request.app[REPLICA], tenant)
    # The payload tells who is calling, and with what event. Of one that was not read, its head will do.
    body = body or await _head(request)
    fields = None
    with contextlib.suppress(BadInput):
        fields = jsonio.decode(body)
    reason = f"sandhost's server could not judge this: {problem['error']}"
    return reply(refusal(*identify(agent, name, fields, body), reason))


async def _head(request: web.Request) -> bytes:
    try:
        return await asyncio.wait_for(request.content.readexactly(_HEAD_BYTES), 1)
    except asyncio.IncompleteReadError as short:
        return short.partial
    except (OSError, web.RequestPayloadError):
        return b""


async def stream(request: web.Request, tenant: Tenant) -> web.WebSocketResponse:
    with tenant.admission.stream():
        return await _serve_stream(request, tenant)


async def _serve_stream(request: web.Request, tenant: Tenant) -> web.WebSocketResponse:
    replica = request.app[REPLICA]
    socket = web.WebSocketResponse(max_msg_size=tenant.rules.body_bytes, compress=False, heartbeat=30)
    await socket.prepare(request)
    room = asyncio.Semaphore(_IN_FLIGHT)

    async def answer(tenant: Tenant, data: bytes) -> None:
        try:
            with tenant.admission.request() as take:
                take(len(data))
                asked, echoed = read_event(data, len(data), None)
                result = (await tenant.decide(asked)).to_json() | echoed
        except SandhostError as error:
            # A client that reads only the verdict must not take this for consent.
            problem = describe(error, replica, tenant)
            result = {"verdict": "block", "policy": HOST, "reason": problem["error"], **problem, **_id_of(data)}
        try:
            async with asyncio.timeout(SLOW_CLIENT_SECONDS):
                await socket.send_frame(jsonio.encode(result), WSMsgType.TEXT)
        except OSError:
            if request.transport:
                request.transport.abort()
        finally:
            room.release()

    async def listen() -> None:
        async for message in socket:
            if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                await room.acquire()
                data = message.data.encode() if message.type is WSMsgType.TEXT else message.data
                # The token may have been revoked since the last message.
                task = asyncio.create_task(answer(await caller(request, "token"), data))
                answering.add(task)
                task.add_done_callback(answering.discard)

    answering: set[asyncio.Task[None]] = set()
    listening, draining = asyncio.create_task(listen()), asyncio.create_task(replica.draining.wait())
    await asyncio.wait([listening, draining], return_when=asyncio.FIRST_COMPLETED)
    is_revoked = listening.done() and listening.exception()
    listening.cancel()
    draining.cancel()
    await asyncio.gather(listening, *answering, return_exceptions=True)
    await socket.close(code=WSCloseCode.POLICY_VIOLATION if is_revoked else WSCloseCode.GOING_AWAY)
    return socket


def _id_of(data: bytes) -> jsonio.Json:
    with contextlib.suppress(BadInput):
        return {key: value for key, value in as_object(jsonio.decode(data)).items() if key == "id"}
    return {}
