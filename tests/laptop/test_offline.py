"""A linked laptop whose server is stopped, hung, behind a broken network, or has revoked its token."""

import json
import signal
import time
from urllib.parse import urlsplit

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from sandhost import Event, Host
from sandhost.adapters.servers import Servers, contact, undelivered
from sandhost.adapters.servers.linking import link_agent
from sandhost.model.results import REDACTED
from sandhost.storage.records import LoggedTool, Record
from tests.laptop.conftest import REFUSE, on
from tests.server.conftest import blocking
from tests.support.events import eventually
from tests.support.home import lua_policy

POWERS = """
if event.tool.command ~= "powers" then return end
local seen = { ctx.read("/etc/hostname").ok, ctx.run("touch").ok, ctx.inspect({ "/" }).ok, ctx.granted("approve") }
for index = 1, 4 do seen[index] = tostring(seen[index]) end
return { block = true, reason = table.concat(seen, " ") .. " " .. tostring(ctx.granted("fetch:URL")) }
"""


async def test_a_stopped_server(team, home, web):
    url = f"{web.url}/"
    team.operator.configure(quotas={"fetch": [url]})
    team.operator.policy("floor", on("floor"), offline=True)
    await team.start()
    admin = team.admin
    await admin.ok("PUT", "/v1/policies/lib/words.lua", 'return "cached words"')
    counting = "ctx.state.n = (ctx.state.n or 0) + 1 return { block = true, reason = 'call ' .. ctx.state.n }"
    guard = on("theirs", "return { block = true, reason = words .. ctx.config.mark }") + on("count", counting)
    await admin.put("guard", lua_policy(guard, top='local words = require "words"'), offline=True, config={"mark": "!"})
    grants = ["read:/**", "run:touch", "inspect", f"fetch:{url}"]
    await admin.put("greedy", lua_policy(POWERS.replace("URL", url), [*grants, "approve"]), offline=True, grants=grants)
    await admin.put("trial", blocking("only an audit"), mode="audit")
    await admin.put("watcher", lua_policy({"tool:post": ""}))
    await admin.ok("PUT", "/v1/policies/shell-guard/settings", {"enabled": True, "offline": True})
    # Nothing of the laptop's own settings may reach a policy of the server.
    home.configure(tasks={"touch": {"command": ["touch", str(home.user / "ran")]}})
    home.policy("greedy", "", ["approve"])
    home.policy("guard", "", mode="audit")
    assert "work goes on" in await team.link()
    assert team.cache.stat().st_mode & 0o077 == (team.cache / "profile").stat().st_mode & 0o077 == 0

    await team.server.stop()
    began = time.time()
    assert (await team.prompt(), await team.shell("ls"), await team.output("text")) == ({}, {}, None)
    assert "cached words!" in await team.shell("theirs")
    why = (await team.run("why", "2")).stdout
    assert "this machine's copy" in why
    assert "floor@operator" in await team.shell("floor")
    assert "shell-guard" in await team.shell("git push --force origin main")
    powers = await team.send("claude-code/PreToolUse-Bash", tool_input={"command": "powers"}, cwd=str(home.user))
    assert "false false false false false" in json.dumps(powers) and not (home.user / "ran").exists()
    assert "call 1" in await team.shell("count")
    await team.run("stop")
    assert "call 2" in await team.shell("count")
    listed = (await team.run("list")).stdout
    assert "is offline" in listed and "8 undelivered decisions" in listed
    await team.run("stop")

    # As if the answer to a delivery had been lost.
    waiting = {file: file.read_bytes() for file in team.cache.glob("undelivered/*")}
    ended = time.time()
    await team.restart()
    assert await team.prompt() == {}
    await team.delivered()
    for file, data in waiting.items():
        file.write_bytes(data)
    assert "undelivered" not in (await team.run("list")).stdout
    records = await team.records(7)
    assert [each["verdict"] for each in records] == ["continue", *["block"] * 6]
    assert all(began < each["time"] < ended and each["user"] == "laptop-17" and each["offline"] for each in records)
    # The address that the developer was given leads the admin to that stop.
    search = urlsplit(why.split()[-1]).fragment
    assert (await admin.ok("GET", f"/v1{search}"))["decisions"][-1] == records[1]

    # One call is enough to learn of a release.
    await admin.put("prompts", lua_policy({"prompt:pre": ""}))
    await admin.put("hider", lua_policy({"tool:post": ""}, ["redact"]), grants=["redact"])
    assert await team.shell("ls") == {}
    await team.server.stop()
    refusal = (await team.prompt())["reason"]
    assert all(text in refusal for text in ("does not answer", '"prompts"', "Reconnect", "offline = true"))
    assert (await team.shell("ls"), await team.output("text")) == ({}, REDACTED)
    doctor = await team.run("doctor")
    assert doctor.returncode == 1 and "prompts are refused, for prompts" in doctor.stdout
    assert doctor.stdout.count("FAIL") == 1

    profile = team.cache / "profile"
    text = profile.read_text()
    for damaged in (text.replace('["prompt:pre"]', "[]"), text[:-9], "", None):
        profile.unlink() if damaged is None else profile.write_text(damaged)
        assert "no copy" in (await team.prompt())["reason"] and "no copy" in await team.shell("ls")


