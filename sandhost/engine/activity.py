"""When a session's tool calls ran. A file that was written then is the session's, and any other is the person's."""

import math
import sys
import time

from sandhost.model.events import Event
from sandhost.util.jsonio import as_object

# Linux stamps files by CLOCK_REALTIME_COARSE, which is up to a few milliseconds behind.
FILE_CLOCK = 5 if sys.platform == "linux" else time.CLOCK_REALTIME
# For what a call sets off, such as a formatter.
_AFTERMATH_SECONDS = 2.0
# An agent that only announces a call does not wait for sandhost.
_HEAD_START_SECONDS = 1.0
# How long a call is taken to have run, if the host stopped before it ended.
_LONGEST_LOST_SECONDS = 3600
_MOST_SPANS = 512
_MOST_CALLS = 1024

_ENDS_ALL = ("prompt:pre", "turn:end", "session:cancel", "session:close")
HOOKS = frozenset(("tool:permission", "tool:start", "tool:post", *_ENDS_ALL))


class Activity:
    __slots__ = ("_running", "_turn_began", "spans")

    def __init__(self) -> None:
        # In order, each a start and an end. The last has no end while a call runs.
        self.spans: list[list[float]] = []
        self._running: set[str] = set()
        self._turn_began = time.clock_gettime(FILE_CLOCK)

    def note(self, hook: str, event: Event) -> bool:
        """Takes an event that was not blocked. True if the spans should now be stored."""
        now, spans = time.clock_gettime(FILE_CLOCK), self.spans
        if hook in _ENDS_ALL:
            self._turn_began = now
            if self._running:
                self._running.clear()
                spans[-1][1] = now
            return bool(spans)
        call = str(as_object(event.event.get("toolCall", event.event)).get("toolCallId"))
        if hook == "tool:post":
            was_running = bool(self._running)
            self._running.discard(call)
            if was_running and not self._running:
                spans[-1][1] = now + _AFTERMATH_SECONDS
            return False
        if len(self._running) < _MOST_CALLS:
            self._running.add(call)
        start = max(now - _HEAD_START_SECONDS, self._turn_began) if hook == "tool:start" else now
        if spans and spans[-1][1] >= start:
            spans[-1][1] = math.inf
            return False
        spans.append([start, math.inf])
        if len(spans) > _MOST_SPANS:
            spans[:2] = [[spans[0][0], spans[1][1]]]
        return True

    def stored(self) -> list[list[float]]:
        lost = time.time() + _LONGEST_LOST_SECONDS
        return [[start, lost if end == math.inf else end] for start, end in self.spans]

    def restore(self, stored: list[list[float]]) -> None:
        until = self.spans[0][0] if self.spans else time.clock_gettime(FILE_CLOCK)
        self.spans[:0] = [[start, min(end, until)] for start, end in stored if start < until]
