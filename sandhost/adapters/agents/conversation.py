"""What the adapter remembers of one session between an agent's hook calls."""

import asyncio
import time
from collections import deque
from collections.abc import Hashable

from sandhost.decisions import Decision, Message

# The second event for a call follows the first at once, unless the person is asked in between.
_REPEAT_SECONDS = 120
_MOST_SIGHTINGS = 64
_MOST_MESSAGES = 20
_MOST_PATHS = 10_000


class Sighting:
    """One thing that happened in the agent, which may be reported to sandhost several times."""

    def __init__(self, key: Hashable, source: Hashable) -> None:
        self.key = key
        # How the call looks once its rewrite has been applied.
        self.rewritten_key: Hashable = None
        self.sources = {source}
        self.time = time.monotonic()
        self.decision: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()


class Conversation:
    def __init__(self) -> None:
        self._sightings: deque[Sighting] = deque(maxlen=_MOST_SIGHTINGS)
        self._policies: object = None
        self._edited: set[int] = set()
        # Held until an event comes on which the agent can take them.
        self.context = ""
        self.messages: deque[Message] = deque(maxlen=_MOST_MESSAGES)

    def sight(self, key: Hashable, source: Hashable, policies: object) -> tuple[Sighting, bool]:
        """Returns the sighting, and whether it is new. A source reports a thing once, so its repeat is a new thing."""
        if policies is not self._policies:
            self._sightings.clear()
            self._policies = policies
        oldest = time.monotonic() - _REPEAT_SECONDS
        while self._sightings and self._sightings[0].time < oldest:
            self._sightings.popleft()
        for sighting in reversed(self._sightings):
            if key in (sighting.key, sighting.rewritten_key) and source not in sighting.sources:
                sighting.sources.add(source)
                return sighting, False
        self._sightings.append(Sighting(key, source))
        return self._sightings[-1], True

    def unsee(self, sighting: Sighting, error: BaseException) -> None:
        """For one that could not be judged: its repeats fail too, and a new try starts afresh."""
        sighting.key = None
        sighting.decision.set_exception(error if isinstance(error, Exception) else RuntimeError("not judged"))
        sighting.decision.exception()

    def first_edits(self, paths: list[str]) -> list[str]:
        if len(self._edited) > _MOST_PATHS:
            self._edited.clear()
        new = [path for path in paths if hash(path) not in self._edited]
        self._edited.update(map(hash, new))
        return new
