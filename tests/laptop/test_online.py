"""A linked laptop, while its server answers."""

import json

from sandhost.model.results import REDACTED
from tests.agents.calls import SHELL_CALLS, hook
from tests.hydra.steps import chunk, run, update
from tests.laptop.conftest import on, to
from tests.server.conftest import COUNTER, blocking, count_in, line
from tests.support.events import OPTIONS, eventually
from tests.support.home import lua_policy

APPROVE, ASK = "return { approve = true }", 'return { ask = true, reason = "sure?" }'


def words(record):
    own = record.get("server_verdict", {})
    return record["verdict"], record.get("policy"), record.get("reported", False), own.get("verdict")


async def test_the_stricter_verdict_wins_and_is_the_servers_one_record(team, home):
    await team.start(workers=2)
    guard = on("theirs") + on("both") + on("mine", APPROVE) + on("unsure", ASK)
    await team.admin.put("guard", lua_policy(guard, ["approve"]), grants=["approve"])
    rewriter = lua_policy(on("becomes mine", to("mine")) + on("old", to("new")), ["transform"])
    await team.admin.put("rewriter", rewriter, grants=["transform"])
    home.policy("local", on("mine") + on("both") + on("theirs", APPROVE), ["approve"])
    home.policy("changer", on("becomes theirs", to("theirs")), ["transform"])

    install = ("install", "claude", "--server")
    assert "401" in (await team.run(*install, team.server.url, "--token", "wrong")).stderr
    assert "https://" in (await team.run(*install, "http://example.invalid", "--token", "x")).stderr
    assert not any((home.root / "server-cache").iterdir())
    assert 'as "laptop-17" in the tenant "acme"' in await team.link()
    await team.link("codex")
    assert (home.root / "servers.json").stat().st_mode & 0o777 == 0o600
    assert team.token not in (home.user / ".claude/settings.json").read_text()

    assert await team.shell("ls") == {}
    for command in ("theirs", "both", "becomes mine", "becomes theirs", "mine"):
        assert "not that" in await team.shell(command), command
    assert (await team.run("allow", "6")).returncode == 0
    assert (await team.shell("mine"))["hookSpecificOutput"]["permissionDecision"] == "allow"
    assert (await team.shell("old"))["hookSpecificOutput"]["updatedInput"] == {"command": "new"}
    assert "sure?" in await team.shell("unsure", "codex")
    records = await team.records(9)
    assert list(map(words, records)) == [
        ("continue", None, False, None),
        ("block", "guard", False, None),
        ("block", "guard", False, None),
        ("block", "local", True, "approve"),
        ("block", "guard", False, None),
        ("block", "local", True, "approve"),
        ("approve", "guard", False, None),
        ("continue", None, False, None),
        ("block", "guard", True, "ask"),
    ]
    assert [lift["policy"] for lift in records[6]["lifted"]] == ["local"]
    assert {(record["user"], record["release"]) for record in records} == {("laptop-17", 4)}

    for number in ("2", "3"):
        assert f"verdict of the server {team.server.url}" in (await team.run("why", number)).stdout
    assert "only its admin" in (await team.run("allow", "3")).stderr

    checked = await team.run("check", "theirs")
    assert checked.returncode == 1
    for text in ("guard: not that", "`sandhost allow` cannot lift it", 'you are "laptop-17" in the tenant "acme"'):
        assert text in checked.stdout
    assert json.loads((await team.run("check", "--json", "ls")).stdout)["verdict"] == "continue"
    assert len(await team.records(9)) == 9
    listed = {each["name"]: each for each in json.loads((await team.run("list", "--json")).stdout)}
    assert listed["local"].keys() <= listed["guard"].keys()
    assert (listed["guard"]["origin"], listed["guard"]["server"]["release"]) == ("server", 4)
    assert (
        'is reachable; you are "laptop-17" in the tenant "acme"; release 4 is live' in (await team.run("list")).stdout
    )

    assert hook(home, SHELL_CALLS["gemini"], tool_input={"command": "theirs"}) == {}
    assert "no longer go to" in (await team.run("uninstall", "claude")).stdout
    assert (await team.shell("theirs"))["hookSpecificOutput"]["permissionDecision"] == "allow"
    assert (team.cache / "profile").exists()
    await team.run("uninstall", "codex")
    await eventually(lambda: not any((home.root / "server-cache").iterdir()))


