"""First come, first served. Unlike a lock, this queue gives out a place without waiting for it."""

import asyncio
from collections import deque
from collections.abc import Generator


class _NoWait:
    def __await__(self) -> Generator[None]:
        yield from ()


# For a caller with nobody ahead of it: awaiting this returns at once.
NO_WAIT = _NoWait()
Ticket = asyncio.Future[None] | _NoWait


class WaitQueue:
    """Await the ticket from `join`, and in any case `leave` with it."""

    __slots__ = ("_width", "tickets")

    def __init__(self, width: int = 1) -> None:
        """`width` are served at once."""
        self._width = width
        self.tickets: deque[Ticket] = deque()

    def join(self) -> Ticket:
        ticket = NO_WAIT if len(self.tickets) < self._width else asyncio.get_running_loop().create_future()
        self.tickets.append(ticket)
        return ticket

    def leave(self, ticket: Ticket) -> None:
        tickets = self.tickets
        tickets.remove(ticket)
        if len(tickets) >= self._width:
            served = tickets[self._width - 1]
            if not isinstance(served, _NoWait) and not served.done():
                served.set_result(None)

    async def pass_through(self) -> None:
        """Waits for everyone who is in the queue now."""
        if self.tickets:
            ticket = self.join()
            try:
                await ticket
            finally:
                self.leave(ticket)
