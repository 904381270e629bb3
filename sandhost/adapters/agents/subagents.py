"""Finds the session that a subagent belongs to, where its events name only the agent that started it."""

from collections import OrderedDict

from sandhost.storage.storage import Storage
from sandhost.util import jsonio

# Kept like a policy's state, under a name that no policy can have.
_STATE_NAME = "sandhost/subagent"
_MOST_REMEMBERED = 2000
_LONGEST_ID = 256


class Subagents:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._sessions: OrderedDict[tuple[str, str], str] = OrderedDict()

    async def session_of(self, agent: str, subagent: str, parent: str) -> str:
        """The parent may be a subagent too."""
        if len(subagent) + len(parent) > 2 * _LONGEST_ID:
            return parent
        if (session := self._sessions.get((agent, subagent))) is None:
            session = self._sessions.get((agent, parent)) or await self._stored(agent, parent) or parent
            await self._stored(agent, subagent, session)
            self._sessions[agent, subagent] = session
            if len(self._sessions) > _MOST_REMEMBERED:
                self._sessions.popitem(last=False)
        return session

    async def _stored(self, agent: str, subagent: str, new: str | None = None) -> str | None:
        checkout = await self._storage.checked_out(self._storage.tables.session_key(agent, subagent), _STATE_NAME)
        if new is not None and not checkout.error:
            checkout.changes[_STATE_NAME] = jsonio.encode({"session": new}).decode()
        self._storage.check_in(checkout)
        session: str | None = jsonio.decode(checkout.rows.get(_STATE_NAME, "{}").encode()).get("session")
        return session
