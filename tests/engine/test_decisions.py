import itertools
import random

import pytest

from sandhost import Event, Message, SandhostError
from sandhost.model.catalogue import HOOKS
from tests.support.events import kinds, prompt, shell, tool

RETURNS = {
    "block": '{ block = true, reason = "r" }',
    "ask": "{ ask = true }",
    "approve": "{ approve = true }",
    "handled": '{ handled = true, reply = { { type = "text", text = "hi" } } }',
    "transform": "{ transform = event }",
    "context": '{ context = "c" }',
}
ALL = ["approve", "transform", "context", "emit", "control"]
TO_LS = 'event.tool.command = "ls" return { transform = event }'


async def test_each_hook_takes_exactly_its_returns(home, open_host):
    body = f"return ({{ {', '.join(f'{name} = {value}' for name, value in RETURNS.items())} }})[event.methodId]"
    home.policy("any", dict.fromkeys(HOOKS, body), ALL)
    host = await open_host()
    for hook, shape in itertools.product(HOOKS.values(), RETURNS):
        decision = await host.decide(Event(hook.name, {"methodId": shape}))
        if shape in hook.returns:
            verdict = "continue" if shape in ("transform", "context") else shape
            assert (decision.verdict, kinds(decision)) == (verdict, []), (hook.name, shape)
        else:
            is_fault = bool(hook.returns) and not hook.drops_other_values
            assert (decision.verdict, kinds(decision)) == (hook.on_fault, ["error"] * is_fault)
    with pytest.raises(SandhostError, match='did you mean "tool:post"'):
        await host.decide(Event("tool:psot"))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        *((value, "may return nothing") for value in ("true", "false", '"block"', "{}", '{ reason = "r" }', "{ 1 }")),
        ("{ blok = true }", 'did you mean "block"'),
        ("{ block = false }", '"block" must be true'),
        ("{ block = true, approve = true }", "both approve and block"),
        ("{ block = true, reason = {} }", '"reason" must be a string'),
        ('{ approve = true, reply = "x" }', '"reply" does not go with "approve"'),
        ("{ transform = event.tool }", "must be the whole event"),
    ],
)
async def test_any_other_return_is_a_fault(home, open_host, value, cause):
    home.policy("odd", f"ctx.state.ran = assert(not ctx.state.ran, 'state was saved') return {value}", ALL)
    host = await open_host()
    for _ in range(2):
        decision = await host.decide(shell())
        assert (decision.verdict, kinds(decision), cause in decision.reason) == ("ask", ["error"], True)


async def test_the_strictest_answer_wins_and_the_first_among_equals(home, open_host):
    body = """
        local shape = event.plan[ctx.config.index]
        if shape == "error" then error("oops") elseif shape ~= "continue" then return { [shape] = true } end"""
    for index in range(4):
        home.policy(f"p{index}", body, ["approve"], config={"index": index + 1})
    host = await open_host()
    ranked = ["continue", "approve", "error", "ask", "block"]
    rng = random.Random(7)
    for _ in range(150):
        plan = rng.choices(ranked, weights=[6, 3, 1, 1, 1], k=4)
        decision = await host.decide(Event("tool:permission", {"plan": plan}))
        top = max(plan, key=ranked.index)
        assert decision.verdict == top.replace("error", "ask")
        assert decision.policy == (None if top == "continue" else f"p{plan.index(top)}")
        assert len(decision.faults) == plan.count("error")


async def test_rewriters_run_first_and_guards_see_the_final_event(home, open_host):
    home.policy("a-guard", "return { ask = true, reason = event.tool.command }")
    for name in "cb":
        home.policy(name, f'event.tool.command = event.tool.command .. " -{name}" return {{ transform = event }}', ALL)
    decision = await (await open_host()).decide(shell("ls"))
    assert decision.reason == "ls -b -c"
    assert decision.event == shell("ls -b -c").event


async def test_an_approval_is_for_the_final_event_only(home, open_host):
    home.policy("a", "return { approve = true }", ALL)
    home.policy("b", TO_LS, ALL)
    host = await open_host()
    assert [(await host.decide(shell(command))).verdict for command in ("ls", "pwd")] == ["approve", "continue"]


async def test_each_command_of_a_call_is_judged(home, open_host):
    body = """
        ctx.notify("info", event.tool.command)
        if event.tool.command:find("^rm") then return { block = true } end
        if event.tool.command:find("^ls") then return { approve = true } end"""
    home.policy("guard", body, ["approve"])
    home.policy("other", 'if event.tool.command == "pwd" then return { approve = true } end', ["approve"])
    host = await open_host()
    for commands, verdict in (
        (["ls", "ls -l"], "approve"),
        (["ls", "pwd"], "approve"),
        (["ls", "make"], "continue"),
        (["ls", "rm x"], "block"),
    ):
        decision = await host.decide(tool({"kind": "execute", "rawInput": {"commands": commands}}))
        assert (decision.verdict, [message.text for message in decision.messages]) == (verdict, commands)
    too_many = await host.decide(tool({"kind": "execute", "rawInput": {"commands": [f"ls {n}" for n in range(300)]}}))
    assert (too_many.verdict, kinds(too_many)) == ("ask", ["size", "size"])


