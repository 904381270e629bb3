import asyncio
import json
import os
import random

import asyncpg
import pytest

from sandhost.detection import MASK
from tests.secrets.fakes import fake
from tests.server.conftest import COUNTER, Client, blocking, count_in
from tests.support.home import lua_policy, sandhost


def forbidding(*words, name="words"):
    """A policy that blocks commands with these words, and a module that lists them."""
    body = f"""for _, word in ipairs(lists.{name}) do
      if event.tool.command:find(word, 1, true) then return {{ block = true, reason = "no " .. word }} end
    end"""
    module = f"return {{ {name} = {{ {', '.join(map(json.dumps, words))} }} }}\n"
    return {"rules.lua": lua_policy(body, top='local lists = require "lists"'), "lib/lists.lua": module}


@pytest.fixture
def admin(tmp_path):
    """Runs a command as a tenant's admin. `files` becomes the folder that `push` is given."""
    folders = (tmp_path / f"release-{number}" for number in range(100))

    def admin(client, *arguments, files=None, token="admin_token"):
        if files is not None:
            (folder := next(folders)).mkdir()
            for file, text in files.items():
                (folder / file).parent.mkdir(exist_ok=True)
                (folder / file).write_bytes(text.encode())
            arguments = ("push", folder, *arguments)
        done = sandhost(*arguments, "--server", client.server.url, "--token", client.tokens.get(token, token))
        assert bool(done.returncode) == ("sandhost: " in done.stderr)
        return done.stdout + done.stderr

    return admin


async def test_a_folder_goes_live_whole_and_can_be_rolled_back(each_database, acme, admin):
    ci = await acme.new_token("ci", "admin")
    assert "no earlier release" in admin(acme, "rollback")
    first, second = forbidding("deploy"), forbidding("deploy", "wipe", name="verbs")
    assert "Release 1 is live" in admin(acme, files=first)
    shown = admin(acme, "-m", "No wiping\x1b[2J", files=second, token=ci)
    assert '-return { words = { "deploy" } }\n+return { verbs = { "deploy", "wipe" } }\n' in shown
    assert (await acme.decide("wipe"))["reason"] == "no wipe"
    # Neither file of the first works with the other of the second.
    assert "Release 3 is live" in admin(acme, files=first)
    assert (await acme.decide("wipe"))["verdict"] == "continue"
    shown = admin(acme, "rollback")
    assert (
        "Release 4 is live, with what release 2 held" in shown and '+return { verbs = { "deploy", "wipe" } }' in shown
    )
    assert (await acme.decide("wipe"))["reason"] == "no wipe"

    history = json.loads(admin(acme, "releases", "--json"))
    assert [(each["number"], each["user"], each.get("restores")) for each in history] == [
        (4, "admin_token", 2),
        (3, "admin_token", None),
        (2, "ci", None),
        (1, "admin_token", None),
    ]
    assert history[2]["message"] == "No wiping\ufffd[2J"
    assert await acme.ok("GET", "/v1/policies/lib/lists.lua?release=1") == first["lib/lists.lua"]
    assert await acme.ok("GET", "/v1/policies/rules.lua") == second["rules.lua"]
    page = await acme.ok("GET", "/v1/releases?limit=2&before=4")
    assert ([each["number"] for each in page["releases"]], page["next"]) == ([3, 2], 2)
    assert [change["diff"].count("\n+") for change in (await acme.ok("GET", "/v1/releases/2"))["changes"]] == [2, 2]
    assert (await acme.call("POST", "/v1/rollback", {"number": 9}))[1]["error"] == "there is no release 9"


