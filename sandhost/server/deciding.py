"""The routes that an agent's token opens."""

import asyncio
import codecs
import contextlib

import msgspec
from aiohttp import web

from sandhost import jsonio
from sandhost.adapters.agents.adapter import HookCall
from sandhost.adapters.agents.dialect import refusal
from sandhost.adapters.agents.dialects import DIALECTS, identify
from sandhost.adapters.lines import read_event, write_decision
from sandhost.adapters.servers import UNEXPLAINED
from sandhost.errors import BadInput, SandhostError
from sandhost.server.exchange import REPLICA, Refused, describe, read_body, reply
from sandhost.server.tenant import Tenant
from sandhost.text import unknown

_HEAD_BYTES = 1 << 16


async def event(request: web.Request, tenant: Tenant) -> web.Response:
    with tenant.admission.request() as take:
        body = await read_body(request, tenant.rules.body_bytes, take)
        asked, event_id = read_event(body.removeprefix(codecs.BOM_UTF8), len(body), None)
        decision = await tenant.decide(asked)
    response = reply(msgspec.Raw(write_decision(decision, event_id)))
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
