"""A reverse proxy that serves a server under a path prefix, and that a test can make slow or broken."""

import asyncio
import contextlib

import aiohttp
from aiohttp import web
from yarl import URL

PREFIX = "/tools/sandhost"


class Held:
    def __init__(self, words):
        self.words = words
        self.arrived, self.released = asyncio.Event(), asyncio.Event()


class Proxy:
    def __init__(self, upstream):
        self._upstream = upstream
        self._held = []
        # The status with which it answers `/v1/` itself, in HTML.
        self.fails_with = None

    async def __aenter__(self):
        self._client = aiohttp.ClientSession()
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}{PREFIX}/"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._client.close()

    @contextlib.contextmanager
    def holding(self, words):
        """Keeps back the answers to URLs that have these words. Gives an event, set when it has the first."""
        self._held.append(held := Held(words))
        try:
            yield held.arrived
        finally:
            self._held.remove(held)
            held.released.set()

    async def _handle(self, request):
        if not request.path.startswith(PREFIX):
            return web.Response(status=404)
        if self.fails_with and "/v1/" in request.path:
            return web.Response(status=self.fails_with, text="<h1>Proxy</h1>", content_type="text/html")
        url = URL(self._upstream + (request.raw_path.removeprefix(PREFIX) or "/"), encoded=True)
        async with self._client.get(url, headers=request.headers) as answer:
            response = web.Response(status=answer.status, body=await answer.read(), headers=answer.headers)
        for held in [each for each in self._held if each.words in request.raw_path]:
            held.arrived.set()
            await held.released.wait()
        return response
