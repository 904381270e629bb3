"""Serves the page on loopback until it is told to stop, and opens a browser on it."""

import asyncio
import contextlib
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator
from pathlib import Path

from aiohttp import web

from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.storage.sqlite import Sqlite
from sandhost.storage.storage import Backend, Storage
from sandhost.storage.tables import UserTables
from sandhost.storage.user_file import UserFile
from sandhost.ui.routes import Routes


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise BadInput(f"cannot listen on port {port}: {cause}. Without --port, a free one is chosen") from None


def _has_desktop() -> bool:
    """With none, `webbrowser` would start a text browser in this terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


@contextlib.contextmanager
def _browser_on(address: str) -> Iterator[None]:
    """Every user can read a browser's arguments. So it is given a private file, which leads on to the address."""
    with tempfile.NamedTemporaryFile("w", prefix="sandhost-ui-", suffix=".html") as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={address}"><title>sandhost</title>')
        file.flush()
        # With some browsers, the call returns only when they end.
        threading.Thread(target=webbrowser.open, args=(Path(file.name).as_uri(),), daemon=True).start()
        yield


async def serve(home: Home, port: int, opens_browser: bool, announce: Callable[[str], None]) -> None:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    token = secrets.token_urlsafe(32)
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(port))
        backend = Backend(Sqlite(UserFile(home.database, mends=False)), is_required=False)
        stack.push_async_callback(backend.close)
        application = Routes(home, Storage(backend, UserTables()), token).application()
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener).start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/#token={token}"
        announce(address)
        if opens_browser and _has_desktop():
            stack.enter_context(_browser_on(address))
        await stopped.wait()
