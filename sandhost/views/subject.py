"""The event under judgement: what policies are shown, and what their rewrites do to it."""

from typing import Any

from sandhost.config.schema import MIB, Limits
from sandhost.errors import PolicyFault
from sandhost.model.catalogue import PROMPT_PRE, TOOL_POST, Hook
from sandhost.model.events import Event
from sandhost.util import jsonio
from sandhost.util.jsonio import Json, as_object
from sandhost.util.text import byte_size
from sandhost.views import credentials
from sandhost.views.history import INNER_KEYS, core, inner_key, merge_call
from sandhost.views.message_text import read_text, with_text
from sandhost.views.output import Output, with_output
from sandhost.views.packing import Packed, pack, pack_repeating
from sandhost.views.status import exit_code, with_true_status
from sandhost.views.tool import Tool

# A tool call is judged once for each of its commands, and any other event once, as a whole.
Part = str | None

MOST_COMMANDS = 256
_FIXED_KEYS = ("sessionId", "toolCallId", "messageId", "sessionUpdate", "options")


def check_depth(event: Event, limits: Limits) -> None:
    if event.past_limit:
        size = byte_size(limits.event_bytes)
        raise PolicyFault("size", f"the event is past the limit of {size} or of {limits.depth} levels")
    if jsonio.deeper_than(event.event, limits.depth):
        raise PolicyFault("size", f"the event is nested deeper than the limit of {limits.depth}")


