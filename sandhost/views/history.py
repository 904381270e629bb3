"""What is known of a session's tool calls. An agent may give a call's input in updates, and not in its request."""

from sandhost.model.catalogue import Hook
from sandhost.util.jsonio import Json, as_text

# Where the tool call or the update is, in an event that wraps it.
INNER_KEYS = ("toolCall", "update")

_KEPT_FIELDS = ("name", "title", "kind", "rawInput", "locations", "content", "_meta")
_MOST_OPEN_CALLS = 256
# The last events of a call come in no fixed order, so it is kept for a little after it ends.
_MOST_FINISHED_CALLS = 4

# The turn is kept among the calls, under an id that none has.
_TURN = ""
_TURN_HOOKS = ("prompt:pre", "session:cancel", "turn:end")


def inner_key(payload: Json) -> str | None:
    for key in INNER_KEYS:
        if isinstance(payload.get(key), dict):
            return key
    return None


def core(payload: Json) -> Json:
    for key in INNER_KEYS:
        if isinstance(inner := payload.get(key), dict):
            return inner
    return payload


def draws_on_history(hook: Hook, payload: Json) -> bool:
    """Whether the event adds to the history or needs it. A request or a result that is whole does neither."""
    if hook.view != "tool":
        return hook.name in _TURN_HOOKS
    call = core(payload)
    return bool(call.get("toolCallId")) and (hook.update is not None or not (call.get("kind") and call.get("rawInput")))


def merge_call(earlier: Json, later: Json) -> Json:
    if not earlier:
        return later
    merged = earlier | {key: value for key, value in later.items() if value is not None and value != []}
    for key in ("rawInput", "_meta"):
        if isinstance(earlier.get(key), dict) and isinstance(later.get(key), dict):
            merged[key] = earlier[key] | later[key]
    return merged


def _lasting(call: Json) -> Json:
    return {key: call[key] for key in _KEPT_FIELDS if key in call}


def _keep(calls: dict[str, Json], call_id: str, call: Json, most: int) -> None:
    calls[call_id] = call
    if len(calls) > most:
        del calls[next(key for key in calls if key != _TURN)]


def history_of(turn: Json) -> dict[str, Json]:
    """`ToolHistory.announced` at the end of a turn."""
    return {_TURN: turn}


class ToolHistory:
    __slots__ = ("_finished", "_requested", "announced")

    def __init__(self, announced: dict[str, Json] | None = None) -> None:
        self.announced = announced or {}
        self._requested: dict[str, Json] = {}
        self._finished: dict[str, Json] = {}

    def note(self, hook: Hook, payload: Json) -> Json:
        """Returns what was known of the event's tool call before it. For `turn:end`, the members of a `TurnEnd`."""
        if hook.view == "tool":
            return self._note_call(hook.name, core(payload))
        if hook.name == "turn:end":
            turn = self.announced.get(_TURN, {})
            turn["ends"] = turn.get("ends", 0) + 1
            self.announced, self._requested, self._finished = history_of(turn), {}, {}
            return {"turn": turn, "number": turn["ends"]}
        if hook.name == "prompt:pre":
            self.announced.pop(_TURN, None)
        elif hook.name == "session:cancel":
            self.announced.setdefault(_TURN, {})["cancelled"] = True
        return {}

    def _note_call(self, hook: str, call: Json) -> Json:
        call_id = as_text(call.get("toolCallId"))
        if not call_id:
            return {}
        if hook == "tool:start":
            self._requested.pop(call_id, None)
            _keep(self.announced, call_id, _lasting(call), _MOST_OPEN_CALLS)
            return {}
        announced = self.announced.get(call_id, {})
        if hook == "tool:permission":
            # Agents reuse ids, so a request is never judged by the input of an earlier request or a finished call.
            _keep(self._requested, call_id, call.copy(), _MOST_FINISHED_CALLS)
            return announced
        earlier = merge_call(announced, _lasting(self._requested.get(call_id, {}))) or self._finished.get(call_id, {})
        if hook == "tool:post" or call.get("status") in ("completed", "failed"):
            self.announced.pop(call_id, None)
            self._requested.pop(call_id, None)
            _keep(self._finished, call_id, _lasting(merge_call(earlier, call)), _MOST_FINISHED_CALLS)
        elif hook == "tool:progress":
            _keep(self.announced, call_id, _lasting(merge_call(announced, call)), _MOST_OPEN_CALLS)
        return earlier
