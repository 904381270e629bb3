import asyncio
import os
import sqlite3
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from sandhost import Event, Host, SandhostError, Script, define_transformer
from tests.support.events import kinds
from tests.support.home import lua_policy

COUNT = lua_policy(
    "ctx.state.n = (ctx.state.n or 0) + 1 return { block = true, reason = ctx.config.word .. ctx.state.n }"
)


def test_importing_starts_nothing():
    code = "import sandhost, threading, psutil; [getattr(sandhost, name) for name in sandhost.__all__]"
    code += "; print(threading.active_count(), psutil.Process().children())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "1 []\n"


def test_plain_code_on_many_threads_and_nothing_is_left(home):
    (home.root / "config.toml").write_text("not for an embedded host")
    before = (threading.active_count(), psutil.Process().children(recursive=True))
    with Host([Script("count.lua", COUNT, config={"word": "n"}), "shell-guard"]) as host, ThreadPoolExecutor(8) as pool:
        reasons = pool.map(lambda _: host.decide_sync(Event.shell("ls")).reason, range(40))
        assert sorted(reasons) == sorted(f"n{number}" for number in range(1, 41))
        host.reload_sync()
        assert host.decide_sync(Event.shell("ls")).reason == "n41"
        with pytest.raises(SandhostError, match="decide_sync"):
            asyncio.run(host.decide(Event.shell("ls")))
    assert (threading.active_count(), psutil.Process().children(recursive=True)) == before
    with pytest.raises(SandhostError, match="not open"):
        host.decide_sync(Event.shell("ls"))


async def test_a_closed_host_has_let_go_of_its_store(home, open_host):
    first = await open_host()
    await first.decide(Event.shell("ls"))
    await first.close()
    # This holds up the thread in which the next host expires old records.
    other = sqlite3.connect(home.root / "sandhost.db", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    host = await open_host()
    await asyncio.sleep(0.1)
    asyncio.get_running_loop().call_later(0.3, other.rollback)
    await host.close()
    other.close()
    assert [file.path for file in psutil.Process().open_files() if file.path.startswith(str(home.root))] == []


async def test_grants_are_per_script(open_host):
    source = lua_policy("return { approve = true }", ["approve"])
    host = await open_host(
        [Script("a.lua", source), Script("b.lua", source, grants=["approve"]), Script("c.star", "x = (")]
    )
    decision = await host.decide(Event.shell("ls"))
    assert [(fault.policy, fault.kind) for fault in decision.faults] == [("a", "permission"), ("c", "load")]
    assert host.problems[0].startswith("c.star:1: Parse error")


def test_mistakes_are_raised_at_once():
    for attempt, cause in (
        (lambda: Host([Script("a.lua", "", grant=[])]), 'did you mean "grants"'),
        (lambda: Host([Script("a.lua", "", limits={"cpu_ms": -1})]), "Expected `float` > 0"),
        (lambda: define_transformer({"tool:permision": print}), 'did you mean "tool:permission"'),
    ):
        with pytest.raises(SandhostError, match=cause):
            attempt()


def test_paths_and_uuids_work(home, tmp_path):
    path = home.policy("p", "return { block = true, reason = ctx.sessionId .. ' ' .. ctx.cwd .. ' ' .. ctx.home }")
    session = uuid.uuid4()
    for policies in (path, [path], iter([path]), Script(path)):
        with Host(policies) as host:
            event = Event.shell("ls", session, tmp_path, home.user)
            assert host.decide_sync(event).reason == f"{session} {tmp_path} {home.user}"


def test_misuse_says_why():
    def refused(cause, attempt, *arguments):
        with pytest.raises(SandhostError, match=cause):
            attempt(*arguments)

    refused("list of policies, not int", Host, 5)
    refused("not NoneType", Host, [None])
    refused("`cwd` must be a string or a path", Event.shell, "ls", "s", 5)
    refused("`session` must be a string", Event.shell, "ls", None)
    with Host(["shell-guard"]) as host:
        refused("open already", host.__enter__)
        refused("takes an `Event`, not dict", host.decide_sync, {})
        assert host.decide_sync(Event.shell("ls")).verdict == "continue"
    refused("make a new `Host`", host.__enter__)
    refused("make a new `Host`", asyncio.run, host.__aenter__())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_to_open_its_own_host():
    with Host(["shell-guard"]) as host:
        if not (child := os.fork()):
            code = 1
            try:
                with pytest.raises(SandhostError, match="forked"):
                    host.decide_sync(Event.shell("ls"))
                host.__exit__()
                with Host(["shell-guard"]) as own:
                    code = own.decide_sync(Event.shell("git reset --hard")).verdict != "block"
            finally:
                os._exit(code)
        assert os.waitpid(child, 0)[1] == 0
        assert host.decide_sync(Event.shell("ls")).to_json() == {"verdict": "continue"}


async def test_python_hooks_beside_scripts(open_host, web):
    release = threading.Event()

    def on_prompt(event, ctx):
        ctx.notify("info", f"{ctx.session_id} {ctx.config['word']}")
        if event["text"] == "slow":
            release.wait(30)
        elif event["text"] == "crash":
            ctx.state["lost"] = True
            raise KeyError("oops")
        return {"context": " ".join(ctx.state)} if ctx.state else None

    async def on_tool(event, ctx):
        ctx.state["seen"] = True
        event["tool"]["command"] = "rm -rf " + (await ctx.fetch(f"http://localhost:{web.port}/"))["body"]
        return {"transform": event}

    hooks = {"prompt:pre": on_prompt, "permission:pre": on_tool}
    host = await open_host([define_transformer(hooks, policies=["shell-guard"], config={"word": "w"})])
    slow = asyncio.create_task(host.decide(Event.prompt("slow", "other")))
    rewritten = await host.decide(Event.shell("ls", cwd="/home/user"))
    assert (rewritten.policy, "/home/user/hello" in rewritten.reason) == ("shell-guard", True)
    crashed = await host.decide(Event.prompt("crash"))
    assert (crashed.verdict, kinds(crashed), "test_api.py:" in crashed.reason) == ("block", ["error"], True)
    assert (await host.decide(Event.prompt("fine"))).context == "seen"
    release.set()
    assert (await slow).messages[0].text == "other w"


async def test_a_hook_may_name_a_file_by_its_path_and_a_plain_one_cannot_call_the_host(open_host, tmp_path):
    async def reads(event, ctx):
        found = await ctx.inspect([tmp_path / "notes.txt"])
        return {"block": found["paths"][0]["exists"], "reason": (await ctx.read(tmp_path / "notes.txt"))["text"]}

    def counts(event, ctx):
        ctx.shared.add("calls", 1)

    (tmp_path / "notes.txt").write_text("hello")
    host = await open_host([define_transformer({"tool:permission": reads, "prompt:pre": counts})])
    assert (await host.decide(Event.shell("ls", cwd=tmp_path))).reason == "hello"
    (fault,) = (await host.decide(Event.prompt("hi"))).faults
    assert "test_api.py" in fault.message and "must be an `async def`" in fault.message
