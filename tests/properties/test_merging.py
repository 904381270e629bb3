"""Jailed policies answer as each event tells them to. The decision is held against the rules of docs/policies.md."""

import random

import pytest

from sandhost import Script
from tests.support.events import tool
from tests.support.home import lua_policy

EVERYTHING = ["approve", "context", "transform"]
OBEY = """
    local order = event.plan[ctx.config.name][event.tool.command:sub(1, 1)]
    if order == "error" then error("as planned") end
    if order == "context" then return { context = ctx.config.name } end
    if order == "transform" then
      event.tool.command = event.tool.command .. ctx.config.name
      return { transform = event }
    end
    if order ~= "continue" then return { [order] = true } end"""
ORDERS = {"continue": 10, "approve": 8, "context": 2, "transform": 2, "error": 1, "ask": 1, "block": 1}


def expected(policies, plan, commands, can_ask, can_rewrite):
    """The verdict, the commands as they would run, and the contexts."""
    texts, approved, verdicts, contexts = {command: command for command in commands}, set(), set(), []
    for name, settings in sorted(policies.items(), key=lambda item: "transform" not in item[1]["grants"]):
        grants, counts = settings["grants"], settings["mode"] == "enforce"
        for command in commands:
            order = plan[name][command]
            if order == "error" or (order == "transform" and order not in grants):
                verdicts |= {settings["on_fault"] or "ask"} if counts else set()
                break
            if counts and order in ("ask", "block"):
                verdicts.add(order)
            elif counts and order in grants:
                if order == "transform":
                    texts[command] += name
                    approved.clear()
                elif order == "approve":
                    approved.add(command)
                elif name not in contexts:
                    contexts.append(name)
    is_rewritten = list(texts.values()) != commands
    if "block" in verdicts or ("ask" in verdicts and not can_ask) or (is_rewritten and not can_rewrite):
        return "block", None, contexts
    verdict = "ask" if "ask" in verdicts else "approve" if approved == set(commands) else "continue"
    return verdict, list(texts.values()) if is_rewritten else None, contexts


@pytest.mark.parametrize("seed", range(12))
async def test_the_decision_follows_the_rules(open_host, seed):
    chance = random.Random(seed)
    policies = {
        name: {
            "grants": [grant for grant in EVERYTHING if chance.random() < 0.65],
            "mode": chance.choice(["enforce"] * 5 + ["audit"]),
            "on_fault": chance.choice([None, None, "continue", "block"]),
        }
        for name in "wxyz"[: chance.randint(2, 4)]
    }
    source = lua_policy(OBEY, EVERYTHING)
    host = await open_host(
        [Script(f"{name}.lua", source, config={"name": name}, **settings) for name, settings in policies.items()]
    )
    for _ in range(150):
        commands = list("abc"[: chance.choice([1, 1, 2, 3])])
        plan = {
            name: dict(zip("abc", chance.choices([*ORDERS], ORDERS.values(), k=3), strict=True)) for name in policies
        }
        abilities = {"can_ask": chance.random() < 0.8, "can_rewrite": chance.random() < 0.8}
        event = tool({"kind": "execute", "rawInput": {"commands": commands}}, **abilities)
        event.event["plan"] = plan
        decision = await host.decide(event)
        rewritten = decision.event and decision.event["toolCall"]["rawInput"]["commands"]
        found = decision.verdict, rewritten, (decision.context or "").split()
        assert found == expected(policies, plan, commands, **abilities), (policies, plan, commands, abilities)
