"""What the adapter remembers of one session between an agent's hook calls."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Hashable

from sandhost.adapters.agents.dialect import Moment
from sandhost.adapters.agents.handover import Handover
from sandhost.adapters.agents.identities import Identity
from sandhost.adapters.context import PendingContext
from sandhost.model.decisions import Decision, Message

# The second event for a call follows the first at once, unless the person is asked in between.
_REPEAT_SECONDS = 120
_MOST_SIGHTINGS = 64
_MOST_MESSAGES = 20
_MOST_PATHS = 10_000


class Sighting:
    """One thing that happened in the agent, which may be reported to sandhost several times."""

    def __init__(self, moment: Moment, identity: Identity, source: Hashable) -> None:
        self.moment = moment
        self.identity = identity
        # How it looks once its rewrite has been applied.
        self.rewritten: Identity | None = None
        self.sources = {source}
        self.time = time.monotonic()
        self.decision: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()

    def is_of(self, identity: Identity) -> bool:
        return identity.matches(self.identity) or identity.matches(self.rewritten)


class Conversation:
    def __init__(self) -> None:
        self._sightings: dict[Moment, deque[Sighting]] = defaultdict(lambda: deque(maxlen=_MOST_SIGHTINGS))
        self._sources: dict[Moment, set[Hashable]] = defaultdict(set)
        self._policies: object = None
        self._edited: set[int] = set()
        # Held until an event comes on which the agent can take them.
        self.context = PendingContext()
        self.messages: deque[Message] = deque(maxlen=_MOST_MESSAGES)
        # The text that has just sent the agent back to work, if the agent will report that as a prompt.
        self.resumed_with = ""
        # sandhost's plugin has been heard from, and so will ask about each output.
        self.has_plugin = False
        self.handover = Handover()

    def hear_plugin(self) -> None:
        if not self.has_plugin:
            # The outputs so far were judged as ones that cannot be changed.
            self._sightings[Moment.AFTER_TOOL].clear()
        self.has_plugin = True

    def is_echo(self, prompt: str) -> bool:
        """Whether this is that report. An agent joins the texts of all its hooks."""
        text, self.resumed_with = self.resumed_with, ""
        return bool(text) and text in prompt

    def sight(self, moment: Moment, identity: Identity, source: Hashable, policies: object) -> tuple[Sighting, bool]:
        """Returns the sighting, and whether it is new. A source reports a thing once, so its repeat is a new thing."""
        if policies is not self._policies:
            self._sightings.clear()
            self._policies = policies
        sightings, sources, oldest = self._sightings[moment], self._sources[moment], time.monotonic() - _REPEAT_SECONDS
        while sightings and sightings[0].time < oldest:
            sightings.popleft()
        sources.add(source)
        for sighting in reversed(sightings) if len(sources) > 1 else ():
            if source not in sighting.sources and sighting.is_of(identity):
                sighting.sources.add(source)
                if sighting.identity.whole is None and identity.matches(sighting.identity):
                    sighting.identity = identity
                return sighting, False
        if moment is Moment.AFTER_TOOL:
            # A call that has run has used up its verdict.
            call, newest_first = identity._replace(output=b""), reversed(self._sightings[Moment.BEFORE_TOOL])
            self._forget(next((each for each in newest_first if each.is_of(call)), None))
        sightings.append(Sighting(moment, identity, source))
        return sightings[-1], True

    def _forget(self, sighting: Sighting | None) -> None:
        if sighting and sighting in (sightings := self._sightings[sighting.moment]):
            sightings.remove(sighting)

    def unsee(self, sighting: Sighting, error: BaseException) -> None:
        """For one that could not be judged: its repeats fail too, and a new try starts afresh."""
        self._forget(sighting)
        sighting.decision.set_exception(error if isinstance(error, Exception) else RuntimeError("not judged"))
        sighting.decision.exception()

    def first_edits(self, paths: list[str]) -> list[str]:
        if len(self._edited) > _MOST_PATHS:
            self._edited.clear()
        new = [path for path in paths if hash(path) not in self._edited]
        self._edited.update(map(hash, new))
        return new
