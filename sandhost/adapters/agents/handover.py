"""Hands a refusal from Cline's hook file, where it would end the run, to sandhost's plugin, which is asked next."""

from collections import deque

from sandhost.model.decisions import Decision

_MOST_CALLS = 256
_LONGEST_ID = 256


class Handover:
    """One session's. Calls go by their ids, which a model may use again."""

    def __init__(self) -> None:
        # The calls that the plugin has said it will ask about, each with its refusal if it has one yet.
        self._expected: dict[str, Decision | None] = {}
        self._refused: deque[str] = deque(maxlen=_MOST_CALLS)

    def expect(self, calls: list[str]) -> None:
        for call in calls[:_MOST_CALLS]:
            if call in self._refused:
                self._refused.remove(call)
            if 0 < len(call) <= _LONGEST_ID:
                self._expected[call] = None
        while len(self._expected) > _MOST_CALLS:
            del self._expected[next(iter(self._expected))]

    def refusal_of(self, call: str) -> Decision | None:
        return self._expected.get(call)

    def keep(self, call: str, decision: Decision) -> bool:
        """Returns whether this is a refusal that the plugin will give."""
        if call not in self._expected or decision.verdict in ("continue", "approve"):
            return False
        self._expected[call] = decision
        return True

    def finish(self, call: str) -> None:
        """The plugin has its answer."""
        if self._expected.pop(call, None):
            self._refused.append(call)

    def was_refused(self, call: str) -> bool:
        return call in self._refused