async def test_what_an_agent_cannot_do_becomes_a_block(home, open_host):
    home.policy("p", f'if event.tool.command == "?" then return {{ ask = true, reason = "hm" }} end {TO_LS}', ALL)
    host = await open_host()
    asked = await host.decide(shell("?", can_ask=False))
    rewritten = await host.decide(shell("pwd", can_rewrite=False))
    assert (asked.verdict, asked.reason, rewritten.verdict, rewritten.event) == ("block", "hm", "block", None)


async def test_contexts_are_joined_up_to_the_limit(home, open_host):
    home.policy("a", {"prompt:pre": 'return { context = "first", block = true }'}, ALL)
    home.policy("b", {"prompt:pre": 'return { context = ("é"):rep(60000) }'}, ALL)
    assert (await (await open_host()).decide(prompt())).context == "first\n\n" + "é" * 49_993


@pytest.mark.parametrize(
    ("hook", "body", "permission", "verdict"),
    [
        ("tool:permission", "return { approve = true }", "approve", "continue"),
        ("tool:permission", 'return { context = "c" }', "context", "continue"),
        ("tool:permission", 'return { block = true, context = "c" }', "context", "block"),
        ("tool:permission", "return { transform = event }", "transform", "ask"),
        ("tool:permission", 'pcall(ctx.emit, "hi")', "emit", "ask"),
        ("prompt:pre", 'return { handled = true, reply = "hi" }', "emit", "block"),
        ("session:cancel", "return { block = true }", "control", "continue"),
        ("mode:change", "return { block = true }", "control", "continue"),
    ],
)
async def test_a_permission_must_be_asked_for_and_granted(home, open_host, hook, body, permission, verdict):
    body = f'assert(not ctx.granted("{permission}") and ctx.granted("explain")) {body}'
    for asked, granted in (([permission], []), ([], [permission])):
        home.policy("p", {hook: body}, asked, grants=granted)
        host = await open_host()
        first, second = await host.decide(Event(hook)), await host.decide(Event(hook))
        assert (first.verdict, kinds(first), kinds(second), first.context) == (
            verdict,
            ["permission"],
            ["permission"],
            None,
        )
        assert f"sandhost grant p {permission}" in first.faults[0].message
        told = [first.reason, *(message.text for message in first.messages)]
        assert (told.count(first.faults[0].message), second.messages) == (1, [])


@pytest.mark.parametrize(
    ("on_fault", "verdicts"),
    [(None, "ask block continue continue"), ("continue", "continue " * 4), ("block", "block block block continue")],
)
async def test_every_kind_of_fault_gives_the_configured_verdict(home, open_host, web, on_fault, verdicts):
    faults = {
        "error": "error()",
        "cpu": "while true do end",
        "memory": 'local _ = ("x"):rep(1 << 30)',
        "deadline": f'ctx.fetch("{web.url}/hold")',
        "size": 'ctx.state.x = ("x"):rep(2 << 20)',
        "permission": 'ctx.emit("x")',
    }
    body = " ".join(f'if event.kind == "{kind}" then {code} end' for kind, code in faults.items())
    hooks = ("tool:permission", "prompt:pre", "message:assistant", "session:idle")
    settings = {"limits": {"cpu_ms": 30, "wall_ms": 1200}} | ({"on_fault": on_fault} if on_fault else {})
    home.policy("p", dict.fromkeys(hooks, body), [f"fetch:{web.url}/"], **settings)
    host = await open_host()
    for hook, verdict in zip(hooks, verdicts.split(), strict=True):
        for kind in faults:
            decision = await host.decide(Event(hook, {"kind": kind}))
            assert (decision.verdict, kinds(decision)) == (verdict, [kind])


async def test_audit_mode_records_and_does_not_apply(home, open_host):
    home.policy("a", f'ctx.emit("x") {TO_LS}', ALL, mode="audit")
    home.policy("b", 'return { block = true, reason = event.tool.command, context = "c" }', ALL, mode="audit")
    home.policy("c", 'error("oops")', mode="audit")
    decision = (await (await open_host()).decide(shell("pwd"))).to_json()
    assert decision.keys() == {"verdict", "faults", "audit"}
    assert decision["verdict"] == "continue"
    assert [(entry["policy"], entry["verdict"]) for entry in decision["audit"]] == [
        ("a", "transform"),
        ("b", "block"),
        ("c", "ask"),
    ]


async def test_ctx(home, open_host):
    body = """
        local count = 0
        for _ in pairs(ctx.config) do count = count + 1 end
        assert(count == 2 and next(ctx.config.list) == 1 and #ctx.config.list == 2 and ctx.granted("emit"))
        ctx.state.copy = ctx.config
        ctx.notify("warn", table.concat({ ctx.sessionId, ctx.cwd, ctx.home, ctx.agent, ctx.raw().own }, " "))
        ctx.emit(table.concat(ctx.config.list, "\\n") .. ctx.config.day)"""
    home.policy("p", {"permission:pre": body}, ["emit"], setup="assert(not ctx.sessionId and not ctx.cwd)")
    (home.root / "config.toml").write_text(
        '[policies.p]\ngrants = ["emit"]\nconfig = { list = ["a", "b"], day = 2030-01-02 }'
    )
    decision = await (await open_host()).decide(shell(agent="sypha", raw={"own": "payload"}))
    assert decision.messages == [
        Message("p", "notify", "warn", "s1 /home/user/project /home/user sypha payload"),
        Message("p", "emit", "info", "a\nb2030-01-02"),
    ]
