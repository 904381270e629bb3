import asyncio
import inspect

import psutil

from sandhost import Event
from sandhost.jail import launch

OPTIONS = [
    {"optionId": "yes-always", "name": "Always allow", "kind": "allow_always"},
    {"optionId": "yes-once", "name": "Allow", "kind": "allow_once"},
    {"optionId": "no-always", "name": "Never", "kind": "reject_always"},
    {"optionId": "no-once", "name": "Reject", "kind": "reject_once"},
]


def shell_call(command, call_id="c1"):
    return {"toolCallId": call_id, "title": "Run it", "kind": "execute", "rawInput": {"command": command}}


def tool(call, session="s1", **fields):
    payload = {"sessionId": "agent-1", "toolCall": {"toolCallId": "c1", **call}, "options": OPTIONS}
    return Event("tool:permission", payload, session, "/home/user/project", "/home/user", **fields)


def shell(command="ls", session="s1", **fields):
    return tool(shell_call(command), session, **fields)


def prompt(text="hello", session="s1", **fields):
    return Event("prompt:pre", {"sessionId": "agent-1", "prompt": [{"type": "text", "text": text}]}, session, **fields)


def kinds(decision):
    return [fault.kind for fault in decision.faults]


async def eventually(condition, seconds=30):
    """Waits for something to become true. The limit only keeps a broken test from hanging."""
    async with asyncio.timeout(seconds):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.01)


def _is_fork_server(process):
    return launch.FORK_SERVER in process.cmdline()


def fork_server(host_pid=None):
    (server,) = (child for child in psutil.Process(host_pid).children() if _is_fork_server(child))
    return server


def workers(host_pid=None):
    return fork_server(host_pid).children()
