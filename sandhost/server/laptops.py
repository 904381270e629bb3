"""What a linked laptop adds to the record of a call. It can make a verdict stricter, but not hide the server's."""

import asyncio
import secrets
from collections.abc import Callable

import msgspec

from sandhost.adapters.servers.protocol import AWAITS_OUTCOME, EVENT_FLAGS, Laptop, LocalOutcome
from sandhost.engine.callbacks import OnReviewed, Reviewed
from sandhost.engine.merge import STRICTNESS
from sandhost.errors import SandhostError
from sandhost.model.catalogue import HOOKS, TOOL_POST
from sandhost.model.decisions import Decision, Lift
from sandhost.model.events import Event
from sandhost.server.exchange import Response, Route, body_as, reply
from sandhost.server.profiles import digest_header
from sandhost.server.replica import Replica
from sandhost.server.request import Request
from sandhost.server.tenant import Caller
from sandhost.storage.records import Record, ServerVerdict
from sandhost.util.text import one_line

# Takes the server's own decision or an error, and further headers.
Respond = Callable[[Decision | SandhostError, bytes], None]

_OUTCOME_SECONDS = 5
_OUTCOME_BYTES = 1 << 18
_LONGEST_NAME = 256
_MOST_LIFTS = 32

# By tenant, user and id: the calls of this process whose records wait for an outcome.
_waiting: dict[tuple[str, str, str], "LaptopCall"] = {}


def short_name(text: str | None) -> str | None:
    return text and one_line(text, _LONGEST_NAME)


def short_lifts(lifted: list[Lift]) -> list[Lift]:
    return [
        Lift(one_line(each.policy, _LONGEST_NAME), short_name(each.rule), each.id, one_line(each.scope, 16))
        for each in lifted[:_MOST_LIFTS]
    ]


class LaptopCall:
    """The laptop gets the server's own decision, and the log gets the stricter of that and the laptop's."""

    def __init__(self, caller: Caller, laptop: Laptop, respond: Respond, hang_up_if_gone: Callable[[], bool]) -> None:
        self._caller = caller
        self._laptop = laptop
        self._respond: Respond | None = respond
        self._hang_up_if_gone = hang_up_if_gone
        self._own: Decision | None = None
        self._logged: asyncio.Future[None] | None = None

    def submit(self, event: Event, ended: Callable[[], None]) -> None:
        def decided(result: Decision | SandhostError) -> None:
            ended()
            self._answer(self._own or result)
            if self._logged and not self._logged.done():
                self._logged.set_result(None)

        for flag in EVENT_FLAGS:
            setattr(event, flag, getattr(self._laptop, flag) or (flag == "past_limit" and event.past_limit))
        # On any other event it would only keep policies from running.
        event.is_output_only &= event.hook == TOOL_POST.name
        self._caller.tenant.submit(event, decided, self._review)

    def _answer(self, result: Decision | SandhostError, headers: bytes = b"") -> None:
        respond, self._respond = self._respond, None
        if respond:
            respond(result, headers + digest_header(self._caller.tenant))

    def _review(self, event: Event, own: Decision, done: OnReviewed) -> None:
        self._own, self._done = own, done
        if self._hang_up_if_gone():
            # The laptop gave up waiting, so nobody gets this verdict. It delivers the one that the agent got.
            done(Reviewed(own, lambda _: False))
        elif own.event and own.output is None and not (event.dry_run or HOOKS[event.hook].update):
            # The laptop's guards have yet to judge the rewrite.
            self._key = (self._caller.tenant.account.id, self._caller.user, secrets.token_hex(16))
            _waiting[self._key] = self
            self._timer = asyncio.get_running_loop().call_later(_OUTCOME_SECONDS, self.settle, self._laptop.outcome)
            self._answer(own, f"{AWAITS_OUTCOME}: {self._key[2]}\r\n".encode())
        else:
            done(_with_outcome(own, self._laptop.outcome))

    def settle(self, outcome: LocalOutcome) -> asyncio.Future[None]:
        """The future is done once the record is logged."""
        assert self._own
        del _waiting[self._key]
        self._timer.cancel()
        self._logged = asyncio.get_running_loop().create_future()
        self._done(_with_outcome(self._own, outcome))
        return self._logged


def _with_outcome(own: Decision, outcome: LocalOutcome) -> Reviewed:
    final, is_stricter = own, STRICTNESS[outcome.verdict] > STRICTNESS[own.verdict]
    if is_stricter:
        final = msgspec.structs.replace(own, verdict=outcome.verdict, reason=outcome.reason)
        final.policy, final.rule = short_name(outcome.policy), short_name(outcome.rule)
    elif not (own.is_question or outcome.lifted):
        return Reviewed(own)

    def on_record(record: Record) -> bool:
        if record.verdict != "block":
            record.lifted = short_lifts(outcome.lifted)
        if is_stricter or own.is_question:
            record.reported = True
            record.server_verdict = ServerVerdict(
                "ask" if own.is_question else own.verdict, own.policy, own.rule, own.reason
            )
        if is_stricter:
            record.policy_hash = None  # it would be that of a policy here with the same name
        return True

    return Reviewed(final, on_record)


async def _settle(replica: Replica, key: tuple[str, str, str], outcome: LocalOutcome) -> bool:
    if call := _waiting.get(key):
        await call.settle(outcome)
    return call is not None


async def post_outcome(replica: Replica, request: Request, caller: Caller) -> Response:
    """Outside the quotas, as the call that it ends still counts against them."""
    outcome = body_as(await request.read(_OUTCOME_BYTES, lambda _: None), LocalOutcome)
    key = (caller.tenant.account.id, caller.user, request.parameters["id"])
    return reply(
        {"recorded": await _settle(replica, key, outcome) or any(await replica.peers.ask_all(_settle, key, outcome))}
    )


ROUTES = (
    Route(
        "POST", "/v1/events/{id}/outcome", "agent", post_outcome, "What a laptop made of a rewritten call", LocalOutcome
    ),
)
