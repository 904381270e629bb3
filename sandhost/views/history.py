"""What is known of a session's tool calls. An agent may give a call's input in updates, and not in its request."""

from sandhost.jsonio import Json, as_text

_KEPT_FIELDS = ("name", "title", "kind", "rawInput", "locations", "content", "_meta")
_MOST_OPEN_CALLS = 256
# The last events of a call come in no fixed order, so it is kept for a little after it ends.
_MOST_FINISHED_CALLS = 4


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
        del calls[next(iter(calls))]


class ToolHistory:
    __slots__ = ("_finished", "_requested", "announced")

    def __init__(self, announced: dict[str, Json] | None = None) -> None:
        self.announced = announced or {}
        self._requested: dict[str, Json] = {}
        self._finished: dict[str, Json] = {}

    def note(self, hook: str, call: Json) -> Json:
        """Records this sighting of a call, and returns what was known before it."""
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