async def test_a_laptop_cannot_hide_or_forge_the_servers_verdict(team):
    await team.start()
    admin, other = team.admin, await team.admin.new_token("laptop-18")
    await admin.put("guard", lua_policy(on("theirs") + on("unsure", ASK)))
    await admin.put("rewriter", lua_policy(on("old", to("new")), ["transform"]), grants=["transform"])
    await admin.put("counter", COUNTER)

    def ask(command, verdict, **flags):
        laptop = {"outcome": {"verdict": verdict, "policy": "guard", "reason": "made up"}, **flags}
        return admin.ok("POST", "/v1/events", line(command, laptop=laptop), team.token)

    assert (await ask("theirs", "approve", is_output_only=True))["verdict"] == "block"
    assert (await ask("unsure", "block"))["verdict"] == "ask"
    assert count_in(await ask("ls", "continue", dry_run=True)) == 1
    await ask("old", "continue")
    outcome = f"/v1/events/{admin.headers['sandhost-awaits-outcome']}/outcome"
    assert await admin.ok("POST", outcome, {"verdict": "block"}, other) == {"recorded": False}
    assert await admin.ok("POST", outcome, {"verdict": "ask"}, team.token) == {"recorded": True}
    assert await admin.ok("POST", outcome, {"verdict": "block"}, team.token) == {"recorded": False}
    await ask("old", "continue")  # and no outcome follows
    assert (await admin.call("POST", "/v1/events", line(agent="sandhost-probe"), team.token))[0] == 400

    records = await team.records(4)
    assert list(map(words, records)) == [
        ("block", "guard", False, None),
        ("block", "guard", True, "ask"),
        ("ask", None, True, "continue"),
        ("continue", None, False, None),
    ]
    assert (records[0]["reason"], records[1]["server_verdict"]["reason"]) == ("not that", "sure?")

    forged = records[1] | {"user": "laptop-18", "reported": False, "time": 1e12}
    wrong = {"a": forged | {"agent": "sandhost-probe"}, "b": forged | {"hook": "?"}, "c": {}}
    for token in (team.token, team.token, other):
        answer = await admin.ok("POST", "/v1/offline/decisions", {"decisions": {"key": forged, **wrong}}, token)
        assert answer == {"taken": 1, "refused": 3}
    late = sorted((await team.records(6))[4:], key=lambda record: record["user"])
    assert [(each["user"], each["offline"], each["reported"]) for each in late] == [
        ("laptop-17", True, True),
        ("laptop-18", True, True),
    ]
    assert all("server_verdict" not in each and each["time"] < 1e11 for each in late)
    many = {"decisions": dict.fromkeys(map(str, range(201)), forged)}
    assert (await admin.call("POST", "/v1/offline/decisions", many, team.token))[0] == 400


