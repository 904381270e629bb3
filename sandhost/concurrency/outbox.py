"""Joins what one turn of the event loop writes to a socket, as each write costs a system call and wakes the reader."""

import asyncio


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

    def write_now(self, *parts: bytes) -> None:
        self._held += parts
        self.flush()

    def flush(self) -> None:
        held, self._held = self._held, []
        if held and not self.is_closing():
            self.transport.writelines(held)
