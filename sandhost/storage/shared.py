"""`ctx.shared`: one policy's data across sessions. It is one row of `state`, changed under that row's lock."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from sandhost.concurrency.batcher import Batcher
from sandhost.errors import CallFailed, PolicyFault, SandhostError
from sandhost.storage.state import Checkout
from sandhost.storage.storage import Storage
from sandhost.util import jsonio

_Result = TypeVar("_Result")
# A value as JSON, and when it expires.
_Entry = tuple[msgspec.Raw, float | None]
_ROW = msgspec.json.Decoder(dict[str, _Entry])
_WHOLE_NUMBERS = range(-(1 << 63), 1 << 63)


class SharedValues:
    """The row, unpacked."""

    def __init__(self, row: str = "{}") -> None:
        self.has_changed = False
        try:
            self._entries = _ROW.decode(row)
        except msgspec.DecodeError:
            self._entries, row = {}, "{}"  # a damaged row must not fault the policy for good
        self._size = len(row.encode())
        self._now = now = time.time()
        for key in [key for key, (_, expires) in self._entries.items() if expires and expires <= now]:
            self._size -= _size_of(key, self._entries.pop(key))

    @classmethod
    def of(cls, values: jsonio.Json) -> "SharedValues":
        return cls(jsonio.encode({key: (value, None) for key, value in values.items()}).decode())

    @property
    def row(self) -> str:
        return msgspec.json.encode(self._entries).decode()

    def get(self, key: str) -> Any:
        return jsonio.decode(bytes(self._entries[key][0])) if key in self._entries else None

    def set(self, key: str, value: Any, seconds: float | None, most_bytes: float) -> None:
        self._put(key, value, seconds and self._now + seconds, most_bytes)

    def add(self, key: str, amount: float, seconds: float | None, most_bytes: float) -> float:
        before = self.get(key)
        if before is not None and type(before) not in (int, float):
            raise CallFailed("the key holds something other than a number")
        total: float = (before or 0) + amount
        if total not in _WHOLE_NUMBERS if isinstance(total, int) else abs(total) == float("inf"):
            raise CallFailed("the sum is too large")
        expires = (seconds and self._now + seconds) if before is None else self._entries[key][1]
        self._put(key, total, expires, most_bytes)
        return total

    def _put(self, key: str, value: Any, expires: float | None, most_bytes: float) -> None:
        entry = None if value is None else (msgspec.Raw(jsonio.encode(value)), expires and round(expires, 3))
        growth = _size_of(key, entry) - _size_of(key, self._entries.get(key))
        if growth > 0 and self._size + growth > most_bytes:
            raise PolicyFault("size", "ctx.shared would be larger than its limit")
        self._size += growth
        self.has_changed = True
        if entry:
            self._entries[key] = entry
        else:
            self._entries.pop(key, None)


def _size_of(key: str, entry: _Entry | None) -> int:
    return len(msgspec.json.encode({key: entry})) - 1 if entry else 0


class SharedData:
    """The calls that come together share one lock, one read and one commit."""

    def __init__(self, storage: Storage, policy: str) -> None:
        self._storage = storage
        self._policy = policy
        self._batches = Batcher(self._apply)

    async def use(self, work: Callable[[SharedValues], _Result]) -> _Result:
        """Returns once what `work` changed has been committed. Raises `StoreError`, or what `work` does."""
        result: asyncio.Future[_Result] = asyncio.get_running_loop().create_future()
        self._batches.add((work, result))
        return await result

    async def wait(self) -> None:
        await self._batches.wait()

    async def _apply(self, batch: list[tuple[Callable[[SharedValues], Any], asyncio.Future[Any]]]) -> None:
        checkout = await self._storage.checked_out(self._storage.tables.shared_key, self._policy)
        committed = asyncio.Event()
        try:
            outcomes = [] if checkout.error else self._change(checkout, [work for work, _ in batch])
        finally:
            self._storage.check_in(checkout, committed.set)
        await committed.wait()
        for (_, result), outcome in zip(
            batch, [checkout.error] * len(batch) if checkout.error else outcomes, strict=True
        ):
            if not result.done():
                result.set_exception(outcome) if isinstance(outcome, SandhostError) else result.set_result(outcome)

    def _change(self, checkout: Checkout, works: list[Callable[[SharedValues], Any]]) -> list[Any]:
        values, outcomes = SharedValues(checkout.rows.get(self._policy, "{}")), []
        for work in works:
            try:
                outcomes.append(work(values))
            except SandhostError as error:
                outcomes.append(error)
        if values.has_changed:
            checkout.changes[self._policy] = values.row
        return outcomes
