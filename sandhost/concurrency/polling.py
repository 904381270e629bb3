"""Keeps the event loop awake for an answer that is about to come, as waking up takes longer than a short call."""

import asyncio
from collections.abc import Sized
from time import perf_counter

_LONGEST_SECONDS = 0.00015


class Poller:
    def __init__(self) -> None:
        self._pending: Sized | None = None
        self._until = 0.0

    def poll_while(self, pending: Sized) -> None:
        """Until `pending` is empty. A second call meanwhile ends it, as those that are at work then need the cores."""
        if self._pending is None:
            self._pending, self._until = pending, perf_counter() + _LONGEST_SECONDS
            asyncio.get_running_loop().call_soon(self._poll)
        else:
            self._until = 0

    def _poll(self) -> None:
        if self._pending and perf_counter() < self._until:
            asyncio.get_running_loop().call_soon(self._poll)
        else:
            self._pending = None
