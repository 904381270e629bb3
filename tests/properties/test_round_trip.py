"""Whatever a policy leaves alone comes back exactly."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandhost import Event, Host, Script, define_transformer
from sandhost.util import jsonio
from tests.support.events import tool
from tests.support.home import lua_policy, sandhost
from tests.support.values import exactly, examples, json_values

EDGES = [None, False, [], {}, {"a": None}, 2**63 - 1, -(2**63), 2**64 - 1, -(2**64), 1.0, -0.0, "\0é😀"]
LENGTHS = ["x" * length for length in (23, 24, 255, 256, 65535, 65536)]
# Moving the value keeps the host from mending it by comparison with the original.
MOVE = "ctx.state.box, event.moved, event.box = event.box, ctx.state.box return { transform = event }"
MOVERS = {
    ".lua": lua_policy({"plan:update": MOVE}, ["transform"]),
    ".star": """
def move(event, ctx):
    event["moved"] = ctx.state.get("box")
    ctx.state["box"] = event.pop("box")
    return {"transform": event}

policy = {"permissions": ["transform"], "hooks": {"plan:update": move}}
""",
}


@pytest.mark.parametrize("suffix", MOVERS)
async def test_through_an_event_the_state_and_a_restart(home, open_host, suffix):
    home.write("mover", MOVERS[suffix], suffix)
    home.configure(policies={"mover": {"grants": ["transform"]}})
    values = [EDGES, LENGTHS, *examples(json_values)]
    boxes = {f"s{number}": {"value": value, "list": [value]} for number, value in enumerate(values)}
    async with Host() as first:
        for session, box in boxes.items():
            assert (await first.decide(Event("plan:update", {"box": box}, session))).faults == []
    second = await open_host()
    for session, box in boxes.items():
        decision = await second.decide(Event("plan:update", {"box": {}}, session))
        assert exactly(decision.event["moved"]) == exactly(box)


@pytest.mark.parametrize("suffix", MOVERS)
def test_through_json_lines(home, suffix):
    boxes = [{"value": value} for value in (EDGES, *examples(json_values), None)]
    lines = "\n".join(json.dumps({"hook": "plan:update", "event": {"box": box}}) for box in boxes)
    done = sandhost("run", home.write("mover", MOVERS[suffix], suffix), "--allow", "transform", stdin=lines)
    moved = [json.loads(line)["event"]["moved"] for line in done.stdout.split("\n")[1:-1]]
    assert exactly(moved) == exactly(boxes[:-1])


async def append(event, ctx):
    event["tool"]["command"] += "!"
    return {"transform": event}


APPENDERS = {
    "Lua": Script(
        "a.lua",
        lua_policy('event.tool.command = event.tool.command .. "!" return { transform = event }', ["transform"]),
    ),
    "Starlark": Script(
        "a.star",
        'def add(event, ctx):\n    event["tool"]["command"] += "!"\n    return {"transform": event}\n'
        'policy = {"permissions": ["transform"], "hooks": {"tool:permission": add}}',
    ),
    "Python": define_transformer({"tool:permission": append}),
}


@pytest.mark.parametrize("language", APPENDERS)
async def test_a_long_text_is_rewritten_in_one_of_its_places_only(open_host, language):
    host = await open_host([APPENDERS[language]], allow=["transform"])
    for text in ("é" * 65535, "é" * 65536, "x" * (10 << 20)):
        event = tool({"title": text, "kind": "execute", "rawInput": {"before": [text], "command": text, "n": 2**70}})
        decision = await host.decide(event)
        assert decision.faults == []
        call = event.event["toolCall"]
        assert decision.event["toolCall"] == call | {"rawInput": call["rawInput"] | {"command": text + "!"}}


def depth(value):
    if not isinstance(value, (dict, list)):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@given(json_values, st.integers(1, 12), st.integers(0, 14), st.sampled_from([0, 100]))
def test_the_depth_check_is_exact(value, wrappings, limit, width):
    for level in range(wrappings):
        value = [value, *["x"] * width] if level % 2 else {"key": value}
    assert jsonio.deeper_than(value, limit) == (depth(value) > limit)
