"""The routes that an agent's token opens. An event takes only plain calls, with no task or future of its own."""

import codecs
import contextlib
from collections.abc import Callable
from functools import partial

from sandhost.adapters.agents.dialect import Moment, Template, refusal
from sandhost.adapters.agents.dialects import DIALECTS, identify
from sandhost.adapters.agents.events import HookCall
from sandhost.adapters.agents.payloads import Payload
from sandhost.adapters.lines import read_line, write_decision
from sandhost.adapters.servers.protocol import UNEXPLAINED, LaptopLine
from sandhost.errors import NO_DATABASE, BadInput, OverQuota, SandhostError, StoreError
from sandhost.model.decisions import Decision
from sandhost.server import cluster
from sandhost.server.accounts import Account
from sandhost.server.exchange import JSON, Response, Route, describe, failure, reply
from sandhost.server.laptops import LaptopCall
from sandhost.server.peers import Done
from sandhost.server.replica import Replica
from sandhost.server.request import Refused, Request
from sandhost.server.tenant import Caller, Tenant
from sandhost.util import jsonio
from sandhost.util.jsonio import Json
from sandhost.util.text import unknown

# Takes the status, the body and the headers.
Answer = Callable[[int, bytes, bytes], None]

_UNEXPLAINED_JSON = JSON + f"{UNEXPLAINED}: true\r\n".encode()
# The agents' names for the end of a session.
_ENDINGS = {name for dialect in DIALECTS.values() for name, on in dialect.events.items() if on.moment is Moment.END}


def post_event(replica: Replica, request: Request, caller: Caller) -> None:
    answer, body, tenant = partial(request.connection.respond, request), request.body, caller.tenant
    if request.is_whole and len(body) <= replica.body_bytes and type(body) is bytes:
        judge(replica, caller, body, answer, request=request)
        return
    admitted = contextlib.ExitStack()

    def arrived(outcome: bytes | SandhostError) -> None:
        if isinstance(outcome, bytes):
            judge(replica, caller, outcome, answer, admitted, request=request)
        else:
            admitted.close()
            answer(*failure(outcome, replica, tenant))

    try:
        take = admitted.enter_context(tenant.admission.request())
    except OverQuota as error:
        arrived(error)
    else:
        request.receive(replica.body_bytes, take, arrived)


async def event(replica: Replica, request: Request, caller: Caller) -> None:
    """For a token that had to be looked up, or a URL that had to be parsed."""
    post_event(replica, request, caller)


def judge(
    replica: Replica,
    caller: Caller,
    data: bytes,
    answer: Answer,
    admitted: contextlib.ExitStack | None = None,
    may_forward: bool = True,
    request: Request | None = None,
) -> None:
    """Calls `answer` once, and never raises. `admitted` holds the admission of a body that arrived in parts."""
    tenant = caller.tenant
    size, admission, event_id = len(data), tenant.admission, None
    if admitted is None:
        try:
            admission.enter(size)
        except OverQuota as error:
            answer(*failure(error, replica, tenant))
            return

    def done(
        result: Decision | Exception | tuple[int, bytes, bytes], headers: bytes = b"", has_ended: bool = True
    ) -> None:
        if has_ended:
            admission.leave(size) if admitted is None else admitted.close()
        if isinstance(result, Decision):
            try:
                body = write_decision(result, event_id)
            except RecursionError:
                result = BadInput("`id` is nested too deeply")
            else:
                answer(200, body, (_UNEXPLAINED_JSON if result.reason and not result.explained else JSON) + headers)
                return
        answer(*(failure(result, replica, tenant) if isinstance(result, Exception) else result))

    if may_forward and tenant in replica.forwarded:
        replica.peers.call(replica.forwarded[tenant], done, _judge_forwarded, tenant.account, caller.user, data)
        return
    try:
        jsonio.check_value_count(data)
        asked, line = read_line(data.removeprefix(codecs.BOM_UTF8), size, None, LaptopLine)
    except Exception as error:
        done(error)
        return
    asked.user, event_id = caller.user, line.id
    if asked.hook == "session:close":
        cluster.abort_elsewhere(replica, tenant, asked.agent, asked.session)
    if line.laptop is None:
        tenant.submit(asked, done)
    elif tenant.is_current:
        hang_up_if_gone = request.connection.hang_up_if_gone if request else lambda: False
        call = LaptopCall(caller, line.laptop, partial(done, has_ended=False), hang_up_if_gone)
        call.submit(asked, admitted.close if admitted else partial(admission.leave, size))
    else:
        # The laptop can do better than the block that others get.
        done(Refused(503, NO_DATABASE))


