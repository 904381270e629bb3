"""A worker that has been taken over sends these bytes. The host gives a decision, within the policy's grants.

The input is one byte that picks the event, then a CBOR list of frames. A member that is a list of one is packed, as
values inside frames are. What is not such a list goes to the host as it is.
"""

import asyncio
import itertools
import random
from unittest import mock

import cbor2
from msgspec.structs import replace

from sandhost import Event, Host, Script
from sandhost.broker.call import Mocks, Network
from sandhost.jail.worker import Worker
from sandhost.library.path import contains, normalise
from sandhost.util import jsonio
from sandhost.worker import wire
from tests.fuzz import trees
from tests.fuzz.watch import LOOP, no_internal_error
from tests.guards.calls import HOME, ROOT
from tests.support.events import prompt, shell, tool

GRANTS = ["transform", "context", "fetch:https://api.test/v1/", "rpc:list", "read:docs/**", "run:lint"]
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
    "permissions": [*GRANTS, "approve", "emit", "inspect", "keep", "redact"],
}
DONE = ["done", [None], None]
ANSWERS = [{"block": True, "reason": "no"}, {"approve": True, "optionId": "yes-once"}, {"context": "note"}]
ANSWERS += [{"ask": True}, {"handled": True, "reply": [{"type": "text", "text": "hi"}]}]
ANSWERS += [{"redact": ["out"]}, {"block": True, "rule": "a.b"}]
CONVERSATIONS = [
    *([["done", [answer], [{"n": [1, 2.5]}]]] for answer in ANSWERS),
    [["fault", "error", "oops", 3]],
    [["tell", "log", [["info", "a"]]], ["tell", "notify", [["warn", "b"]]], ["tell", "emit", [["info", "c"]]], DONE],
    [["tell", "command", [{"verb": "go", "description": "d", "argsHint": "h"}]], DONE],
    [["ask", "raw", [{}]], ["ask", "rpc", [{"method": "list", "params": {"sessionId": "s1"}}]], DONE],
    [["ask", "fetch", [{"url": "https://api.test/v1/x", "options": {"headers": {"a": "b"}, "body": {"a": 1}}}]], DONE],
    [["ask", "read", [{"path": "docs/a.md", "options": {"committed": True}}]], DONE],
    [["ask", "run", [{"task": "lint", "options": {"files": ["a.py", "../b"], "stdin": "text"}}]], DONE],
    *([["ask", call, [{"paths": ["a", {"path": "~/b", "exclude": ["c"]}]}]], DONE] for call in ("inspect", "keep")),
    [["ask", "shared.add", [{"key": "k", "amount": 1, "seconds": 9}]], ["ask", "allowed", [{"rule": "r"}]], DONE],
    [["ask", "shared.set", [{"key": "k", "value": [1]}]], ["ask", "shared.get", [{"key": "k"}]], DONE],
]
SEEDS = [bytes([index]) + cbor2.dumps(each) for index in (0, 2, 5) for each in CONVERSATIONS]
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

    def play(self, data):
        self._frames = _frames(data)

    def end(self):
        """A worker that is left in the middle of a frame would spoil the next input."""
        if self._worker._buffer:
            self._worker.stop("crash", "the input has ended")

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


class _Stage:
    """Opening a host takes ten times as long as an input, so many share one, each in a session of its own."""

    def __init__(self):
        self._impostor, self._mocks, self._host = _Impostor(), Mocks(), None
        self._mocks.results = {"fetch": {"https://": {}}, "rpc": {"list": {}}, "run": {"lint": {}}}
        self._numbers = itertools.count()

    async def _open(self):
        if self._host:
            await self._host.close()
        policy = Script("p.lua", "ctx.state ctx.shared", grants=GRANTS)
        with mock.patch("sandhost.host.provider.Supervisor", lambda _: self._impostor):
            self._host = Host([policy], home="/nonexistent", network=Network(mocks=self._mocks))
        self._host.storage.has_log = True
        await self._host.__aenter__()
        assert not self._host.problems

    async def decide(self, event, data):
        if (number := next(self._numbers)) % _INPUTS_PER_HOST == 0:
            await self._open()
        self._impostor.play(data)
        self._mocks.sent.clear()
        decision = await self._host.decide(replace(event, session=f"s{number}", cwd=ROOT))
        self._impostor.end()
        assert all(map(_is_granted, self._mocks.sent)), self._mocks.sent
        return decision


def _is_granted(call):
    name, subject, *_ = call.split(" ")
    if name == "read":
        path = call.removeprefix("read ").rpartition(" {")[0]
        return contains(f"{ROOT}/docs", normalise(path, ROOT, HOME))
    is_fetch = subject.startswith("https://api.test/v1") and name.isupper()
    return is_fetch or name.startswith(("shared.", "allowed")) or (name, subject) in (("rpc", "list"), ("run", "lint"))


_INPUTS_PER_HOST = 1000
_STAGE = _Stage()


def check(data):
    event = EVENTS[sum(data[:1]) % len(EVENTS)]
    with no_internal_error():
        decision = LOOP.run_until_complete(_STAGE.decide(event, data[1:]))
    jsonio.encode(decision.to_json())
    assert decision.verdict in ("continue", "ask", "block")
    assert all(message.kind == "notify" for message in decision.messages)
    for text in (decision.reason or "", *(message.text for message in decision.messages)):
        assert not any(char < " " for char in text)
    assert not decision.redacted
    if decision.event:
        assert decision.event.get("options") == event.event.get("options")


def mutate(data, seed):
    try:
        return data[:1] + cbor2.dumps(trees.changed(cbor2.loads(data[1:]), random.Random(seed), KEYS, VALUES))
    except Exception:
        return data
