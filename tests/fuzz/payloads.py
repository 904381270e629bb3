"""An agent sends these bytes. Each reader answers or names the cause, and a call that it cannot read is refused.

The first byte picks the agent. The rest goes to its hook, and to the reader of event lines.
"""

import json
import random

from sandhost import Host, define_transformer
from sandhost.adapters.agents.adapter import HookAdapter
from sandhost.adapters.agents.dialects import DIALECTS, identify
from sandhost.adapters.agents.events import HookCall
from sandhost.adapters.lines import read_event, write_decision
from sandhost.errors import BadInput
from sandhost.model.catalogue import HOOKS
from sandhost.util import jsonio
from tests.agents.calls import AGENT_OF, PAYLOADS
from tests.fuzz import trees
from tests.fuzz.watch import LOOP, no_internal_error
from tests.support.events import prompt, shell

AGENTS = sorted(DIALECTS)
DIFF = {"type": "diff", "path": "a", "newText": "b"}
LINES = [
    {"hook": "tool:permission", "event": shell().event, "id": 1, "cwd": "/p", "home": "/h", "session": "s"},
    {"hook": "prompt:pre", "event": prompt().event, "agent": "a"},
    {
        "hook": "tool:start",
        "event": {"toolCallId": "c", "kind": "edit", "locations": [{"path": "a"}], "content": [DIFF]},
    },
    {
        "hook": "tool:post",
        "event": {"toolCallId": "c", "kind": "fetch", "title": "http://a", "rawOutput": {"text": "t"}},
    },
    {"hook": "session:new", "event": {"mcpServers": [{"env": [{"name": "a", "value": "b"}], "headers": {"c": "d"}}]}},
    {"hook": "auth:required", "event": {"methodId": "m", "key": "k"}},
]
SEEDS = [b"\0" + json.dumps(line).encode() for line in LINES]
for path in sorted(PAYLOADS.glob("*/*.json")):
    agent = AGENT_OF.get(path.parent.name, path.parent.name)
    SEEDS += [bytes([AGENTS.index(agent)]) + path.read_bytes()] if agent in AGENTS else []
KEYS, VALUES = trees.parts_of([json.loads(seed[1:]) for seed in SEEDS])
VALUES += [*HOOKS, "\ud800"]


async def _rewrite(event, ctx):
    ctx.raw()
    if "command" in event.get("tool", {}):
        event["tool"]["command"] += " x"
    elif "text" in event:
        event["text"] += " x"
    return {"transform": event}


async def _refuse(event, ctx):
    return {"block": True}


async def _observe(event, ctx):
    pass


def _host(hooks):
    host = Host([define_transformer(dict.fromkeys(HOOKS, _observe) | hooks)])
    host.storage.has_log = True
    return LOOP.run_until_complete(host.__aenter__())


REWRITING = _host({name: _rewrite for name, hook in HOOKS.items() if "transform" in hook.returns})
REFUSING = _host({"tool:permission": _refuse, "prompt:pre": _refuse})


def _goes_on(dialect, name, fields):
    """Qwen Code sends an empty prompt, which nobody typed, each time that it gives the model a tool's result."""
    is_prompt = (dialect.agent, name) == ("qwen", "UserPromptSubmit") and isinstance(fields, dict)
    return is_prompt and "submitted_prompt" not in fields and not fields.get("prompt")


async def _answer(agent, data):
    call = HookCall(agent, "", "user", "/p", "/h", data)
    jsonio.encode(await HookAdapter(REWRITING).answer(call))
    answer = await HookAdapter(REFUSING).answer(call)
    try:
        fields = jsonio.decode(data)
    except BadInput:
        fields = None
    dialect, name = identify(agent, "", fields if isinstance(fields, dict) else None, data)
    if (on := dialect.events.get(name)) and on.moment.is_gate and on.deny and not _goes_on(dialect, name, fields):
        assert answer != (on.neutral or dialect.neutral), (dialect.agent, name, data)
    try:
        event, event_id = read_event(data, 2000, None)
    except BadInput:
        return
    write_decision(await REWRITING.decide(event), event_id)
    if event.hook in ("tool:permission", "prompt:pre"):
        assert (await REFUSING.decide(event)).verdict in ("block", "ask")


def check(data):
    with no_internal_error():
        LOOP.run_until_complete(_answer(AGENTS[sum(data[:1]) % len(AGENTS)], data[1:]))


def mutate(data, seed):
    try:
        return data[:1] + json.dumps(trees.changed(json.loads(data[1:]), random.Random(seed), KEYS, VALUES)).encode()
    except (ValueError, RecursionError):
        return data