async def test_a_bad_release_is_refused_whole_with_its_cause(acme, admin):
    await acme.ok("POST", "/v1/releases", {"files": forbidding("deploy")})
    good = forbidding("other")
    failing = 'return { { command = "deploy", expect = "block" } }'
    for extra, cause in [
        ({"rules.test.lua": failing}, "expected block, got continue"),
        ({"zebra.lua": "return {"}, "422: zebra.lua:1"),
        ({"config.toml": "[policies.rulse]\nmode = 'ask'"}, 'did you mean "rules"?'),
        ({"config.toml": "\n[policies.rules]\nmode = 'asks'"}, "config.toml:3"),
    ]:
        assert cause in admin(acme, files=good | extra)
    for fields, status, cause in [
        ({"files": good | {"rules.star": ""}}, 400, "the same name"),
        ({"files": good | {"../x.lua": ""}}, 400, "a name is"),
        ({"files": good | {"big.lua": "-" * (2 << 20)}}, 413, "big.lua is larger than the limit of 1 MiB"),
        ({"files": good | {f"lib/m{number}.lua": "-" * (1 << 20) for number in range(9)}}, 413, "limit of 8 MiB"),
        ({"files": good | {f"p{number}.lua": COUNTER for number in range(40)}}, 429, "quota of policies"),
        ({"files": good, "settings": {"rules": {"grants": ["fetch:https://example.com/"]}}}, 400, "rules: grants"),
        ({"files": good, "base": 7}, 409, "now release 1 is live"),
        ({"file": good}, 400, 'did you mean "files"'),
    ]:
        got, answer = await acme.call("POST", "/v1/releases", fields)
        assert (got, cause in answer["error"]) == (status, True), answer
    assert (await acme.ok("GET", "/v1/policies"))["release"] == 1
    assert (await acme.decide("deploy"))["reason"] == "no deploy"


async def test_config_toml_sets_and_prune_removes(acme, admin):
    await acme.put("counter", COUNTER, mode="enforce")
    await acme.decide()
    talker = {"talker.lua": lua_policy({"prompt:pre": "return { context = 'hi' }"}, ["context"])}
    shown = admin(acme, files=talker)
    assert "talker.lua is not yet granted: context" in shown and "--prune: counter.lua" in shown
    config = "\ufeff[log]\r\nkeep_days = 1\r\n[policies.talker]\r\ngrants = ['context']\r\n"
    config += "[policies.shell-guard]\r\nenabled = true\r\n"
    shown = admin(acme, files={"config.toml": config, "policies/talker.lua": talker["talker.lua"]})
    assert '+grants = ["context"]' in shown and "parts of config.toml: log" in shown and "not yet" not in shown
    assert (await acme.decide("git push --force"))["policy"] == "shell-guard"

    async def settings():
        return {each["name"]: each["settings"] for each in (await acme.ok("GET", "/v1/policies"))["policies"]}

    assert "Removed counter.lua" in admin(acme, "--prune", files=talker)
    assert await settings() == {"shell-guard": {"enabled": True}, "talker": {"grants": ["context"]}}
    await acme.ok("POST", "/v1/releases", {"files": talker, "settings": {}})
    assert await settings() == {"shell-guard": {"enabled": True}, "talker": {}}
    await acme.ok("POST", "/v1/releases", {"files": talker, "settings": {}, "prune": True})
    assert await settings() == {"talker": {}}
    assert (await acme.ok("POST", "/v1/releases", {"files": talker}))["changes"] == []
    # The two uploads were releases too, and a policy that comes back finds its state.
    assert (await acme.ok("POST", "/v1/rollback", {"number": 2}))["release"] == 8
    assert count_in(await acme.decide()) == 3


async def test_push_names_what_it_leaves_out_and_ignores_line_ends(acme, admin):
    files = forbidding("deploy")
    await acme.ok("POST", "/v1/releases", {"files": files})
    strays = ("team/more.lua", "policies/other.lua", "draft.lua.txt")
    as_on_windows = {file: text.replace("\n", "\r\n") for file, text in files.items()}
    shown = admin(acme, files=as_on_windows | dict.fromkeys((*strays, "tool.py"), COUNTER))
    assert "Nothing differs from release 1" in shown
    assert shown.count("is not loaded") == 3 and all(f"{file} is not loaded" in shown for file in strays)


