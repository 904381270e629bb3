"""`sandhost acp`: starts the agent, stands between it and the editor, and leaves nothing running."""

import asyncio
import contextlib
import os
import signal
import stat
import subprocess
import sys
from collections.abc import Awaitable, Sequence

from sandhost.adapters.acp.peer import Peer
from sandhost.adapters.acp.proxy import Proxy
from sandhost.adapters.servers.linked_host import LinkedHost
from sandhost.errors import BadInput
from sandhost.host.host import Host

# How long the agent gets at each step of being asked, told and made to end.
_GRACE_SECONDS = 3


async def _first(*waits: Awaitable[object], timeout: float | None = None) -> None:
    futures = [asyncio.ensure_future(wait) for wait in waits]
    await asyncio.wait(futures, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    for future in futures:
        future.cancel()


def _signal_group(process: subprocess.Popen[bytes], number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


async def _settle(proxy: Proxy) -> None:
    deadline = asyncio.get_running_loop().time() + _GRACE_SECONDS
    while proxy.held and (left := deadline - asyncio.get_running_loop().time()) > 0:
        await asyncio.wait(proxy.held, timeout=left)


async def run_proxy(command: Sequence[str]) -> int:
    """Returns the agent's exit status."""
    for stream in (sys.stdin, sys.stdout):
        mode = os.fstat(stream.fileno()).st_mode
        if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or stream.isatty()):
            raise BadInput("`sandhost acp` talks to an editor, so its input and output must be pipes")
    signal.signal(signal.SIGHUP, lambda *_: None)
    # In a group of its own, so that what it starts ends with it.
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
    try:
        async with LinkedHost("acp", watch=True) as host:
            await _relay(host, process)
    finally:
        _signal_group(process, signal.SIGKILL)
    code = process.wait()
    return code if code >= 0 else 128 - code


async def _relay(host: Host, process: subprocess.Popen[bytes]) -> None:
    loop = asyncio.get_running_loop()
    editor, agent = Peer("editor", lambda: host.event_bytes), Peer("agent", lambda: host.event_bytes)
    proxy = Proxy(host, editor, agent)
    told_to_stop, exited = asyncio.Event(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, told_to_stop.set)
    loop.add_signal_handler(signal.SIGHUP, lambda: proxy.spawn(host.reload(), 0))
    loop.run_in_executor(None, process.wait).add_done_callback(lambda _: exited.set())

    assert process.stdin and process.stdout
    # Both ways out exist before anything is read.
    await editor.connect_output(sys.stdout.buffer)
    await agent.connect_output(process.stdin)
    await agent.connect_input(process.stdout)
    await editor.connect_input(sys.stdin.buffer)
    await _first(
        editor.read_closed.wait(),
        editor.write_closed.wait(),
        agent.read_closed.wait(),
        exited.wait(),
        told_to_stop.wait(),
    )

    if not (exited.is_set() or told_to_stop.is_set()):
        await _settle(proxy)
        agent.finish_writing()
        await _first(exited.wait(), told_to_stop.wait(), timeout=_GRACE_SECONDS)
    for number in (signal.SIGTERM, signal.SIGKILL):
        _signal_group(process, number)
        await _first(exited.wait(), timeout=_GRACE_SECONDS)

    # What the agent wrote before it ended still reaches an editor that reads slowly.
    await _first(agent.read_closed.wait(), timeout=_GRACE_SECONDS)
    if agent.is_paused:
        await _first(agent.read_closed.wait(), editor.write_closed.wait(), told_to_stop.wait())
    await _settle(proxy)
    proxy.close_sessions()
    await _settle(proxy)
    editor.finish_writing()
    await _first(editor.write_closed.wait(), told_to_stop.wait())
