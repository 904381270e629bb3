"""The event under judgement: what policies are shown, and what their rewrites do to it."""

from typing import Any

from sandhost import jsonio
from sandhost.catalogue import PROMPT_PRE, TOOL_PERMISSION, Hook
from sandhost.config.schema import Limits
from sandhost.errors import PolicyFault
from sandhost.events import Event
from sandhost.jsonio import Json, as_object
from sandhost.text import byte_size
from sandhost.views import credentials
from sandhost.views.history import merge_call
from sandhost.views.message_text import read_text, with_text
from sandhost.views.packing import Packed, pack, pack_repeating
from sandhost.views.status import with_true_status
from sandhost.views.tool import Tool

# A tool call is judged once for each of its commands, and any other event once, as a whole.
Part = str | None

MOST_COMMANDS = 256
_FIXED_KEYS = ("sessionId", "toolCallId", "messageId", "sessionUpdate", "options")
# Where the tool call or the update is, in an event that wraps it.
_INNER_KEYS = ("toolCall", "update")


def inner_key(payload: Json) -> str | None:
    for key in _INNER_KEYS:
        if isinstance(payload.get(key), dict):
            return key
    return None


def core(payload: Json) -> Json:
    key = inner_key(payload)
    inner: Json = payload[key] if key else payload
    return inner


def check_depth(event: Event, limits: Limits) -> None:
    if event.past_limit:
        size = byte_size(limits.event_bytes)
        raise PolicyFault("size", f"the event is past the limit of {size} or of {limits.depth} levels")
    if jsonio.deeper_than(event.event, limits.depth):
        raise PolicyFault("size", f"the event is nested deeper than the limit of {limits.depth}")


class Subject:
    """Immutable: a rewrite makes a new one, so an approval can name the very event it was given for."""

    tool: Tool | None = None
    parts: tuple[Part, ...] = (None,)
    # What a guard would need of this permission request and cannot be given.
    missing: str | None = None
    _packed: tuple[Part, Packed] | None = None

    def __init__(self, hook: Hook, event: Event, payload: Json, secrets: Json, earlier: Json) -> None:
        self._hook = hook
        self._event = event
        self._payload = payload
        self._secrets = secrets
        self._earlier = earlier
        if hook.view == "tool":
            self.tool = tool = self._read_tool(payload)
            self.parts = tuple(tool.commands) or self.parts
            if hook is TOOL_PERMISSION:
                self.missing = tool.missing

    @classmethod
    def of(cls, hook: Hook, event: Event, earlier: Json) -> "Subject":
        payload = with_true_status(event.event, earlier) if hook.name == "tool:post" else event.event
        return cls(hook, event, *credentials.mask(hook.name, payload), earlier)

    def _read_tool(self, payload: Json) -> Tool:
        call = merge_call(self._earlier, core(payload))
        return Tool(call, self._event.cwd, self._event.home, self._hook.name in ("tool:post", "tool:progress"))

    @property
    def _content_key(self) -> str:
        return "prompt" if self._hook is PROMPT_PRE else "content"

    def _view(self, part: Part) -> Any:
        if self.tool is None:
            return read_text(core(self._payload).get(self._content_key))
        return self.tool.view | {"command": part} if part else self.tool.view

    def packed(self, part: Part, limits: Limits) -> Packed:
        """The event with its view."""
        if len(self.parts) > MOST_COMMANDS:
            raise PolicyFault("size", f"the call holds more than the limit of {MOST_COMMANDS} commands")
        if self._packed is None or self._packed[0] != part:
            name = self._hook.view
            view: Any = self._view(part) if name else None
            text = view.get("output") or view.get("content") or part if self.tool else view
            # The view comes first, as a Lua script that reads no more is spared the rest.
            event = {name: None} | self._payload | {name: view} if name else self._payload
            self._packed = (part, pack_repeating(event, text))
        packed = self._packed[1]
        # The view repeats parts of the event, and does not count.
        if packed.size > limits.event_bytes and len(pack(self._payload)) > limits.event_bytes:
            raise PolicyFault("size", f"the event is larger than the limit of {byte_size(limits.event_bytes)}")
        return packed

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
            self._apply_command(payload, part, as_object(changed_view).get("command"))
        elif changed_view is not None and changed_view != self._view(part):
            if not isinstance(changed_view, str):
                raise PolicyFault("error", "event.text must be a string")
            target = core(payload)
            target[self._content_key] = with_text(target.get(self._content_key), changed_view)
        if jsonio.encode(payload) == jsonio.encode(original):
            return self
        return Subject(self._hook, self._event, payload, self._secrets, self._earlier)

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
    for key in (*_INNER_KEYS, "prompt"):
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