async def test_push_and_rollback_print_only_json_when_asked(acme, tmp_path):
    def admin(*arguments):
        done = sandhost(*arguments, "--json", "--server", acme.server.url, "--token", acme.tokens["admin_token"])
        return json.loads(done.stdout)

    await acme.put("other", COUNTER)
    await acme.decide("deploy")
    (folder := tmp_path / "release").mkdir()
    (folder / "rules.lua").write_text(blocking("no"))
    (folder / "rules.test.lua").write_text('return { { command = "deploy", expect = "block" } }')
    plan = admin("push", folder, "--dry-run")
    (call,) = plan["calls"]["changed"]
    assert (plan["release"], call["after"], call["record"]["tool"]["commands"]) == (1, "block", ["deploy"])
    made = admin("push", folder)
    assert (made["release"], made["kept"], made["changes"]) == (2, ["other.lua"], plan["changes"])
    assert [(each["file"], each["change"]) for each in admin("rollback")["changes"]] == [("rules.lua", "removed")]


async def test_a_push_loads_a_policy_once_to_check_it_and_once_to_run_it(shared, admin, web):
    acme, grant = (await shared(quotas={"fetch": [web.url]})).tenant(), f"fetch:{web.url}/"
    files = {"rules.lua": lua_policy("", [grant], setup=f'ctx.fetch("{web.url}/setup")')}
    files["config.toml"] = f'[policies.rules]\ngrants = ["{grant}"]'
    assert "Release 1 is live" in await asyncio.to_thread(admin, acme, files=files)
    assert web.targets == ["/setup"] * 2


@pytest.mark.parametrize("each_database", ["postgres"], indirect=True)
async def test_searches_that_wait_keep_no_admin_from_revoking_their_token(each_database, acme):
    reader, database = await acme.new_token("audit", "reader"), await asyncpg.connect(acme.server.database)
    async with database.transaction():
        await database.execute("LOCK TABLE log_segments")
        searches = [asyncio.create_task(acme.call("GET", "/v1/stats", role=reader)) for _ in range(33)]
        await asyncio.wait(searches, return_when=asyncio.FIRST_COMPLETED)
        await acme.ok("DELETE", "/v1/tokens/audit")
    await database.close()
    assert sorted(status for status, _ in await asyncio.gather(*searches)) == [200] * 32 + [429]


async def test_an_admins_commands_with_no_terminal(acme):
    page = f"{acme.server.url}/#/releases"
    assert sandhost("releases", "--json", "--server", page, stdin=acme.tokens["admin_token"]).stdout == "[]\n"
    assert "set $SANDHOST_ADMIN_TOKEN" in sandhost("releases", "--server", page).stderr
    assert "your own log" in sandhost("log", env=os.environ | {"SANDHOST_SERVER": page}).stderr


async def test_a_dry_run_shows_the_calls_that_would_change_and_changes_nothing(acme, admin):
    acme.tokens["token"] = await acme.new_token("laptop-17")
    other = lua_policy('if event.tool.command:find("always") then return { block = true } end')
    await acme.ok("POST", "/v1/releases", {"files": forbidding("deploy") | {"other.lua": other}})
    for command in ("deploy", "wipe it", "ls", "wipe always", "git push --force", "wipe --password hunter2-9xQ"):
        await acme.decide(command)
    config = "[policies.shell-guard]\nenabled = true\nmode = 'audit'"
    shown = admin(acme, "--dry-run", files=forbidding("wipe") | {"config.toml": config})
    assert [line.split() for line in shown.splitlines() if " -> " in line] == [
        ["block", "->", "continue", "deploy", "(laptop-17)"],
        ["continue", "->", "block", "wipe", "it", "(laptop-17)"],
        ["continue", "->", "audit", "git", "push", "--force", "(laptop-17)"],
    ]
    assert "3 of 5 would get another verdict" in shown and "1: a secret was masked" in shown
    assert (await acme.ok("GET", "/v1/policies"))["release"] == 1
    assert len((await acme.ok("GET", "/v1/decisions"))["decisions"]) == 6


