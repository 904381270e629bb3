import json

import pytest

from sandhost import Event
from tests.support.events import kinds, shell
from tests.support.home import lua_policy, sandhost


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


async def test_a_copy_keeps_nulls_empty_lists_and_order(home, open_host):
    top = """local function copy(value)
      if type(value) ~= "table" then return value end
      local result = {}
      for key, item in pairs(value) do result[key] = copy(item) end
      return result
    end"""
    body = """
        assert(not event.none and not event.list[2] and #event.list == 3)
        local list, result = event.list, copy(event)
        table.insert(list, 1, "first")
        result.list = list
        return { transform = result }"""
    home.policy("copier", {"plan:update": body}, ["transform"], top=top)
    event = {"z": 1, "none": None, "inner": {"b": [], "a": {}, "none": None}, "list": [1, None, 3]}
    decision = await (await open_host()).decide(Event("plan:update", event))
    assert json.dumps(decision.event) == json.dumps(event | {"list": ["first", 1, None, 3]})


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        ("ctx.state.me = { ctx.state }", "error", "ctx.state.me[1] contains itself"),
        ("ctx.state.call = print", "error", "ctx.state.call is a function"),
        ('ctx.state.seen = { [1] = "a", ["1"] = "b" }', "error", "ctx.state.seen has 1 as a key"),
        ("ctx.state.seen = { [true] = 1 }", "error", "ctx.state.seen has a boolean as a key"),
        ("ctx.state.gaps = { 1, nil, 3 }", "error", "ctx.state.gaps has"),
        ('ctx.state.text = { "\\xff" }', "error", "ctx.state.text[1] is not valid UTF-8"),
        ('ctx.state["\\xff"] = 1', "error", "ctx.state has a key that is not valid UTF-8"),
        ("ctx.state.ratio = 0 / 0", "error", "ctx.state.ratio is not a finite number"),
        ("ctx.state = 5", "error", "ctx.state must be a table"),
        ('ctx.state.all = ("x"):rep(1 << 20)', "size", "ctx.state is larger than the limit"),
        ("for _ = 1, 200 do ctx.state = { ctx.state } end", "size", "nested deeper than the limit of 128"),
        ("local bomb = {} for _ = 1, 60 do bomb = { bomb, bomb } end return { block = bomb }", "size", "the result is"),
        ("error(setmetatable({}, { __index = error, __tostring = error }))", "error", "with a table value"),
        ('error(("x"):rep(5 << 20))', "error", "xxx"),
        ("error()", "error", "with a nil value"),
        ("return setmetatable({}, { __index = { block = true }, __pairs = error })", "error", "may return nothing"),
    ],
)
async def test_a_value_that_cannot_leave_is_named(outcome, body, kind, cause):
    decision = await outcome(body)
    assert (decision.verdict, kinds(decision)) == ("ask", [kind])
    assert cause in decision.reason
    assert len(decision.reason) <= 1000
    assert decision.reason.endswith("sandhost disable subject)")


async def test_events_just_under_the_limits_pass(home, open_host):
    home.configure(limits={"event_mib": 1})
    home.policy("mark", {"prompt:pre": "event.seen = true return { transform = event }"}, ["transform"])
    host = await open_host()
    text = {"type": "text", "text": "x" * ((1 << 20) - 100)}
    for event in ({"deep": nested(127)}, {"prompt": [text]}):
        assert (await host.decide(Event("prompt:pre", event))).event == event | {"seen": True}
    for event in ({"deep": nested(128)}, {"prompt": [text, text]}):
        decision = await host.decide(Event("prompt:pre", event))
        assert (decision.verdict, kinds(decision)) == ("block", ["size"])


async def test_a_reason_is_one_harmless_line(outcome):
    decision = await outcome(r'return { block = true, reason = "a\r\nb\27[2J\u{202E}\u{9B}\xc3" .. ("c"):rep(5000) }')
    assert (decision.verdict, len(decision.reason) <= 1000, decision.reason[-2:]) == ("block", True, "c…")
    assert decision.reason.startswith("a b�[2J���ccc")


@pytest.mark.parametrize("line", ['("x"):rep(1000)', '""'])
async def test_a_flood_of_text_is_cut_with_one_notice(outcome, caplog, line):
    decision = await outcome(f'local s = {line} for _ = 1, 50000 do print(s) ctx.notify("info", s) end')
    logged = [record.args[1] for record in caplog.records if record.levelname == "INFO"]
    assert kinds(decision) == []
    assert sum(map(len, logged)) + sum(len(message.text) for message in decision.messages) <= 64 << 10
    assert 0 < len(logged) <= 2048
    assert caplog.text.count("is cut") == 1


def test_a_log_line_cannot_be_forged(home):
    path = home.write(
        "forger", lua_policy(r'print("a\n2030-01-01 ERROR [other] b\27[0m\u{85}\u{2028}\u{2066}", 1, nil)')
    )
    event = {"hook": "tool:permission", "session": "s\n1", "event": shell().event}
    (line,) = sandhost("run", path, stdin=json.dumps(event)).stderr.splitlines()
    assert line.endswith("Z INFO    [forger s 1] a 2030-01-01 ERROR [other] b�[0m��� 1 nil")


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("said = count(pairs(event))", "4"),
        ("said = count(next, event)", "4"),
        ("said = rawget(event, 'sessionId')", "agent-1"),
        ("said = getmetatable(event)", "nil"),
        ("setmetatable(event, {}) said = event.sessionId", "agent-1"),
        ("rawset(event, 'sessionId', 'mine') said = event.options and event.sessionId", "mine"),
        ("event.sessionId = nil said = event.options and event.sessionId", "nil"),
        ("event.tool = nil said = event.tool or count(pairs(event))", "3"),
        ("said = require('sandhost.json').encode(event):match('agent%-1')", "agent-1"),
        ("said = setmetatable({}, { __index = event }).sessionId", "agent-1"),
    ],
)
async def test_an_event_is_a_plain_table_however_it_is_first_read(outcome, body, said):
    count = "local function count(...) local n = 0 for _ in ... do n = n + 1 end return n end"
    assert (await outcome(f"{count} local said {body} return {{ ask = true, reason = tostring(said) }}")).reason == said
