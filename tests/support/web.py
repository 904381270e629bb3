import asyncio
from typing import NamedTuple

from aiohttp import web


class Seen(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes


class Web:
    """A loopback server that records requests. `/hold` answers only once `release` is set."""

    def __init__(self):
        self.requests = []
        self.routes = {}
        self.release = asyncio.Event()

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        self.release.set()
        await self._runner.cleanup()

    @property
    def targets(self):
        return [request.target for request in self.requests]

    def redirect(self, path, location, status=302):
        async def handle(_):
            return web.Response(status=status, headers={"Location": location})

        self.routes[path] = handle

    async def _handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.requests.append(Seen(request.method, request.raw_path, headers, await request.read()))
        if request.path in self.routes:
            return await self.routes[request.path](request)
        if request.path.endswith("/hold"):
            await self.release.wait()
        return web.Response(text="hello", headers={"X-Served": "yes"})