async def test_named_tokens_name_the_user_and_a_reader_sees_no_secret(shared, admin):
    acme = (await shared(workers=3)).tenant()
    made = json.loads(admin(acme, "token", "add", "build+7@example.com"))
    reader = json.loads(admin(acme, "token", "add", "audit", "--role", "reader"))["token"]
    assert "there is a token named" in admin(acme, "token", "add", "audit")
    laptop = Client(acme.server, made)
    await laptop.decide("one")
    async with laptop.stream() as stream:
        await stream.send_json({"hook": "session:idle", "session": "s"})
        await stream.receive_json()
    call = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Bash", "tool_input": {"command": "two"}}
    await laptop.ok("POST", "/v1/hooks/claude", call, "token")
    assert (await laptop.send(user="admin_token"))[0] == 400
    await acme.decide("three")
    logged = (await acme.ok("GET", "/v1/decisions?hook=tool:permission", role=reader))["decisions"]
    users = {each["tool"]["commands"][0]: each["user"] for each in logged}
    assert users == {"one": made["name"], "two": made["name"], "three": "token"}

    secret = fake("github")
    config = {"api": {"password": "hunter2-9xQ"}, "owners": {secret: "ci"}}
    await acme.put("rules", f'local key = "{secret}"\n{blocking("no")}', config=config)
    for path in (
        "/v1/policies",
        "/v1/policies/rules.lua",
        "/v1/policies/config.toml",
        "/v1/releases/1",
        "/v1/releases/2",
    ):
        for token, is_shown in (("admin_token", True), (reader, False)):
            seen = json.dumps(await acme.ok("GET", path, role=token), ensure_ascii=False)
            assert (secret in seen or "hunter2" in seen, MASK in seen) == (is_shown, not is_shown), path

    listed = admin(acme, "token", "list")
    assert made["name"] in listed and made["token"] not in listed
    assert "Revoked" in admin(acme, "token", "revoke", made["name"])
    assert {status for status, _ in await asyncio.gather(*(laptop.send() for _ in range(8)))} == {401}
    assert "last admin" in (await acme.call("DELETE", "/v1/tokens/admin_token"))[1]["error"]
    assert (await acme.decide())["reason"] == "no"


@pytest.mark.timeout(300)
@pytest.mark.parametrize("each_database", ["postgres"], indirect=True)
async def test_no_call_slips_through_pushes_and_rollbacks_on_two_replicas(each_database, serve):
    servers = await asyncio.gather(serve(), serve())
    acme = servers[0].tenant()
    pair, chance = [acme, Client(servers[1], acme.tokens)], random.Random(19)
    # The rule moves from one policy to the other, so any mix of the two has none.
    one, two = forbidding("deploy"), forbidding("deploy", name="verbs")
    versions = [one | {"also.lua": lua_policy("")}, two | {"also.lua": two["rules.lua"], "rules.lua": lua_policy("")}]
    await acme.ok("POST", "/v1/releases", {"files": versions[0]})
    await pair[1].ok("GET", "/v1/policies")
    seen, is_done = [], False

    async def call(client, session):
        while not is_done:
            decision = await client.decide("deploy", session)
            seen.append((decision["verdict"], decision.get("policy"), decision.get("reason"), decision.get("faults")))
            await asyncio.sleep(0.003)

    traffic = asyncio.gather(*(call(client, session) for client in pair for session in "aab"))
    for number in range(1, 201):
        path, body = chance.choice([("/v1/rollback", {}), ("/v1/releases", {"files": versions[number % 2]})])
        path, body = (path, body) if number > 1 else ("/v1/releases", {"files": versions[1]})
        assert (await chance.choice(pair).ok("POST", path, body))["release"] == number + 1
    is_done = True
    await traffic
    assert set(seen) == {("block", name, "no deploy", None) for name in ("rules", "also")}

    raced = await asyncio.gather(
        *(each.call("POST", "/v1/releases", {"files": forbidding(each.server.url), "base": 201}) for each in pair)
    )
    assert sorted(status for status, _ in raced) == [200, 409]
    assert (await acme.ok("GET", "/v1/policies"))["release"] == 202
