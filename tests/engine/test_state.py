"""A policy that keeps no state costs no lock and no read, which the host knows from its code."""

import sqlite3

from sandhost import Script
from sandhost.config.schema import DEFAULT_GUARDS
from tests.support.events import shell
from tests.support.home import lua_policy


async def test_state_is_kept_for_a_script_that_never_spells_its_name(open_host):
    body = """
    ctx.notify("info", "before")
    local kept = ctx["sta" .. "te"]
    kept.count = (kept.count or 0) + 1
    return { block = true, reason = tostring(kept.count) }"""
    host = await open_host([Script("p.lua", lua_policy(body))])
    decisions = [await host.decide(shell()) for _ in range(3)]
    assert [(each.reason, len(each.messages)) for each in decisions] == [("1", 1), ("2", 1), ("3", 1)]


async def test_a_policy_without_state_does_not_notice_that_the_table_is_gone(home, open_host):
    home.policy("plain", "local seen, state = {}, 1; seen[state] = true")
    host = await open_host()
    await host.decide(shell())
    with sqlite3.connect(host.home.database) as database:
        database.execute("ALTER TABLE state RENAME TO gone")
    decision = await host.decide(shell())
    assert (decision.verdict, decision.faults, decision.messages) == ("continue", [], [])


async def test_the_default_guards_keep_none(open_host):
    host = await open_host(DEFAULT_GUARDS)
    assert {policy.name: policy.uses_state for policy in host.policies} == dict.fromkeys(DEFAULT_GUARDS, False)
