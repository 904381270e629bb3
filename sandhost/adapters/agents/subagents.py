"""Finds the session that a subagent belongs to, where its events name only the agent that started it."""

import asyncio
import contextlib
from collections import OrderedDict
from pathlib import Path

from sandhost import jsonio
from sandhost.errors import StoreError
from sandhost.store.store import Store

# Kept like a policy's state, under a name that no policy can have.
_STATE_NAME = "sandhost/subagent"
_MOST_REMEMBERED = 2000
_LONGEST_ID = 256


class Subagents:
    def __init__(self) -> None:
        self._sessions: OrderedDict[tuple[str, str], str] = OrderedDict()

    async def session_of(self, agent: str, subagent: str, parent: str, database: Path | None) -> str:
        """The parent may be a subagent too. With `database`, what is learnt outlives the host."""
        if len(subagent) + len(parent) > 2 * _LONGEST_ID:
            return parent
        if (session := self._sessions.get((agent, subagent))) is None:
            session = self._sessions.get((agent, parent), parent)
            if database:
                session = await asyncio.to_thread(_recall_and_save, database, agent, subagent, session)
            self._sessions[agent, subagent] = session
            if len(self._sessions) > _MOST_REMEMBERED:
                self._sessions.popitem(last=False)
        return session


def _recall_and_save(database: Path, agent: str, subagent: str, session: str) -> str:
    # The host reports a store that does not work.
    with contextlib.suppress(StoreError), contextlib.closing(Store(database)) as store:
        session = jsonio.decode(store.state((_STATE_NAME, agent, session)).encode()).get("session", session)
        store.save_state((_STATE_NAME, agent, subagent), jsonio.encode({"session": session}).decode())
    return session