async def test_a_hung_server_costs_one_time_out_and_a_revoked_token_is_not_offline(team, home):
    await team.start()
    await team.admin.put("guard", lua_policy(on("theirs")), offline=True)
    await team.link()
    await team.link("gemini")
    assert await team.shell("before") == {}
    team.server.process.send_signal(signal.SIGSTOP)
    try:
        assert await team.shell("first") == {}
        assert "not that" in await team.shell("theirs") and await team.prompt() == {}
        assert await team.shell("last") == {}
    finally:
        team.server.process.send_signal(signal.SIGCONT)
    await team.delivered()
    assert await team.shell("after") == {}
    records = await team.records(5)
    assert [(*each["tool"]["commands"], each.get("offline", False)) for each in records] == [
        ("before", False),
        ("first", True),
        ("theirs", True),
        ("last", True),
        ("after", False),
    ]
    assert {each["release"] for each in records} == {2}
    assert [each["duration_ms"] > 7000 for each in records[2:4]] == [False, False]

    await team.server.stop()
    assert await team.shell("meanwhile") == {}
    await team.run("stop")
    await team.restart()
    await team.admin.ok("DELETE", "/v1/tokens/laptop-17")
    what_to_do = f"sandhost install claude --server {team.server.url}"
    assert what_to_do in await team.shell("ls")
    assert "not that" not in (team.cache / "profile").read_text()
    await team.server.stop()
    await team.run("stop")
    assert what_to_do in await team.shell("ls") and what_to_do in (await team.prompt())["reason"]
    doctor = await team.run("doctor")
    assert doctor.returncode == 1 and "has revoked" in doctor.stdout and what_to_do in doctor.stdout

    await team.restart()
    team.token = await team.admin.new_token("laptop-17")
    await team.link()
    assert await team.shell("again") == {}
    # What waited is delivered although another agent still has the old token, and that one is told of itself.
    assert "run: sandhost install gemini" in await team.shell("ls", "gemini")
    await team.link("gemini")
    assert [each["tool"]["commands"] for each in (await team.records(7))[5:]] == [["meanwhile"], ["again"]]


class Gateway:
    """A proxy in front of the server, which can answer in its place."""

    def __init__(self, team):
        self._team = team
        self.instead = lambda request, body: None
        self.paths = []

    async def handle(self, request):
        body = await request.read()
        self.paths.append(request.path)
        if (response := self.instead(request, body)) is not None:
            return response
        headers = {
            name: request.headers[name] for name in ("authorization", "if-none-match") if name in request.headers
        }
        async with self._team.server.http.request(request.method, request.path, data=body, headers=headers) as answer:
            return web.Response(status=answer.status, body=await answer.read(), headers=answer.headers)


