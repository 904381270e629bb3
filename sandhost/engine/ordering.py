"""When an event may start: once the earlier ones of its session that go to any of its policies have ended."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from sandhost.errors import SandhostError

_WHOLE_SESSION = ("",)


class OrderRules(msgspec.Struct, frozen=True):
    # All of a session's events wait for one another, and not only those that share a policy.
    serial: bool = False
    # Of all sessions together.
    most_running: int = 1 << 30
    # For `serial`: how long an event may wait, and the error that it then gets.
    longest_wait: tuple[float, Callable[[], SandhostError]] | None = None
    # Called after a wait. It may refuse the event, by raising.
    check: Callable[[], None] = lambda: None


@dataclass(slots=True, eq=False, kw_only=True)
class Turn:
    """An event's place behind others."""

    # The queues that it is in, and those in which another is still ahead of it.
    queues: Sequence[str] = ()
    behind: frozenset[str] = frozenset()
    followers: tuple[tuple["Turn", str], ...] = ()
    is_waiting: bool = False
    is_running: bool = False
    has_left: bool = False

    def resume(self) -> None:
        raise NotImplementedError


class Ordering:
    def __init__(self, rules: OrderRules) -> None:
        self.rules = rules
        self._running = 0
        self._ready: deque[Turn] = deque()

    def join(self, turn: Turn, last: dict[str, Any], policies: Sequence[str]) -> bool:
        """Whether it may start now. If not, it is resumed later. `last` has the session's last turn in each queue."""
        turn.queues = queues = _WHOLE_SESSION if self.rules.serial else policies
        for queue in queues:
            if ahead := last.get(queue):
                ahead.followers += ((turn, queue),)
                turn.behind |= {queue}
            last[queue] = turn
        if not turn.behind:
            if self._running < self.rules.most_running:
                self._running += 1
                turn.is_running = True
                return True
            self._ready.append(turn)
        turn.is_waiting = True
        return False

    def leave(self, turn: Turn, last: dict[str, Any]) -> None:
        if turn.has_left:
            return
        turn.has_left, turn.is_waiting = True, False
        self._running -= turn.is_running
        if turn.followers:
            self._release(turn, last)
        elif not turn.behind:
            for queue in turn.queues:
                del last[queue]
        while self._ready and self._running < self.rules.most_running:
            if (ready := self._ready.popleft()).is_waiting:
                self._running += 1
                ready.is_running, ready.is_waiting = True, False
                # Not at once, as a long queue of events that need no call would nest as deep.
                asyncio.get_running_loop().call_soon(ready.resume)

    def _release(self, turn: Turn, last: dict[str, Any]) -> None:
        # One that gave up waiting holds its followers back until those ahead of it have left.
        gone = [] if turn.behind else [turn]
        for each in gone:
            for queue in each.queues:
                if last[queue] is each:
                    del last[queue]
            for follower, queue in each.followers:
                follower.behind -= {queue}
                if not follower.behind:
                    (gone if follower.has_left else self._ready).append(follower)
