"""What the person is told about the host itself, on the hooks that come when someone is there to read."""

import contextlib

from sandhost import jsonio
from sandhost.catalogue import TOOL_PERMISSION
from sandhost.config.edit import DEFAULT_GUARDS
from sandhost.engine.loader import Loaded
from sandhost.errors import StoreError
from sandhost.store.store import Store


class LostGuards:
    """Notices when an edit or a deletion has switched guards off, even while no host was running."""

    def __init__(self, store: Store, roster_name: str) -> None:
        self.notice: str | None = None
        self._store = store
        # Kept like a policy's state, under a name that no policy can have.
        self._key = ("sandhost/guards", roster_name, "")
        self._acknowledged: list[str] | None = None
        self._active: list[str] = []

    def update(self, loaded: Loaded) -> None:
        active = [slot.name for slot in loaded.slots if TOOL_PERMISSION.name in slot.hooks and not slot.audited]
        if self._acknowledged is None:
            self._acknowledged = []
            with contextlib.suppress(StoreError):
                self._acknowledged = jsonio.decode(self._store.state(self._key).encode()).get("guards", [])
        elif active == self._active:
            return
        self._active = active
        lost = [name for name in self._acknowledged if name not in active]
        # `sandhost disable` leaves `enabled = false`. A default guard with no such line has lost its table.
        forgotten = [name for name in lost if name in DEFAULT_GUARDS and loaded.config.settings(name).enabled is None]
        if lost and not active:
            self.notice = f"no guard is active any more, so every tool call passes. Until now: {', '.join(lost)}"
        else:
            self.notice = f"config.toml no longer enables {', '.join(forgotten)}" if forgotten else None
        if self.notice:
            self.notice += f". To be guarded again, run: sandhost enable {' '.join(forgotten or DEFAULT_GUARDS)}"
        else:
            self.acknowledge()

    def acknowledge(self) -> None:
        """The person knows what is active, so the next host need not say it again."""
        if self._acknowledged != self._active:
            self._acknowledged = self._active
            self._store.save_state(self._key, jsonio.encode({"guards": self._active}).decode())


def store_notice(problem: str) -> str:
    return (
        f"{problem}. The policies still judge each call, but their state and the log are only in memory for now;"
        " `sandhost doctor` gives the way out"
    )