async def test_only_offline_policies_and_the_modules_that_they_require_leave_the_server(team):
    team.operator.policy("floor", {"turn:end": "-- PRIVATE"}, config={"key": "PRIVATE"})
    await team.start()
    admin = team.admin
    modules = {"a.lua": 'return require "b"', "b.lua": "return 1", "c.lua": "return 'PRIVATE'"}
    for file, text in (modules | {"a.star": "x = 1", "c.star": "x = 'PRIVATE'"}).items():
        await admin.ok("PUT", f"/v1/policies/lib/{file}", text)
    top = """-- require "c"\n--[=[ require "c" ]=] local _ = 'require "c"', "--[[" require "a" """
    await admin.put("cached", lua_policy("", top=top), offline=True, config={"key": "shared"})
    await admin.put("kept", lua_policy("", ["redact"], 'require "c" -- PRIVATE\n'), config={"key": "PRIVATE"})
    await admin.put("off", blocking("PRIVATE"), offline=True, enabled=False)
    await admin.ok("PUT", "/v1/policies/star/settings", {"offline": True})
    starlark = '''"""it's load("c", "x")"""\n# load("c", "x")\nload("a", "x")\npolicy = {"hooks": {}}\n'''
    await admin.ok("PUT", "/v1/policies/star.star", starlark)

    profile = await admin.ok("GET", "/v1/offline", role=team.token)
    assert "PRIVATE" not in json.dumps(profile)
    policies = {each["name"]: each for each in profile["policies"]}
    assert list(policies) == ["cached", "kept", "star", "floor@operator"]
    assert list(policies["cached"]["code"]["modules"]) == ["lib/a.lua", "lib/b.lua"]
    assert list(policies["star"]["code"]["modules"]) == ["lib/a.star"]
    assert policies["floor@operator"]["hooks"] == ["turn:end"]


async def test_the_acp_proxy(team, start_editor):
    await team.start()
    await team.admin.put("guard", lua_policy(on("theirs")), offline=True)
    loud = lua_policy(
        {"message:assistant": "event.text = event.text:upper() return { transform = event }"}, ["transform"]
    )
    await team.admin.put("loud", loud, grants=["transform"])
    hider = lua_policy({"tool:post": 'return { redact = { "ex" } }'}, ["redact"])
    await team.admin.put("hider", hider, grants=["redact"], offline=True)
    assert "sandhost acp --" in await team.link("acp")
    editor = await start_editor()
    session = await editor.session()
    # Only the announcement has the command.
    announced = update("tool_call", toolCallId="c7", title="Run", kind="execute", rawInput={"command": "theirs"})
    request = {"toolCall": {"toolCallId": "c7"}, "options": OPTIONS}
    read = {"editor": "read_text_file", "path": "/a", "report": "content"}

    await editor.play(session, *map(chunk, "abc"), announced, request)
    assert editor.shown(session).startswith("ABC") and "not that" in editor.shown(session)
    assert [(each["agent"], each["verdict"]) for each in await team.records(1)] == [("acp", "block")]
    await team.server.stop()
    report = await editor.play(session, announced, request, read, run("ls"))
    assert editor.shown(session).count("not that") == 2 and editor.asked == ["Run it"]
    assert report["outcomes"] == ["no-once", f"t{REDACTED}t", "yes-always"]

    await team.run("uninstall", "acp")

    async def is_unlinked():
        await editor.play(session, run("theirs"))
        return len(editor.asked) == 2

    await eventually(is_unlinked)


async def test_hydra_subscribes_to_what_the_servers_policies_hook(team, standin):
    await team.start()
    await team.admin.put("guard", lua_policy(on("theirs")))
    await standin.start()
    chat = await standin.chat()
    await team.link("hydra")
    assert "request:session/set_mode" not in standin.intercepts
    modes = lua_policy({"mode:change": "return { block = true }"}, ["control"])
    await team.admin.put("modes", modes, grants=["control"])
    await eventually(lambda: "request:session/set_mode" in standin.intercepts)

    assert (await chat.play(run("theirs"), run("ls")))["outcomes"] == ["no-once", "yes-always"]
    await chat.request("session/set_mode", modeId="yolo")
    assert (await chat.say("hi"))["mode"] == "ask"
    assert [(each["agent"], each["verdict"]) for each in await team.records(2)] == [
        ("hydra", "block"),
        ("hydra", "continue"),
    ]
    await team.server.stop()
    assert (await chat.play(run("ls")))["outcomes"] == ["no-once"]
    assert 'needed for the policy "guard"' in chat.shown