class Subject:
    """Immutable: a rewrite makes a new one, so an approval can name the very event it was given for."""

    __slots__ = ("_earlier", "_event", "_hook", "_packed", "_packed_part", "_payload", "_secrets", "parts", "tool")

    def __init__(self, hook: Hook, event: Event, payload: Json, secrets: Json, earlier: Json | None) -> None:
        """`earlier` is what was known of its tool call before."""
        self._hook = hook
        self._event = event
        self._payload = payload
        self._secrets = secrets
        self._earlier = earlier
        self._packed: Packed | None = None
        self._packed_part: Part = None
        self.tool = tool = self._read_tool(payload) if hook.view == "tool" else None
        self.parts: tuple[Part, ...] = tool.commands if tool and tool.commands else (None,)

    @classmethod
    def of(cls, hook: Hook, event: Event, earlier: Json | None) -> "Subject":
        payload = with_true_status(event.event, earlier or {}) if hook.name == "tool:post" else event.event
        payload, secrets = credentials.mask(hook.name, payload)
        return cls(hook, event, payload, secrets, earlier)

    def _read_tool(self, payload: Json) -> Tool:
        call = merge_call(self._earlier, core(payload)) if self._earlier else core(payload)
        tool = Tool(call, self._event.cwd, self._event.home)
        if self._hook.name in ("tool:post", "tool:progress"):
            if (output := Output(core(payload)).text) is not None or (output := Output(call).text) is not None:
                tool.view["output"] = output
            if tool.view["kind"] == "execute" and (code := exit_code(call)) is not None:
                tool.view["exitCode"] = code
        return tool

    @property
    def _content_key(self) -> str:
        return "prompt" if self._hook is PROMPT_PRE else "content"

    @property
    def text(self) -> str:
        return read_text(core(self._payload).get(self._content_key))

    @property
    def home(self) -> str | None:
        return self._event.home

    def packed(self, part: Part, limits: Limits) -> Packed:
        """The event with its view."""
        packed = self._packed
        if packed is None or self._packed_part is not part:
            # The view comes first, as a Lua script that reads no more is spared the rest.
            if self.tool:
                if len(self.parts) > MOST_COMMANDS:
                    raise PolicyFault("size", f"the call holds more than the limit of {MOST_COMMANDS} commands")
                view = {**self.tool.view, "command": part} if part else self.tool.view
                event, text = {"tool": None, **self._payload}, view.get("output") or view.get("content") or part
                event["tool"] = view
            elif self._hook.view:
                event = {"text": None, **self._payload}
                event["text"] = text = self.text
            else:
                event, text = self._payload, None
            packed = pack_repeating(event, text, self.tool and self.tool.view.get("input"))
            self._packed, self._packed_part = packed, part
        # The view repeats parts of the event, and does not count.
        if packed.size > limits.event_mib * MIB and len(pack(self._payload)) > limits.event_bytes:
            raise PolicyFault("size", f"the event is larger than the limit of {byte_size(limits.event_bytes)}")
        return packed

    def with_only(self, command: str, folder: str) -> "Subject":
        """A call of the same tool that runs just this."""
        assert self.tool
        call = {"name": self.tool.view["name"], "kind": "execute", "rawInput": {"command": command, "cwd": folder}}
        return Subject(self._hook, self._event, self._payload | {"toolCall": call}, {}, None)

    def result(self) -> Json:
        """The event as it goes back to the agent."""
        return credentials.unmask(self._hook.name, self._payload, self._secrets)

    def rewritten(self, part: Part, returned: Json) -> "Subject":
        """The subject after a policy's `transform`; itself, if nothing changed."""
        original, view = self._payload, self._hook.view
        payload = dict(returned)
        changed_view = payload.pop(view, None) if view else None
        if view and view in original:
            payload[view] = original[view]
        payload = _restore(original, payload)
        _check_shape(original, payload)
        _keep_fixed(original, payload)
        if key := inner_key(original):
            _keep_fixed(original[key], payload[key])
        if view == "tool":
            self._apply_tool(payload, part, as_object(changed_view))
        elif changed_view is not None and changed_view != self.text:
            if not isinstance(changed_view, str):
                raise PolicyFault("error", "event.text must be a string")
            target = core(payload)
            target[self._content_key] = with_text(target.get(self._content_key), changed_view)
        if jsonio.encode(payload) == jsonio.encode(original):
            return self
        return Subject(self._hook, self._event, payload, self._secrets, self._earlier)

    def _apply_tool(self, payload: Json, part: Part, changed: Json) -> None:
        assert self.tool
        view, call = self.tool.view, core(payload)
        if "input" in changed and (given := _restore(view.get("input"), changed["input"])) != view.get("input"):
            call["rawInput"] = given
        self._apply_command(payload, part, changed.get("command"))
        if self._hook is TOOL_POST and (output := changed.get("output")) not in (None, view.get("output")):
            if not isinstance(output, str):
                raise PolicyFault("error", "event.tool.output must be a string")
            call.update(with_output(call, output))

    def _apply_command(self, payload: Json, old: Part, new: object) -> None:
        if new is None or new == old:
            return
        if not isinstance(new, str) or not new.strip():
            raise PolicyFault("error", "event.tool.command must be a string that is not empty")
        tool = self._read_tool(payload)
        if old and old in tool.commands:
            core(payload).update(tool.with_command(old, new))
        elif new not in tool.commands:
            raise PolicyFault("error", "event.tool.command was changed, but the call has no such command to rewrite")


def _restore(original: Any, returned: Any) -> Any:
    """Undoes what copying a value in a script loses: the order of keys, nulls, and whether `{}` was a list."""
    if isinstance(original, dict) and isinstance(returned, dict):
        kept = {
            key: _restore(value, returned[key]) if key in returned else None
            for key, value in original.items()
            if key in returned or value is None
        }
        return kept | {key: value for key, value in returned.items() if key not in original}
    if isinstance(original, list):
        if returned == {}:
            return []
        if isinstance(returned, list) and len(returned) == len(original):
            return [_restore(old, new) for old, new in zip(original, returned, strict=True)]
    return returned


def _check_shape(original: Json, payload: Json) -> None:
    for key in (*INNER_KEYS, "prompt"):
        if key in original and type(payload.get(key)) is not type(original[key]):
            raise PolicyFault("error", f'"transform" must be the whole event, and this one has lost its "{key}"')
    if inner_key(payload) != inner_key(original):
        raise PolicyFault("error", f'"transform" must keep the shape of the event, which has no "{inner_key(payload)}"')


def _keep_fixed(original: Json, changed: Json) -> None:
    for key in _FIXED_KEYS:
        if key in original:
            changed[key] = original[key]
        else:
            changed.pop(key, None)
