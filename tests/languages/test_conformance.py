"""One contract, two languages."""

import asyncio
import json
import sys
import textwrap

import pytest

from sandhost import Event
from tests.languages.cases import CASES, EXACT
from tests.support.events import eventually, kinds, shell, tool, workers
from tests.support.home import lua_policy, sandhost

LIBRARY = ("shell", "json", "re", "path")


@pytest.fixture(params=[".lua", ".star"])
def suffix(request):
    return request.param


@pytest.fixture
def write(home, suffix):
    """Writes the policy `subject` in the language under test. Its hook's body starts on line 2."""

    def write(lua, star, permissions=(), setup=("", "pass"), **settings):
        home.configure(policies={"subject": {"grants": list(permissions), **settings}})
        if suffix == ".lua":
            top = "".join(f'local {name} = require "sandhost.{name}" ' for name in LIBRARY)
            return home.write("subject", lua_policy(lua, permissions, top, setup[0]))
        functions = f"def on_tool(event, ctx):\n{textwrap.indent(star, '    ')}\n"
        functions += f"def setup(ctx):\n{textwrap.indent(setup[1], '    ')}\n"
        loads = "".join(f'load("sandhost/{name}", "{name}")\n' for name in LIBRARY)
        policy = (
            f'policy = {{"permissions": {list(permissions)}, "setup": setup, "hooks": {{"tool:permission": on_tool}}}}'
        )
        return home.write("subject", functions + loads + policy, suffix)

    return write


def needs_a_memory_limit(suffix):
    if suffix == ".star" and sys.platform != "linux":
        pytest.skip("only Linux stops a Starlark call at its memory limit")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
async def test_case(case, suffix, write, home, open_host, web, caplog):
    if case.expect.get("fault") == "memory":
        needs_a_memory_limit(suffix)
    lua, star, *permissions = (text.replace("URL", web.url) for text in (case.lua, case.star, *case.permissions))
    settings = {"config": {"list": ["first"]}, "limits": case.limits or {}}
    write(lua, star, permissions, **settings)
    home.write("witness", lua_policy('ctx.notify("info", "served")'))
    host = await open_host()
    assert host.problems == []
    event = Event.shell("ls", "s1", "/p", "/h")
    event.event["exact"], event.raw = EXACT, {"own": "payload"}
    decision = await host.decide(event)
    await host.close()

    expected = dict(case.expect)
    assert decision.messages.pop().text == "served"
    assert kinds(decision) == ([expected.pop("fault")] if "fault" in expected else [])
    assert expected.pop("cause", "").replace("FILE", f"subject{suffix}") in (decision.reason or "")
    seen = decision.to_json() | {
        "said": [message.text for message in decision.messages],
        "sent": web.targets,
        "logged": [record.args[1] for record in caplog.records if record.getMessage().startswith("[subject s1]")],
    }
    assert json.dumps({key: seen.get(key) for key in expected}) == json.dumps(expected)


async def test_state_outlasts_a_limit_a_reload_and_the_host(write, open_host, suffix):
    needs_a_memory_limit(suffix)
    write(
        'ctx.state.n = (ctx.state.n or 0) + 1 if event.tool.command == "grow" then local _ = ("x"):rep(1 << 30) end\n'
        "return { block = true, reason = tostring(ctx.state.n) }",
        'ctx.state["n"] = ctx.state.get("n", 0) + 1\nif event["tool"]["command"] == "grow":\n'
        '    _ = ctx.agent * (1 << 28)\nreturn {"block": True, "reason": str(ctx.state["n"])}',
    )
    host = await open_host()
    decisions = [await host.decide(shell(command)) for command in ("ls", "grow", "ls")]
    await host.reload()
    decisions.append(await host.decide(shell()))
    await host.close()
    decisions.append(await (await open_host()).decide(shell()))
    assert [kinds(each) or each.reason for each in decisions] == ["1", ["memory"], "2", "3", "4"]


async def test_a_waiting_hook_delays_no_other_session_and_ends_with_its_own(write, open_host, web):
    write(
        f'local reply = ctx.fetch("{web.url}/" .. event.tool.command)\n'
        'ctx.notify("info", json.encode({ reply.ok, ctx.signal.aborted }))',
        f'reply = ctx.fetch("{web.url}/" + event["tool"]["command"])\n'
        'ctx.notify("info", json.encode([reply["ok"], ctx.signal.aborted]))',
        [f"fetch:{web.url}/"],
    )
    host = await open_host()
    waiting = asyncio.create_task(host.decide(shell("hold", "slow")))
    await eventually(lambda: web.requests)
    assert (await host.decide(shell("quick"))).messages[0].text == "[true,false]"
    await host.decide(Event("session:close", session="slow"))
    assert (await waiting).messages[0].text == "[false,true]"


