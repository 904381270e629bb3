import asyncio
import sqlite3

from sandhost.storage import schema, user_file
from tests.support.events import eventually, kinds, prompt, shell, workers
from tests.support.home import lua_policy

COUNT = "ctx.state.n = (ctx.state.n or 0) + 1 return { block = true, reason = tostring(ctx.state.n) }"


async def reason(host, *arguments, **fields):
    return (await host.decide(shell(*arguments, **fields))).reason


async def test_state_is_per_policy_and_session_and_outlasts_the_host(home, open_host):
    home.policy("counter", COUNT)
    home.policy("other", "assert(ctx.state.n == nil)")
    host = await open_host()
    assert [await reason(host, "ls", session) for session in "aab"] == ["1", "2", "1"]
    await host.close()
    host = await open_host()
    assert [await reason(host, "ls", session) for session in "ab"] == ["3", "2"]
    assert await reason(host, "ls", "a", agent="claude") == "1"
    assert kinds(await host.decide(shell())) == []
    assert {path.stat().st_mode & 0o077 for path in home.root.glob("sandhost.db*")} == {0}


async def test_calls_keep_their_order_behind_a_slow_rewriter(home, open_host, web):
    home.policy("slow", f'ctx.fetch("{web.url}/hold")', ["transform", f"fetch:{web.url}/"])
    home.policy("counter", {"tool:permission": COUNT, "prompt:pre": COUNT})
    host = await open_host()
    both = asyncio.gather(host.decide(shell()), host.decide(prompt()))
    await eventually(lambda: web.requests)
    web.release.set()
    assert [decision.reason for decision in await both] == ["1", "2"]


async def test_a_call_in_flight_finishes_on_the_old_code(home, open_host, web):
    home.policy("p", f'ctx.fetch("{web.url}/hold") ctx.state.n = 10 return {{ ask = true }}', [f"fetch:{web.url}/"])
    host = await open_host()
    old = asyncio.create_task(host.decide(shell()))
    await eventually(lambda: web.requests)
    home.policy("p", COUNT)
    await host.reload()
    new = asyncio.create_task(reason(host))
    assert await reason(host, "ls", "other") == "1"
    web.release.set()
    assert ((await old).verdict, kinds(await old), await new) == ("ask", [], "11")
    await eventually(lambda: len(workers()) == 1)


async def test_the_last_good_version_outlasts_the_host_but_not_its_file(home, open_host):
    path = home.policy("guard", "return { approve = true }", ["approve"])
    await (await open_host()).close()
    home.write("guard", "return {")
    host = await open_host()
    first, second, elsewhere = [await host.decide(shell("ls", session)) for session in "aab"]
    assert (first.verdict, second.messages, elsewhere.messages) == ("approve", [], first.messages)
    assert "guard.lua:1:" in first.messages[0].text

    home.configure(policies={})
    await host.refresh()
    assert kinds(await host.decide(shell())) == ["permission"]

    path.unlink()
    await host.refresh()
    assert (await host.decide(shell())).to_json() == {"verdict": "continue"}
    home.write("guard", "return {")
    await host.refresh()
    decisions = [await host.decide(event) for event in (shell(), prompt())]
    assert [(decision.verdict, kinds(decision)) for decision in decisions] == [("ask", ["load"]), ("block", ["load"])]


async def test_a_config_that_breaks_setup_keeps_the_last_good_one(home, open_host):
    for branch in ("main", 5):
        body = "return { block = true, reason = ctx.config.branch }"
        home.policy("p", body, setup="ctx.config.branch:upper()", config={"branch": branch})
        assert await reason(await open_host()) == "main"


async def test_a_broken_config_keeps_its_last_good_version(home, open_host):
    home.policy("p", "return { approve = true }", ["approve"])
    config = home.root / "config.toml"
    good = config.read_text()
    config.write_text("[policies")
    host = await open_host()
    decision = await host.decide(shell())
    assert (decision.verdict, "config.toml:1:" in decision.reason) == ("ask", True)
    config.write_text(good)
    await host.refresh()
    config.write_text("[policies")
    decision = await (await open_host()).decide(shell())
    assert (decision.verdict, "config.toml:1:" in decision.messages[0].text) == ("approve", True)


async def test_which_files_are_policies(home, open_host):
    for name in ("b", "a", "a.test", ".#a", "off"):
        home.write(name, lua_policy(""))
    (home.policies / "notes.txt").write_text("x")
    home.configure(policies={"off": {"enabled": False}, "log-edits": {"enabled": True}, "gone": {"grants": []}})
    host = await open_host()
    assert ([policy.name for policy in host.policies], host.problems) == (["a", "b", "log-edits"], [])

    home.configure(policies={"log-edit": {"enabled": True}})
    await host.refresh()
    decision = await host.decide(shell())
    assert (decision.verdict, 'did you mean "log-edits"' in decision.reason) == ("ask", True)


async def test_a_store_from_a_newer_sandhost_refuses_until_it_is_moved(home, open_host):
    home.policy("p", "")
    database = home.root / "sandhost.db"
    connection = sqlite3.connect(database)
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    host = await open_host(watch=True)
    decisions = [await host.decide(event) for event in (shell(), prompt())]
    assert [decision.verdict for decision in decisions] == ["ask", "block"]
    assert "sandhost.db" in decisions[1].reason
    database.unlink()

    async def is_mended():
        return (await host.decide(shell())).to_json() == {"verdict": "continue"}

    await eventually(is_mended)


async def test_a_migration_keeps_the_data_and_is_all_or_nothing(home, open_host, monkeypatch):
    home.policy("counter", COUNT)
    released = schema.USER_MIGRATIONS
    add = "ALTER TABLE last_good ADD COLUMN note TEXT"
    for migrations, expected in (([], ("1", 0)), ([(add, "NOT SQL")], ("2", 1)), ([(add,)], ("2", 0))):
        monkeypatch.setattr(user_file, "USER_MIGRATIONS", released + migrations)
        host = await open_host()
        decision = await host.decide(shell())
        assert (decision.reason, sum("does not work" in each.text for each in decision.messages)) == expected
        await host.close()
