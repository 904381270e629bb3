"""A host for hydra or the ACP proxy. It also asks the server, and wants the events that its policies hook."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Self

from sandhost.adapters.servers.reviews import Servers
from sandhost.engine.callbacks import Review
from sandhost.host.host import Host
from sandhost.model.events import Event
from sandhost.policies.policy import Policy

_POLL_SECONDS = 0.25


class LinkedHost(Host):
    def __init__(self, agent: str, **options: Any) -> None:
        """`agent` is its name in `servers.json`. While that has none, this is a plain host."""
        super().__init__(**options)
        self._agent = agent
        self._on_change: Callable[[], None] = lambda: None
        self._servers = Servers(self, lambda: self._on_change(), only=agent)

    async def __aenter__(self) -> Self:
        # First, so that no event is judged without it.
        self._servers.refresh()
        await super().__aenter__()
        self._chores.append(asyncio.create_task(self._follow_links()))
        return self

    async def _follow_links(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            self._servers.refresh()

    def _review_of(self, event: Event) -> Review | None:
        # A dry run is this host's own look at what the server has rewritten.
        return None if event.dry_run else self._servers.known_review(self._agent)

    def on_change(self, callback: Callable[[], None]) -> None:
        super().on_change(callback)
        self._on_change = callback

    @property
    def server_policies(self) -> Sequence[Policy]:
        remote = self._servers.remotes.get(self._agent)
        return remote.policies.policies if remote else ()

    def hooking(self, hook: str) -> Sequence[Policy]:
        own, remote = super().hooking(hook), self._servers.remotes.get(self._agent)
        return [*own, *remote.policies[hook].all.policies] if remote else own

    async def close(self, patience: float = 10) -> None:
        try:
            await super().close(patience)
        finally:
            await self._servers.close()
