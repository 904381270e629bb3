"""Steps that the scenarios share."""

import asyncio
import contextlib
import re
import uuid

from aiohttp.web import Response

from tests.support.events import eventually

# It only keeps a broken test from hanging.
PATIENCE_SECONDS = 20


def new_session():
    return uuid.uuid4().hex


def soon(work):
    return asyncio.wait_for(work, PATIENCE_SECONDS)


async def words(send, session):
    """What has been added to the session's state. `send` is the client's `ask` or `prompt`."""
    answer = await soon(send("show=words", session))
    found = re.search(r"words\((.*?)\)", answer.reason)
    assert found, answer
    return found[1].split(",")[:-1]


async def logged(client, session, hook="tool:permission"):
    return await client.records(session=session, hook=hook)


async def logged_verdicts(client, session, hook="tool:permission"):
    return [record["verdict"] for record in await logged(client, session, hook)]


async def let_others_pass(client):
    """Gives an event that was just sent every chance to be answered, if nothing holds it."""
    session = new_session()
    for _ in range(5):
        assert (await soon(client.ask("ls", session))).verdict == "continue"


class Gate:
    """A URL that shows when a policy gets to it, and keeps the policy waiting until it is opened."""

    def __init__(self, web, is_open=False):
        self._web, self._path = web, f"/{uuid.uuid4().hex}"
        self._opened = asyncio.Event()
        web.routes[self._path] = self._wait
        # What a command or a prompt says to send a policy here.
        self.order = f"fetch={web.url}{self._path}"
        if is_open:
            self.open()

    async def _wait(self, _):
        await self._opened.wait()
        return Response()

    def open(self):
        self._opened.set()

    @property
    def is_reached(self):
        return self._path in self._web.targets

    async def reached(self):
        await eventually(lambda: self.is_reached, PATIENCE_SECONDS)


@contextlib.asynccontextmanager
async def waiting(web, send, session, orders=""):
    """Gives the task of an event whose policy has obeyed `orders` and is in `fetch`, until the block ends."""
    gate = Gate(web)
    task = asyncio.create_task(send(f"{orders} {gate.order}", session))
    try:
        await gate.reached()
        yield task
    finally:
        gate.open()
        await soon(task)


async def under_way(web, send, session, orders):
    """The task of an event that a policy has begun to judge."""
    gate = Gate(web, is_open=True)
    task = asyncio.create_task(send(f"{orders} {gate.order}", session))
    await gate.reached()
    return task