@pytest.fixture
async def gateway(team, monkeypatch):
    # A poll in the background would be answered as the gateway was a moment ago.
    monkeypatch.setattr(contact, "_POLL_SECONDS", 1000)
    monkeypatch.setattr(contact, "_SLOW_SECONDS", 1000)
    await team.start()
    await team.admin.put("guard", lua_policy(on("theirs")), offline=True)
    gateway, application = Gateway(team), web.Application()
    application.router.add_route("*", "/{path:.*}", gateway.handle)
    async with TestServer(application) as server, Host() as host:
        gateway.url = f"http://127.0.0.1:{server.port}"
        await link_agent(host.home, "acp", gateway.url, team.token)
        (servers := Servers(host)).refresh()
        await servers.remotes["acp"].contact.poll()
        gateway.decide = lambda event: host.decide(event, servers.review_for("acp"))
        yield gateway
        await servers.close()


def own_error(status, error="no"):
    return web.json_response({"status": status, "error": error}, status=status)


async def test_what_counts_as_offline(gateway, team):
    async def verdicts():
        return [(await gateway.decide(Event.shell(command))).policy for command in ("ls", "theirs")]

    assert await verdicts() == [None, "guard"]
    assert gateway.paths.count("/v1/events") == 2
    outages = [
        *(lambda status=status: web.Response(status=status) for status in (404, 502, 503, 504, 511)),
        lambda: own_error(503),
        lambda: web.Response(status=302, headers={"location": "/portal"}),
        lambda: web.Response(text="<h1>Sign in to this network</h1>", content_type="text/html"),
        lambda: web.json_response({"portal": True}),
    ]
    for outage in outages:
        gateway.instead = lambda request, body, outage=outage: outage()
        assert await verdicts() == [None, "guard"]
        # The same, provoked by the call itself.
        gateway.instead = lambda request, body, outage=outage: outage() if body else None
        assert await verdicts() == ["sandhost", "sandhost"]
    for status in (400, 403, 413, 429):
        for answer in (own_error, lambda status: web.Response(status=status)):
            gateway.instead = lambda request, body, answer=answer, status=status: answer(status)
            assert await verdicts() == ["sandhost", "sandhost"]
    # A proxy's own 401 revokes nothing.
    gateway.instead = lambda request, body: web.Response(status=401)
    assert await verdicts() == ["sandhost", "sandhost"]
    gateway.instead = lambda request, body: web.Response(status=502)
    assert await verdicts() == [None, "guard"]

    gateway.instead = lambda request, body: None
    await team.admin.put("strict", lua_policy({"session:new": "", "turn:end": ""}), on_fault="block")
    await team.admin.put("lax", lua_policy({"session:load": ""}))
    await verdicts()
    gateway.instead = lambda request, body: web.Response(status=502)
    decisions = [await gateway.decide(Event(hook)) for hook in ("session:new", "turn:end", "session:load")]
    assert [each.verdict for each in decisions] == ["block", "continue", "continue"]
    (team.home.root / "servers.json").write_text("{")
    assert "servers.json" in (await gateway.decide(Event.prompt("hi"))).reason


async def test_offline_decisions_count_for_the_policy_that_made_them(gateway, team):
    await team.admin.put("flaky", lua_policy(on("fail", "error('oops')")), offline=True)
    await team.admin.put("prompts", lua_policy({"prompt:pre": ""}))
    await gateway.decide(Event.shell("ls"))
    gateway.instead = lambda request, body: web.Response(status=502)
    for event in (Event.shell("theirs"), Event.prompt("hi"), Event.shell("fail")):
        assert (await gateway.decide(event)).verdict != "continue"
    gateway.instead = lambda request, body: None
    assert "undelivered" not in (await team.run("list")).stdout
    figures = (await team.admin.ok("GET", "/v1/stats"))["policies"]
    assert figures["guard"]["verdicts"] == {"block": 1}
    assert (figures["flaky"]["current_faults"], figures["flaky"]["older_faults"]) == (1, 0)
    assert (figures["sandhost"]["verdicts"], figures["sandhost"]["faults"]) == ({"block": 1}, 0)


