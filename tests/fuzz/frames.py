"""A worker that has been taken over sends these bytes. The host gives a decision, within the policy's grants.

The input is one byte that picks the event, then a CBOR list of frames. A member that is a list of one is packed, as
values inside frames are. What is not such a list goes to the host as it is.
"""

import asyncio
import random
from unittest import mock

import cbor2

from sandhost import Event, Host, Script
from sandhost.broker.call import Mocks, Network
from sandhost.jail.worker import Worker
from sandhost.util import jsonio
from sandhost.worker import wire
from tests.fuzz import trees
from tests.fuzz.watch import LOOP, no_internal_error
from tests.support.events import prompt, shell, tool

GRANTS = ["transform", "context", "fetch:https://api.test/v1/", "rpc:list"]
SERVERS = [{"name": "db", "env": [{"name": "KEY", "value": "hunter2"}]}]
EVENTS = [
    shell("ls"),
    tool({"kind": "execute", "rawInput": {"commands": ["a", {"command": "b", "args": ["c"]}, ["d", "e"]]}}),
    prompt("hello"),
    Event("session:new", {"cwd": "/p", "mcpServers": SERVERS}),
    Event("message:assistant", {"content": {"type": "text", "text": "hi"}}),
    Event("tool:post", {"toolCallId": "c", "rawOutput": "out"}),
]
MANIFEST = {
    "keys": {"hooks": "table", "permissions": "table"},
    "hooks": {event.hook: "function" for event in EVENTS},
    "permissions": [*GRANTS, "approve", "emit"],
}
DONE = ["done", [None], None]
ANSWERS = [{"block": True, "reason": "no"}, {"approve": True, "optionId": "yes-once"}, {"context": "note"}]
ANSWERS += [{"ask": True}, {"handled": True, "reply": [{"type": "text", "text": "hi"}]}]
CONVERSATIONS = [
    *([["done", [answer], [{"n": [1, 2.5]}]]] for answer in ANSWERS),
    [["fault", "error", "oops", 3]],
    [["tell", "log", [["info", "a"]]], ["tell", "notify", [["warn", "b"]]], ["tell", "emit", [["info", "c"]]], DONE],
    [["tell", "command", [{"verb": "go", "description": "d", "argsHint": "h"}]], DONE],
    [["ask", "raw", [{}]], ["ask", "rpc", [{"method": "list", "params": {"sessionId": "s1"}}]], DONE],
    [["ask", "fetch", [{"url": "https://api.test/v1/x", "options": {"headers": {"a": "b"}, "body": {"a": 1}}}]], DONE],
]
SEEDS = [bytes([index]) + cbor2.dumps(each) for index in (0, 2) for each in CONVERSATIONS]
SEEDS += [
    bytes([index])
    + cbor2.dumps([["done", [{"transform": event.event | {"tool": {"command": "x"}, "text": "y"}}], None]])
    for index, event in enumerate(EVENTS)
]
KEYS, VALUES = trees.parts_of([cbor2.loads(seed[1:]) for seed in SEEDS])
VALUES += [b"\xff", float("nan"), float("inf"), {1: 2}, {(): 1}, cbor2.undefined, 2**20000, cbor2.CBORSimpleValue(9)]


def _frames(data):
    try:
        return [
            wire.from_worker([cbor2.dumps(*each) if isinstance(each, list) else each for each in frame])
            for frame in cbor2.loads(data, max_depth=150)
        ]
    except Exception:
        return [data]


class _Impostor(asyncio.Transport):
    """Plays the fork server too. No process is started."""

    def __init__(self, data):
        super().__init__()
        self._frames = _frames(data)

    async def spawn(self, language, limits, cpu_usage=None):
        self._worker = Worker(limits, lambda: None)
        self._worker.connection_made(self)
        return self._worker

    def writelines(self, parts):
        operation, *fields = cbor2.loads(parts[0][wire.LENGTHS.size :])
        if operation == "load":
            LOOP.call_soon(self._worker.data_received, wire.NOTHING_DONE_BYTES)
        elif operation == "call" and fields[3] == "describe":
            LOOP.call_soon(self._worker.data_received, wire.from_worker(("done", cbor2.dumps(MANIFEST), None)))
        elif operation in ("call", "resume"):
            LOOP.call_soon(self._go_on)

    def _go_on(self):
        while self._frames and self._worker.requests:
            self._worker.data_received(self._frames.pop(0))
        if self._worker.requests:
            self._worker.connection_lost(None)
            self._worker.exited(1)

    def close(self):
        pass

    def is_closing(self):
        return False

    def abort(self):
        pass


async def _decide(event, impostor):
    mocks = Mocks()
    mocks.results = {"fetch": {"https://": {}}, "rpc": {"list": {}}}
    with mock.patch("sandhost.host.provider.Supervisor", lambda _: impostor):
        host = Host([Script("p.lua", "ctx.state", grants=GRANTS)], home="/nonexistent", network=Network(mocks=mocks))
    host.storage.has_log = True
    async with host:
        assert not host.problems
        decision = await host.decide(event)
    for call in mocks.sent:
        assert call.startswith("rpc list ") or call.split()[1].startswith("https://api.test/v1")
    return decision


def check(data):
    event = EVENTS[sum(data[:1]) % len(EVENTS)]
    with no_internal_error():
        decision = LOOP.run_until_complete(_decide(event, _Impostor(data[1:])))
    jsonio.encode(decision.to_json())
    assert decision.verdict in ("continue", "ask", "block")
    assert all(message.kind == "notify" for message in decision.messages)
    for text in (decision.reason or "", *(message.text for message in decision.messages)):
        assert not any(char < " " for char in text)
    if decision.event:
        assert decision.event.get("options") == event.event.get("options")


def mutate(data, seed):
    try:
        return data[:1] + cbor2.dumps(trees.changed(cbor2.loads(data[1:]), random.Random(seed), KEYS, VALUES))
    except Exception:
        return data
