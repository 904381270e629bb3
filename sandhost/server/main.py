"""Listens, and on SIGTERM drains."""

import asyncio
import contextlib
import resource
import signal
import ssl
from collections.abc import Awaitable, Callable

from aiohttp import web

from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.logs import log
from sandhost.server.database import Database
from sandhost.server.exchange import SLOW_CLIENT_SECONDS
from sandhost.server.replica import Replica
from sandhost.server.routes import application

_DRAIN_SECONDS = 25
# Longer than load balancers keep an idle connection.
_KEEPALIVE_SECONDS = 75


class _Doorman:
    """Ends a connection that does not finish the head of its first request, which aiohttp would wait for for ever."""

    def __init__(self) -> None:
        self._waiting: set[web.RequestHandler] = set()

    def admit(self, connection: web.RequestHandler) -> web.RequestHandler:
        self._waiting.add(connection)
        asyncio.get_running_loop().call_later(SLOW_CLIENT_SECONDS, self._expire, connection)
        return connection

    def _expire(self, connection: web.RequestHandler) -> None:
        if connection in self._waiting:
            self._waiting.discard(connection)
            connection.force_close()

    @web.middleware
    async def notice(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        self._waiting.discard(request.protocol)
        return await handler(request)


def tls_context(certificate: str, key: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise BadInput(f"cannot use the TLS certificate {certificate} with its key: {error}") from None
    return context


async def serve(home: Home, database: Database, host: str, port: int, tls: ssl.SSLContext | None) -> None:
    loop = asyncio.get_running_loop()
    # Each worker and each client takes a descriptor.
    with contextlib.suppress(ValueError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    replica, doorman = Replica(home, database), _Doorman()
    app = application(replica)
    app.middlewares.append(doorman.notice)
    runner = web.AppRunner(
        app,
        access_log=None,
        auto_decompress=False,
        keepalive_timeout=_KEEPALIVE_SECONDS,
        shutdown_timeout=_DRAIN_SECONDS,
    )
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, replica.draining.set)
    loop.add_signal_handler(signal.SIGHUP, replica.reload_soon)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(replica.close)
        await replica.start()
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        connect = runner.server
        assert connect
        listener = await loop.create_server(lambda: doorman.admit(connect()), host, port, ssl=tls, backlog=1024)
        stack.callback(listener.close)
        shown = f"[{host}]" if ":" in host else host
        log.info("listening on %s://%s:%d", "https" if tls else "http", shown, listener.sockets[0].getsockname()[1])
        await replica.draining.wait()
        log.info("draining")