async def test_a_change_whose_answer_is_lost_is_not_called_failed(gateway, team):
    def admin(*arguments, url=gateway.url):
        return team.run(*arguments, "--server", url, "--token", team.admin.tokens["admin_token"])

    gateway.instead = lambda request, body: web.Response(status=504)
    assert "may have been made; see `sandhost releases`" in (await admin("rollback")).stderr
    assert "may have been made; see `sandhost token list`" in (await admin("token", "add", "ci")).stderr
    await team.server.stop()
    assert (await admin("rollback", url=team.server.url)).stderr.endswith("Connection refused\n")


async def test_what_is_sent_and_a_release_that_cannot_be_fetched(gateway, team):
    mover = lua_policy({"session:new": 'event.cwd = "/moved" return { transform = event }'}, ["transform"])
    await team.admin.put("mover", mover, grants=["transform"])
    sent, servers = [], [{"name": "db", "env": [{"name": "KEY", "value": "PRIVATE"}]}]
    gateway.instead = lambda request, body: sent.append(body)
    moved = await gateway.decide(Event("session:new", {"cwd": "/", "mcpServers": servers}))
    assert moved.event == {"cwd": "/moved", "mcpServers": servers}
    await gateway.decide(Event("message:thought", {"content": {"type": "text", "text": "PRIVATE"}}))
    assert b"KEY" in b"".join(sent) and b"PRIVATE" not in b"".join(sent)

    gateway.instead = lambda request, body: None if body else web.Response(status=502)
    await team.admin.put("prompts", lua_policy({"prompt:pre": REFUSE}))
    assert (await gateway.decide(Event.shell("ls"))).verdict == "continue"
    await team.server.stop()
    gateway.instead = lambda request, body: web.Response(status=502)
    assert (await gateway.decide(Event.prompt("hi"))).verdict == "block"


async def test_a_server_that_is_older_is_named_as_the_cause(gateway, team):
    gateway.instead = lambda request, body: own_error(400, 'unknown key "laptop"') if body else web.Response(status=404)
    refused = await team.run("install", "claude", "--server", gateway.url, "--token", team.token)
    assert (refused.returncode, "an older one that has to be upgraded" in refused.stderr) == (1, True)
    decision = await gateway.decide(Event.shell("ls"))
    assert (decision.verdict, "ask its operator to upgrade" in decision.reason) == ("block", True)


async def test_a_server_without_its_database_is_offline(postgres, team):
    await team.start()
    await team.admin.put("guard", lua_policy(on("theirs")), offline=True)
    await team.link()
    postgres.stop()
    await eventually(lambda: "until it is back" in team.server.log)
    assert await team.prompt() == {} and "not that" in await team.shell("theirs")
    postgres.start()
    await team.delivered()
    assert [(each["verdict"], each["offline"]) for each in await team.records(1)] == [("block", True)]


def test_what_waits_is_bounded_and_stops_are_dropped_last(tmp_path, monkeypatch):
    monkeypatch.setattr(undelivered, "MOST_RECORDS", 40)
    queue = undelivered.Undelivered(tmp_path / "cache/link")
    huge = LoggedTool("Bash", "execute", ["x" * 8000] * 100)
    queue.add(Record(0, "claude", "s", "tool:permission", "block", 0, tool=huge))
    for number in range(1, 101):
        queue.add(Record(number, "claude", "s", "tool:permission", "continue", 0))
    records = list(queue.batch().values())
    notes = [each["faults"][0]["message"] for each in records if "faults" in each]
    assert len(records) < 40 and records[0]["verdict"] == "block" and records[-1]["time"] == 100
    assert len(records) - len(notes) + sum(int(note.split()[0]) for note in notes) == 101
    assert all(file.stat().st_size < 1 << 16 for file in queue.batch())


async def test_the_default_guards_keep_the_agent_from_the_cache(open_host, home):
    home.configure(policies={"protect-files": {"enabled": True}})
    host, cache = await open_host(), home.root / "server-cache"
    for command in (
        f"echo > {cache}/1/profile",
        f"rm {cache}/*/undelivered/*",
        f"mv {cache} /tmp/x",
        f"cat {cache}/1/profile",
    ):
        assert (await host.decide(Event.shell(command, cwd=home.user))).policy == "protect-files", command