def _judge_forwarded(replica: Replica, done: Done, account: Account, user: str, data: bytes) -> None:
    def found(tenant: Tenant | SandhostError) -> None:
        if isinstance(tenant, SandhostError):
            done(failure(tenant, replica))
        else:
            judge(replica, Caller(tenant, user, "agent"), data, lambda *response: done(response), may_forward=False)

    replica.with_tenant(account, found)


async def hook(replica: Replica, request: Request, caller: Caller) -> Response:
    """An agent lets its call through on an HTTP error, so what goes wrong here is a refusal in its dialect."""
    (agent, name), tenant, body = _agent_and_event(request), caller.tenant, b""
    try:
        with tenant.admission.request() as take:
            body = await request.read(replica.body_bytes, take)
            jsonio.check_value_count(body)
            call = HookCall(agent, name, "server", None, None, body, user=caller.user)
            # One process must see all calls, to know a repeat and to keep the context that waits.
            if (owner := replica.peers.owner(tenant.account.id)) == replica.peers.number:
                return reply(await _answer_hook(replica, tenant, call))
            return await replica.peers.ask(owner, _answer_forwarded_hook, tenant.account, call)
    except Exception as error:
        problem = describe(error, replica, tenant)
    return await _refuse_hook(request, problem, body)


def _agent_and_event(request: Request) -> tuple[str, str]:
    if (agent := request.parameters["agent"]) not in DIALECTS:
        raise Refused(404, unknown("agent", agent, DIALECTS))
    return agent, request.query.get("event", "")


async def _refuse_hook(request: Request, problem: Json, body: bytes = b"") -> Response:
    agent, name = _agent_and_event(request)
    # The payload tells who is calling, and with what event. Of one that was not read, its head will do.
    body = body or await request.preview()
    fields = None
    with contextlib.suppress(BadInput):
        jsonio.check_value_count(body)
        fields = jsonio.decode(body)
    reason = f"sandhost's server could not judge this: {problem['error']}"
    if problem["status"] in (401, 403):
        reason += ". Ask its admin for a new token"
    return reply(refusal(*identify(agent, name, fields, body), reason, fields))


async def _answer_forwarded_hook(replica: Replica, account: Account, call: HookCall) -> Response:
    tenant = await replica.tenant_of(account)
    with tenant.admission.request() as take:
        take(len(call.data))
        return reply(await _answer_hook(replica, tenant, call))


async def _answer_hook(replica: Replica, tenant: Tenant, call: HookCall) -> Template:
    # The search spares nearly all payloads a second decoding.
    if call.event in _ENDINGS or any(name.encode() in call.data for name in _ENDINGS):
        with contextlib.suppress(BadInput):
            fields = jsonio.as_object(jsonio.decode(call.data.removeprefix(codecs.BOM_UTF8)))
            dialect, name = identify(call.agent, call.event, fields, call.data)
            if name in dialect.events and dialect.events[name].moment is Moment.END:
                cluster.abort_elsewhere(replica, tenant, dialect.agent, Payload(dialect, name, fields, None).session)
    if tenant.is_current:
        # Now, because loading policies makes it forget the calls that it has seen.
        with contextlib.suppress(StoreError):
            await tenant.catch_up()
    return await tenant.hooks.answer(call)


ROUTES = (
    Route("POST", "/v1/events", "agent", event, "Judge one event", LaptopLine, Decision),
    Route(
        "POST", "/v1/hooks/{agent}", "agent", hook, "An agent's own payload and answer", dict, turn_away=_refuse_hook
    ),
)
