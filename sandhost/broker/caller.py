"""What a call to the host knows of the hook that makes it."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from sandhost.model.events import Event
from sandhost.storage.storage import Storage


class Caller:
    """These defaults are those of a call outside any session, such as `setup`."""

    session: str | None = None
    event: Event | None = None
    storage: Storage | None = None
    # What ends a call that waits.
    abort: asyncio.Event | None = None
    # The project's root, and whether the session's folders may be on this machine.
    root: str | None = None
    on_disk = False
    # A dry run, or a policy in audit mode: the call must leave no trace.
    is_trial = False
    # When the session's tool calls ran, as pairs of seconds since the epoch.
    activity: Sequence[Sequence[float]] = ()

    @property
    def seconds_left(self) -> float:
        """Until the hook's time limit."""
        return 0

    @property
    def summary(self) -> str:
        """The tool call that is being judged, in a line."""
        return ""

    @property
    def done(self) -> dict[str, Any]:
        """By kind of call: what it has done so far for this event, for any policy."""
        return {}

    async def is_allowed(self, rule: str) -> bool:
        """Whether the person has lifted this rule of the policy for the call."""
        return False

    def running_task(self, seconds: float) -> AbstractContextManager[tuple[float, asyncio.Event]]:
        """Holds the time limits of the session's hooks meanwhile. Gives the task's own, and the signal to end it."""
        raise NotImplementedError
