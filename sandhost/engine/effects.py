"""What a script does through `ctx` during one call. Permissions and limits are enforced here, outside the worker."""

import asyncio
import logging
import re
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Literal

import cbor2
import msgspec

from sandhost import jsonio
from sandhost.broker.daemon import call_daemon
from sandhost.broker.request import read_request
from sandhost.config.schema import KIB
from sandhost.decisions import Message
from sandhost.errors import BadInput, DaemonError, PolicyFault
from sandhost.jail.frames import Ask, BadFrame, Tell, check_json, read_value, readable
from sandhost.jsonio import Json, as_object
from sandhost.logs import log
from sandhost.text import byte_size, one_line, plain_lines, quoted
from sandhost.worker.wire import LEAST_LINE_BYTES

if TYPE_CHECKING:
    from sandhost.engine.policy import Policy

_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}
_VERB = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_MOST_COMMANDS = 64
_ABORTED = "aborted: the session closed or the host is stopping"


class CommandSpec(msgspec.Struct, forbid_unknown_fields=True, rename="camel", omit_defaults=True):
    verb: str
    description: str = ""
    args_hint: str = ""


class Effects:
    """If the worker dies of another call's fault, this call runs again, and what it already did is not repeated."""

    # Ends the call when the worker next stops; until then nothing more takes effect.
    fault: PolicyFault | None = None
    closed = False
    _text_bytes = _host_calls = _heard = _tells = _asks = 0
    _replies: tuple[tuple[Ask, Json], ...] = ()

    def __init__(
        self,
        policy: "Policy",
        session: str | None,
        messages: list[Message],
        abort: asyncio.Future[None] | None = None,
        raw: Callable[[], Any] = dict,
    ) -> None:
        self._policy = policy
        self._session = session
        self._messages = messages
        self._abort = abort
        self.raw = raw

    def rewind(self) -> None:
        self._tells = self._asks = 0

    def hear(self, tell: Tell) -> None:
        self._tells += 1
        if self._tells <= self._heard:
            return
        self._heard += 1
        if self._heard > self._policy.limits.log_kib * KIB / LEAST_LINE_BYTES + 16 * _MOST_COMMANDS:
            raise BadFrame("too many messages in one call")
        self.take(tell)

    def take(self, tell: Tell) -> None:
        if self.fault or self.closed:
            return
        try:
            payload = read_value(tell.payload, tell.operation, 2)
            if tell.operation == "command":
                self._register(payload)
            elif isinstance(payload, list) and len(payload) == 2 and isinstance(text := readable(payload[1]), str):
                self._say(tell.operation, payload[0] if payload[0] in tuple(_LEVELS) else "info", text)
            else:
                raise BadFrame(f"a malformed {tell.operation}")
        except PolicyFault as fault:
            self.fault = fault

    def _say(self, operation: Literal["log", "notify", "emit"], level: str, text: str) -> None:
        policy = self._policy
        if operation == "emit":
            policy.require("emit")
        limit = int(policy.limits.log_kib * KIB)
        room = limit - self._text_bytes
        if room < 0:
            return
        data = text.encode()
        self._text_bytes += max(len(data), LEAST_LINE_BYTES)
        text = data[:room].decode(errors="ignore")
        label = f"{policy.name} {self._session or 'setup'}"
        if operation == "log" or self._session is None or (operation == "emit" and policy.audited):
            log.log(_LEVELS[level], "[%s] %s", label, text)
        else:
            shown = one_line(text) if operation == "notify" else plain_lines(text)
            self._messages.append(Message(policy.name, operation, level, shown))
        if self._text_bytes > limit:
            log.warning("[%s] the rest of this call's text is cut: it passed the limit of %s", label, byte_size(limit))

    def _register(self, payload: object) -> None:
        try:
            spec = msgspec.convert(payload, CommandSpec)
        except msgspec.ValidationError as error:
            raise PolicyFault("error", f"ctx.registerCommand: {error}") from None
        if not _VERB.fullmatch(spec.verb):
            raise PolicyFault("error", f"ctx.registerCommand: the verb {quoted(spec.verb)} must be one short word")
        if len(self._policy.commands.keys() | {spec.verb}) > _MOST_COMMANDS:
            raise PolicyFault("size", f"a policy may register at most {_MOST_COMMANDS} commands")
        self._policy.register(CommandSpec(spec.verb, one_line(spec.description, 200), one_line(spec.args_hint, 80)))

    async def reply(self, ask: Ask, ended: asyncio.Future[None] | None) -> bytes:
        if self._asks == len(self._replies):
            self._replies += ((ask, await self.perform(ask)),)
        earlier, reply = self._replies[self._asks]
        if earlier != ask and self._read(earlier) != self._read(ask):
            raise PolicyFault("crash", "the worker was replaced while this call waited, and it cannot be repeated")
        self._asks += 1
        return cbor2.dumps(reply | {"aborted": bool(ended and ended.done())})

    def _read(self, ask: Ask) -> Json:
        return as_object(read_value(ask.payload, f"ctx.{ask.operation}", self._policy.limits.depth))

    async def perform(self, ask: Ask) -> Json:
        policy, arguments = self._policy, self._read(ask)
        if ask.operation == "raw":
            if any(earlier.operation == "raw" for earlier, _ in self._replies):
                raise PolicyFault("error", "the worker asked for the raw event twice")
            return {"value": self.raw()}
        self._host_calls += 1
        if self._host_calls > policy.limits.host_calls:
            raise PolicyFault("size", f"made more than the limit of {policy.limits.host_calls} fetch and rpc calls")
        try:
            if ask.operation == "rpc":
                check_json(arguments, "ctx.rpc")
                method, params = str(arguments.get("method")), as_object(arguments.get("params"))
                calling = call_daemon(policy.services.network.daemon, policy.permissions, self._session, method, params)
                return {"value": self._bounded(await self._unless_aborted(calling))}
            request = read_request(arguments.get("url"), arguments.get("options", {}))
            fetching = policy.fetcher.fetch(request, self._session)
            try:
                return {"value": await (self._unless_aborted(fetching) if request.wait else fetching)}
            except DaemonError as error:
                return {"value": {"ok": False, "error": str(error)}}
        except (BadInput, DaemonError) as error:
            return {"error": f"ctx.{ask.operation}: {error}"}

    def _bounded(self, result: Any) -> Any:
        limits = self._policy.limits
        if jsonio.deeper_than([result], limits.depth) or len(jsonio.encode(result)) > limits.fetch_body_kib * KIB:
            raise PolicyFault("size", "the result of ctx.rpc is past the limit of a fetched body")
        return result

    async def _unless_aborted(self, work: Coroutine[Any, Any, Any]) -> Any:
        task = asyncio.create_task(work)
        try:
            await asyncio.wait([task, self._abort] if self._abort else [task], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise DaemonError(_ABORTED)
            return task.result()
        finally:
            task.cancel()
