"""When a session's tool calls ran. A file that was written then is the session's, and any other is the person's."""

import math
import sys
import time

from sandhost.model.events import Event
from sandhost.util.jsonio import Json, as_object

# Linux stamps files by CLOCK_REALTIME_COARSE, which is up to a few milliseconds behind, or anywhere between that and
# the true time. So a span starts by this clock, and ends by the true one.
FILE_CLOCK = 5 if sys.platform == "linux" else time.CLOCK_REALTIME
# For what a call sets off, such as a formatter.
_AFTERMATH_SECONDS = 2.0
# An agent that only announces a call does not wait for sandhost.
_HEAD_START_SECONDS = 1.0
# How long a call is taken to have run, if the host stopped before it ended.
_LONGEST_LOST_SECONDS = 3600
_MOST_SPANS = 512
_MOST_CALLS = 1024

_READING_KINDS = ("read", "search", "fetch", "switch_mode")
# These wait, often for minutes: for the person, or for a subagent whose calls are reported one by one.
_WAITING_TOOLS = (
    "AskUserQuestion ExitPlanMode ask_user ask_question ask_user_question ask_followup_question question exit_plan_mode"
    " plan_exit request_user_input Agent task invoke_agent spawn_agent wait_agent"
).split()

_ENDS_NOW = ("turn:end", "session:cancel")
_ENDS_ALL = (*_ENDS_NOW, "prompt:pre", "session:close")
HOOKS = frozenset(("tool:permission", "tool:start", "tool:post", *_ENDS_ALL))


class Activity:
    __slots__ = ("_abandoned", "_alone_since", "_harmless", "_last_seen", "_running", "_turn_began", "spans")

    def __init__(self) -> None:
        # In order, each a start and an end. The last has no end while a call runs.
        self.spans: list[list[float]] = []
        self._running: set[str] = set()
        # When the call that runs was asked about, unless another has run beside it.
        self._alone_since: float | None = None
        # The calls under way that write nothing. An end need not say what its call was.
        self._harmless: set[str] = set()
        # The calls that had not ended when their turn did.
        self._abandoned: set[str] = set()
        self._turn_began = self._last_seen = time.clock_gettime(FILE_CLOCK)

    def note(self, hook: str, event: Event, judging_seconds: float) -> bool:
        """Takes an event that has been judged and not blocked. True if the spans should now be stored."""
        now = time.clock_gettime(FILE_CLOCK)
        if hook in _ENDS_ALL:
            # A call that the person refuses ends the turn with no event, and the next prompt may be hours later.
            self._end_turn(min(time.time(), math.inf if hook in _ENDS_NOW else self._last_seen + _AFTERMATH_SECONDS))
            self._turn_began = now
            self._harmless.clear()
            return bool(self.spans)
        fields = as_object(event.event.get("toolCall", event.event))
        call = str(fields.get("toolCallId"))
        if self._is_harmless(hook, call, fields):
            return False
        self._last_seen = now
        if hook == "tool:post":
            ran = event.ran_seconds
            has_waited = ran is not None and self._leave_out_the_wait(call, now - judging_seconds - ran)
            self._end_call(call, time.time())
            return has_waited
        self._alone_since = None if self._running else now
        if len(self._running) < _MOST_CALLS:
            self._running.add(call)
        return self._open(max(now - _HEAD_START_SECONDS, self._turn_began) if hook == "tool:start" else now)

    def _is_harmless(self, hook: str, call: str, fields: Json) -> bool:
        was_harmless = call in self._harmless and not fields.get("kind")
        is_harmless = was_harmless or fields.get("kind") in _READING_KINDS or fields.get("name") in _WAITING_TOOLS
        self._harmless.discard(call)
        if is_harmless and hook != "tool:post" and len(self._harmless) < _MOST_CALLS:
            self._harmless.add(call)
        # A call may be announced before its kind is known, and must then still end.
        return is_harmless and not (hook == "tool:post" and fields.get("toolCallId") and call in self._running)

    def _leave_out_the_wait(self, call: str, began: float) -> bool:
        """A call does not run while the agent asks the person about it. True if that has split its span."""
        if self._alone_since is None or self._running != {call}:
            return False
        asked, began = self._alone_since + _AFTERMATH_SECONDS, began - _AFTERMATH_SECONDS
        if began <= asked:
            return False
        self.spans[-1][1] = asked
        return self._open(began)

    def _end_turn(self, end: float) -> None:
        if self._running:
            self._abandoned, self._running = self._running, set()
            self.spans[-1][1] = end

    def _end_call(self, call: str, now: float) -> None:
        # Parallel calls that have no ids look like one, so each end in the turn counts.
        turn_has_calls = bool(self.spans) and self.spans[-1][1] >= self._turn_began
        self._running.discard(call)
        if (turn_has_calls or call in self._abandoned) and not self._running:
            self.spans[-1][1] = now + _AFTERMATH_SECONDS
        self._abandoned.discard(call)

    def _open(self, start: float) -> bool:
        """True if that takes a new span."""
        spans = self.spans
        if spans and spans[-1][1] >= start:
            spans[-1][1] = math.inf
            return False
        spans.append([start, math.inf])
        if len(spans) > _MOST_SPANS:
            # The shortest pause is the least likely to hold work of the person's.
            index = min(range(_MOST_SPANS), key=lambda each: spans[each + 1][0] - spans[each][1])
            spans[index : index + 2] = [[spans[index][0], spans[index + 1][1]]]
        return True

    def stored(self) -> list[list[float]]:
        lost = time.time() + _LONGEST_LOST_SECONDS
        return [[start, lost if end == math.inf else end] for start, end in self.spans]

    def restore(self, stored: list[list[float]]) -> None:
        until = self.spans[0][0] if self.spans else time.clock_gettime(FILE_CLOCK)
        self.spans[:0] = [[start, min(end, until)] for start, end in stored if start < until]
