"""The state that one event's policies keep: locked and read before their calls, and committed after them."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import cbor2

from sandhost.config.schema import MIB
from sandhost.errors import StoreError
from sandhost.model.catalogue import Hook
from sandhost.model.decisions import HOST
from sandhost.policies.call import NO_STATE
from sandhost.storage.state import Checkout
from sandhost.storage.storage import Storage
from sandhost.storage.tables import SessionKey
from sandhost.util import jsonio
from sandhost.util.jsonio import Json
from sandhost.views.history import ToolHistory

_MOST_HISTORY_BYTES = MIB
_DEEPEST_HISTORY = 256


class EventState:
    """Its generators stop for the database, which then calls `resume`. They raise `StoreError` if that is required."""

    def __init__(self, storage: Storage, names: Sequence[str], resume: Callable[[], None]) -> None:
        self.names = names
        self.error: StoreError | None = None
        self._storage = storage
        self._resume = resume
        self._checkout: Checkout | None = None

    def read(self, key: SessionKey, locks: Iterable[str]) -> Iterator[None]:
        """Without this, each state is empty and nothing is saved."""
        checkout = self._checkout = self._storage.check_out(key, self.names, locks, self._resume)
        yield
        self._note_error(checkout)

    def packed(self, policy: str) -> bytes | None:
        """None unless it is among the names."""
        if policy not in self.names:
            return None
        stored = self._checkout and self._checkout.rows.get(policy)
        return cbor2.dumps(jsonio.decode(stored.encode())) if stored else NO_STATE

    def save(self, policy: str, data: str) -> None:
        checkout = self._checkout
        if checkout and not checkout.error and data != checkout.rows.get(policy, "{}"):
            checkout.changes[policy] = data
        elif checkout:
            checkout.changes.pop(policy, None)

    def note_tool_call(self, hook: Hook, payload: Json) -> Json:
        """`ToolHistory.note` for a server, where the call's earlier updates may have gone to another process."""
        stored = self._checkout and self._checkout.rows.get(HOST)
        history = ToolHistory(jsonio.decode(stored.encode()) if stored else None)
        earlier = history.note(hook, payload)
        kept = b"{}" if jsonio.deeper_than(history.announced, _DEEPEST_HISTORY) else jsonio.encode(history.announced)
        self.save(HOST, kept.decode() if len(kept) <= _MOST_HISTORY_BYTES else "{}")
        return earlier

    def commit(self) -> Iterator[None]:
        checkout = self._checkout
        if checkout and checkout.changes:
            self._checkout = None
            self._storage.check_in(checkout, self._resume)
            yield
            self._note_error(checkout)
        else:
            self.release()

    def release(self) -> None:
        """Unlocks, and saves nothing."""
        if checkout := self._checkout:
            self._checkout = None
            checkout.changes.clear()
            self._storage.check_in(checkout)

    def _note_error(self, checkout: Checkout) -> None:
        self.error = checkout.error
        if checkout.error and self._storage.backend.is_required:
            raise checkout.error