async def test_commands_keep_what_setup_gave_them(write, open_host, web, caplog):
    setup = (
        f'print("setting up") local word = ctx.fetch("{web.url}/word").body\n'
        'ctx.registerCommand({ verb = "say" }, function(call, ctx)\n'
        f'  ctx.state.n = (ctx.state.n or 0) + 1 ctx.fetch("{web.url}/said")\n'
        '  return { message = table.concat({ word, call.argv[1], ctx.state.n }, " ") } end)',
        f'print("setting up")\nword = ctx.fetch("{web.url}/word")["body"]\n'
        'def say(call, ctx):\n    ctx.state["n"] = ctx.state.get("n", 0) + 1\n'
        f'    ctx.fetch("{web.url}/said")\n'
        '    return {"message": " ".join([word, call["argv"][0], str(ctx.state["n"])])}\n'
        'ctx.registerCommand({"verb": "say"}, say)',
    )
    write(
        'ctx.registerCommand({ verb = "last" }, function() return { message = event.tool.command } end)',
        'ctx.registerCommand({"verb": "last"}, lambda call, ctx: {"message": event["tool"]["command"]})',
        [f"fetch:{web.url}/"],
        setup,
    )
    host = await open_host()
    await host.decide(shell("pwd"))
    results = [await host.run_command(verb, ["you"], Event("")) for verb in ("say", "say", "last")]
    assert [result.message for result in results] == ["hello you 1", "hello you 2", "pwd"]
    assert (web.targets, caplog.text.count("setting up")) == (["/word", "/said", "/said"], 1)


async def test_large_events_come_back_exactly(write, open_host):
    write(
        "event.moved, event.toolCall.rawInput.box = event.toolCall.rawInput.box, nil return { transform = event }",
        'event["moved"] = event["toolCall"]["rawInput"].pop("box")\nreturn {"transform": event}',
        ["transform"],
        limits={"wall_ms": 100_000},
    )
    host = await open_host()
    samples = [[{"n": n, "tags": []} for n in range(60_000)], "x" * (15 << 20), json.loads("[" * 123 + "]" * 123)]
    for value in samples:
        decision = await host.decide(tool({"rawInput": {"box": {"value": value}, "content": "é" * 5000}}))
        assert decision.faults == []
        assert json.dumps(decision.event["moved"], sort_keys=True) == json.dumps({"value": value}, sort_keys=True)
        assert decision.event["toolCall"]["rawInput"]["content"] == "é" * 5000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists what a process has mapped")
async def test_only_a_starlark_worker_has_starlark(write, open_host, suffix):
    write("", "pass")
    await open_host()
    (worker,) = workers()
    assert any("starlark" in region.path for region in worker.memory_maps()) == (suffix == ".star")
    assert worker.num_fds() == 1


def test_new_test_and_validate(home, suffix):
    assert sandhost("new", f"mine{suffix}").returncode == 0
    path = home.policies / f"mine{suffix}"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert sandhost("test", "mine").stdout == "3 passed, 0 failed\n"
    assert sandhost("--validate", path).returncode == 0
    path.write_text(path.read_text().replace("tool:permission", "tool:permision"))
    line = next(number for number, text in enumerate(path.read_text().splitlines(), 1) if "permision" in text)
    assert sandhost("--validate", path).stderr.startswith(f'{path}:{line}: unknown hook "tool:permision"; did you')


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\npolicy = {", "2: Parse error"),
        ("x = 1", "1: the file must set `policy = ...`"),
        ("policy = 1", '1: "policy" must be a dict'),
        ('\npolicy = {"hooks": []}', '2: "hooks" must be a dict, not a list'),
        ('\n\nopen("x")', "3: Variable `open` not found"),
        ('\nload("../secret.star", "x")', '2: there is no module "../secret.star"'),
        ('load("sandhost/os", "os")', "1: there is no module"),
        ('load("lib/broken", "x")', "1: lib/broken.star:2: oops"),
        ('load("lib/round.star", "x")', '1: lib/round.star:1: the module "round" loads itself'),
        ('load("lib/frozen", "items")\nitems.append(1)', "2: Immutable"),
    ],
)
def test_starlark_load_errors(home, source, message):
    (home.policies / "lib").mkdir()
    (home.root / "secret.star").write_text("x = 1")
    for name, text in (("broken", '\nfail("oops")'), ("round", 'load("round", "x")'), ("frozen", "items = []")):
        (home.policies / "lib" / f"{name}.star").write_text(text)
    path = home.write("p", source, ".star")
    assert sandhost("--validate", path).stderr.startswith(f"{path}:{message}")
