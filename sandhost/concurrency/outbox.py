"""Joins what one turn of the event loop writes to a socket, as each write costs a system call and wakes the reader."""

import asyncio

# So that the reader works on the first while the writer makes the next.
_MOST_HELD = 4


class Outbox:
    def __init__(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.is_closing = transport.is_closing
        self._loop = asyncio.get_running_loop()
        self._held: list[bytes] = []

    def write(self, data: bytes) -> None:
        if not self._held:
            self._loop.call_soon(self.flush)
        self._held.append(data)
        if len(self._held) >= _MOST_HELD:
            self.flush()

    def write_now(self, *parts: bytes) -> None:
        self._held += parts
        self.flush()

    def flush(self) -> None:
        held, self._held = self._held, []
        if held and not self.is_closing():
            self.transport.writelines(held)
