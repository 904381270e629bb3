"""The transformer's process: connect, load, reconnect, and obey signals."""

import asyncio
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

import uvloop

from sandhost.adapters.hydra.link import DaemonLink, TokenRefused
from sandhost.adapters.hydra.transformer import Transformer
from sandhost.adapters.servers.linked_host import LinkedHost
from sandhost.broker.call import Network
from sandhost.config.definitions import Transformer as Definition
from sandhost.config.finders import Given
from sandhost.errors import DaemonError, SandhostError
from sandhost.host.host import Host
from sandhost.util.logs import log, log_to_stderr

_BACK_OFF_SECONDS = (0.05, 2.0)
# The daemon kills a transformer three seconds after it asks it to stop.
_PATIENCE_SECONDS = 2
# Tells the daemon that a restart would not help.
_EXIT_MISCONFIGURED = 78


async def _stay_connected(link: DaemonLink, transformer: Transformer) -> None:
    loop = asyncio.get_running_loop()
    shortest, longest = _BACK_OFF_SECONDS
    pause, last_problem = shortest, ""
    while True:
        started = loop.time()
        try:
            await link.serve_once(transformer.coverage.reconnected)
            problem, last_problem = "the connection to the daemon closed", ""
        except TokenRefused:
            raise
        except DaemonError as error:
            problem = str(error)
        if problem != last_problem:
            log.warning("%s; until it is back, the daemon lets everything through", problem)
        last_problem = problem
        pause = shortest if loop.time() - started > longest else min(2 * pause, longest)
        await asyncio.sleep(pause)


async def serve(link: DaemonLink, policies: Sequence[Given] | None = None) -> None:
    """With no `policies`, runs the user's."""
    loop = asyncio.get_running_loop()
    options: dict[str, Any] = {"watch": True, "network": Network(link)}
    host = LinkedHost("hydra", **options) if policies is None else Host(policies, **options)
    transformer = Transformer(host, link)
    link.receive = transformer.receive
    host.on_change(transformer.coverage.changed)

    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    loop.add_signal_handler(signal.SIGHUP, lambda: transformer.spawn(host.reload()))

    # The socket opens while policies load, as `setup` may call the daemon.
    tasks = [asyncio.create_task(_stay_connected(link, transformer)), asyncio.create_task(stopping.wait())]
    try:
        await host.__aenter__()
        log.info("sandhost is running as process %d", os.getpid())
        tasks.append(asyncio.create_task(transformer.coverage.keep_subscribed()))
        tasks.append(asyncio.create_task(transformer.coverage.keep_polling()))
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in ended:
            task.result()
    finally:
        for task in tasks[1:]:
            task.cancel()
        await host.close(_PATIENCE_SECONDS)
        await transformer.stop()
        tasks[0].cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await link.close()


def run_transformer(definition: Definition | None = None) -> None:
    """Runs as a hydra-acp transformer until it is told to stop. With no `definition`, runs the user's policies."""
    log_to_stderr()
    code = _EXIT_MISCONFIGURED
    try:
        link = DaemonLink(os.environ)
        code = 1
        uvloop.run(serve(link, [definition] if definition else None))
    except SandhostError as error:
        log.error("%s", error)
        sys.exit(code)
