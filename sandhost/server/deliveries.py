"""Takes in the records of calls that a laptop judged without the server. All that they say is the laptop's word."""

import re
from typing import TypeVar

import msgspec

from sandhost.adapters.servers.protocol import MOST_DELIVERED, MOST_DELIVERED_BYTES, Delivery
from sandhost.errors import BadInput
from sandhost.model.catalogue import HOOKS
from sandhost.model.decisions import Audit, Fault
from sandhost.server.exchange import Response, Route, body_as, reply
from sandhost.server.laptops import short_lifts, short_name
from sandhost.server.replica import Replica
from sandhost.server.request import Request
from sandhost.server.tenant import Caller
from sandhost.storage.delivery import deliver
from sandhost.storage.records import HIDDEN_AGENT, Record
from sandhost.util.jsonio import Json

_Part = TypeVar("_Part", Fault, Audit)

_KEY = re.compile(r"[\w-]{1,64}", re.ASCII)
# What only the server can say, and what means nothing outside the laptop's own log.
_NOT_TAKEN = {"id", "user", "server", "server_verdict", "policy_hash", "policy_ms", "call", "unless"}
_NOT_TAKEN |= {"fault_hashes", "tasks"}
_MOST_NAMED = 64


def _named(part: _Part) -> _Part:
    return msgspec.structs.replace(part, policy=short_name(part.policy))


def _record(key: str, fields: Json, caller: Caller) -> Record | None:
    """None if it cannot be read. It must not hold up the others."""
    try:
        record = msgspec.convert({name: value for name, value in fields.items() if name not in _NOT_TAKEN}, Record)
    except msgspec.ValidationError:
        return None
    if not _KEY.fullmatch(key) or record.hook not in HOOKS or record.agent == HIDDEN_AGENT:
        return None
    # With `server`, the verdict came from the laptop's copy of a policy here, and so counts for that policy.
    record.user, record.reported, record.offline = caller.user, not fields.get("server"), True
    record.policy, record.rule = short_name(record.policy), short_name(record.rule)
    record.release = record.release if 0 < (record.release or 0) < 1 << 31 else None
    record.lifted = short_lifts(record.lifted)
    record.faults, record.audit = (
        list(map(_named, record.faults[:_MOST_NAMED])),
        list(map(_named, record.audit[:_MOST_NAMED])),
    )
    if record.release == caller.tenant.release:
        faulted = {fault.policy for fault in record.faults}
        versions = ((policy.name, policy.digest) for policy in caller.tenant.policies)
        record.fault_hashes = {name: digest for name, digest in versions if digest and name in faulted}
    record.duration_ms = min(max(record.duration_ms, 0), 3_600_000)
    return record


async def post_decisions(replica: Replica, request: Request, caller: Caller) -> Response:
    tenant = caller.tenant
    with tenant.admission.request() as take:
        await tenant.catch_up()
        given = body_as(await request.read(MOST_DELIVERED_BYTES, take), Delivery).decisions
        if len(given) > MOST_DELIVERED:
            raise BadInput(f"there are more than {MOST_DELIVERED} decisions")
        read = {f"{caller.user}/{key}": _record(key, fields, caller) for key, fields in given.items()}
        records = {key: record for key, record in read.items() if record}
        await deliver(tenant.storage, records)
    return reply({"taken": len(records), "refused": len(given) - len(records)})


ROUTES = (
    Route("POST", "/v1/offline/decisions", "agent", post_decisions, "Deliver what a laptop decided offline", Delivery),
)
