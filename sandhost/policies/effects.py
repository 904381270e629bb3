"""What a script does through `ctx` during one call. Permissions and limits are enforced here, outside the worker."""

import logging
import re
from typing import Any, Literal

import cbor2
import msgspec

from sandhost.config.schema import KIB
from sandhost.errors import BadInput, CallFailed, PolicyFault, without_secrets
from sandhost.jail.frames import Ask, BadFrame, Tell, read_value, readable
from sandhost.model.decisions import Message
from sandhost.model.host_calls import HOST_CALLS
from sandhost.policies.call import Call
from sandhost.policies.policy import CommandSpec, LoadedPolicy
from sandhost.util.jsonio import Json, as_object
from sandhost.util.text import byte_size, one_line, plain_lines, quoted
from sandhost.worker.wire import LEAST_LINE_BYTES

_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}
_VERB = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_MOST_COMMANDS = 64
_MOST_FREE_CALLS = 64
_DISK_CALLS = ("inspect", "keep", "read")


class Effects:
    """If the worker dies of another call's fault, this call runs again, and what it already did is not repeated."""

    # Ends the call when the worker next stops; until then nothing more takes effect.
    fault: PolicyFault | None = None
    _text_bytes = _host_calls = _free_calls = _heard = _tells = _asks = 0
    _replies: tuple[tuple[Ask, Json], ...] = ()

    def __init__(self, policy: LoadedPolicy, call: Call) -> None:
        self._policy = policy
        self._call = call
        self._session = call.session_id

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
        if self.fault:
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
        policy, log = self._policy, self._policy.services.log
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
            shown = one_line(without_secrets(text)) if operation == "notify" else plain_lines(text)
            self._call.show(Message(policy.name, operation, level, shown))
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

    async def reply(self, ask: Ask) -> bytes:
        if self._asks == len(self._replies):
            self._replies += ((ask, await self._answer(ask)),)
        earlier, reply = self._replies[self._asks]
        if earlier != ask and self._read(earlier) != self._read(ask):
            raise PolicyFault("crash", "the worker was replaced while this call waited, and it cannot be repeated")
        self._asks += 1
        ended = self._call.ended
        return cbor2.dumps(reply | {"aborted": bool(ended and ended.is_set())})

    def _read(self, ask: Ask) -> Json:
        return as_object(read_value(ask.payload, f"ctx.{ask.operation[:40]}", self._policy.limits.depth))

    async def _answer(self, ask: Ask) -> Json:
        if ask.operation in HOST_CALLS:
            try:
                return {"value": await self.call_host(ask.operation, self._read(ask))}
            except (BadInput, CallFailed) as error:
                return {"error": f"ctx.{ask.operation}: {error}"}
        if ask.operation != "raw" or any(earlier.operation == "raw" for earlier, _ in self._replies):
            raise PolicyFault("error", f"the worker asked for {quoted(ask.operation)}, which it cannot have")
        return {"value": self._call.raw()}

    async def call_host(self, name: str, arguments: Json) -> Any:
        policy = self._policy
        # No limit that is meant for strangers' requests may blind a bundled guard, or hide the person's yes.
        is_free = name == "allowed" or (policy.entry.origin == "bundled" and name in _DISK_CALLS)
        self._free_calls += is_free
        self._host_calls += not is_free or self._free_calls > _MOST_FREE_CALLS
        if self._host_calls > policy.limits.host_calls and not policy.permissions.trusted:
            raise PolicyFault("size", f"made more than the limit of {policy.limits.host_calls} calls to the host")
        return await policy.broker.call(name, arguments, self._call.caller())
