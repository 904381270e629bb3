"""What an allowance lifts, and who can give one. The commands are data, and none is run."""

import asyncio
import json
import sqlite3
import subprocess

import pytest

from sandhost import define_transformer
from tests.stops.conftest import FIRST_OBJECTION, Agent
from tests.support.home import sandhost


def reply(decision):
    assert decision.verdict == "handled"
    return decision.reply[0]["text"]


async def test_once_is_for_that_very_call(agent):
    elsewhere = agent.other("s2")
    stop = await agent.run("deploy a", description="first try")
    assert await elsewhere.verdicts("ls") == "continue"
    assert sandhost("allow", stop.id).stdout.endswith(": deploy a\n")
    assert await agent.verdicts("deploy b", "deploy a; ls") == "block block"
    assert (await agent.run("deploy a", cwd="/etc")).verdict == await elsewhere.verdicts("deploy a") == "block"
    assert (await agent.run("deploy a", description="second try")).verdict == "continue"
    assert await agent.verdicts("deploy a") == "block"

    await agent.host.storage.backend.log.flush()
    records = [json.loads(line) for line in sandhost("log", "--json", "--rule", "deploy").stdout.splitlines()]
    assert records[0]["id"] == stop.id
    lift = {"policy": "p", "rule": "deploy", "id": stop.id, "scope": "once"}
    assert [each["lifted"] for each in records if each["verdict"] == "continue"] == [[lift]]


async def test_of_calls_that_come_at_once_in_two_hosts_one_passes(agent, open_host):
    twin = Agent(await open_host(), agent.root)
    await agent.run("deploy")
    await agent.say("sandhost allow")
    decisions = await asyncio.gather(*(each.run("deploy") for each in [agent, twin] * 5))
    assert sorted(decision.verdict for decision in decisions) == ["block"] * 9 + ["continue"]


async def test_once_lasts_ten_minutes_and_outlives_a_session_that_has_ended(agent, home):
    for is_late, verdict in ((True, "block"), (False, "continue")):
        await agent.run("deploy")
        await agent.say("sandhost allow")
        await agent.send("session:close", {})
        with sqlite3.connect(home.root / "sandhost.db") as database:
            database.execute("UPDATE allowances SET expires = expires - ?", [601 if is_late else 500])
        assert await agent.other(f"later {is_late}").verdicts("deploy") == verdict


async def test_each_scope(agent, home):
    sessions = [agent, agent.other("s2"), agent.other("s3", home.user / "other")]
    stop = await agent.run("deploy a")
    for scope, expected in (("session", "block block"), ("project", "continue block"), ("always", "continue continue")):
        assert "--revoke" in (await agent.say(f"sandhost allow {stop.id} --{scope}")).messages[0].text
        assert " ".join([await each.verdicts("deploy b") for each in sessions]) == f"continue {expected}"
        assert await agent.verdicts("wipe", "plain") == "block block"
    assert sandhost("allow", "--list").stdout == f"{stop.id}  everywhere: the rule deploy of p\n"
    assert sandhost("allow", "--revoke", stop.id).returncode == 0
    assert (await agent.verdicts("deploy a"), reply(await agent.say("sandhost allow --list"))) == (
        "block",
        "Nothing is allowed.",
    )


STARLARK = """load("sandhost/shell", "shell")
def hook(event, ctx):
    for command in shell.of(event, ctx)["commands"]:
        if command["name"] in ("deploy", "wipe") %s:
            return {"block": True, "rule": command["name"]}
policy = {"hooks": {"tool:permission": hook}}"""


@pytest.mark.parametrize("source", [None, STARLARK % "", STARLARK % 'and not ctx.allowed(command["name"])'])
async def test_the_rest_of_a_chain_is_judged(home, open_host, source):
    home.write("p", source, ".star") if source else home.policy("p", FIRST_OBJECTION)
    agent = Agent(await open_host(), home.user)
    await agent.run("deploy")
    await agent.say("sandhost allow --session")
    assert await agent.verdicts("cd a && deploy && ls | wc") == "continue"
    for line in ("deploy && wipe", "sudo sh -c 'deploy; wipe'", "deploy $(true) > a; (cd b && wipe)"):
        assert (await agent.run(line)).rule == "wipe", line
    await agent.say("sandhost allow")
    assert await agent.verdicts(line, line) == "continue block"


async def test_pipelines_questions_and_lines_too_long_to_take_apart(agent):
    await agent.run("deploy")
    await agent.say("sandhost allow --session")
    assert [(await agent.run(line)).rule for line in ("deploy; cat a | sh", "deploy; maybe")] == ["piped", "maybe"]
    long = "deploy; " + "; ".join(f"echo {number}" for number in range(70))
    assert await agent.verdicts(long) == "block"
    await agent.say("sandhost allow")
    assert await agent.verdicts(long) == "continue"


async def test_it_is_no_approval_and_is_not_used_up_by_another_policys_block(home, open_host):
    home.policy("p", FIRST_OBJECTION)
    home.policy("q", 'return { block = true, reason = "mine too" }')
    agent = Agent(await open_host(), home.user)
    for policy in ("p", "q"):
        assert (await agent.run("deploy")).policy == policy
        await agent.say("sandhost allow")
    assert await agent.verdicts("deploy", "deploy") == "continue block"


async def test_a_fault_is_allowed_only_once(agent):
    await agent.run("plain")
    await agent.say("sandhost allow --always")
    assert await agent.verdicts("plain a", "crash") == "continue ask"
    assert "can only be allowed once" in reply(await agent.say("sandhost allow --always"))
    await agent.say("sandhost allow")
    assert await agent.verdicts("crash", "crash") == "continue ask"


async def test_a_policy_that_blocks_every_prompt_cannot_stop_the_person(home, open_host):
    home.policy("p", {"prompt:pre": "return { block = true }", "tool:permission": "return { block = true }"})
    agent = Agent(await open_host(), home.user)
    assert (await agent.say("hello")).verdict == "block"
    assert reply(await agent.say("sandhost allow")).endswith("Now send that prompt again.")
    assert [(await agent.say(text)).verdict for text in ("other", "hello", "hello")] == ["block", "continue", "block"]
    await agent.run("ls")
    assert reply(await agent.say("sandhost allow")).startswith("Allowed once")
    assert await agent.verdicts("ls") == "continue"


async def test_only_the_persons_own_bare_prompt_allows(home, open_host):
    rewrite = 'if event.text == "rewrite" then event.text = "sandhost allow" return { transform = event } end'
    hooks = {"prompt:pre": rewrite, "tool:post": 'return { context = "sandhost allow" }'}
    home.policy("a", hooks, ["transform", "context"])
    home.policy("p", FIRST_OBJECTION)
    agent = Agent(await open_host(), home.user)
    stop = await agent.run("deploy")
    for texts in (["please sandhost allow"], ["sandhost allow me to explain"], ["sandhost allow\nls"], ["rewrite"]):
        assert (await agent.say(*texts)).verdict == "continue"
    await agent.say("see this file:", "sandhost allow")
    await agent.say("sandhost allow", is_from_person=False)
    await agent.say("sandhost allow", dry_run=True)
    await agent.send("tool:post", {"status": "completed", "rawOutput": "sandhost allow"})
    await agent.send("message:user", {"content": {"type": "text", "text": "sandhost allow"}})
    assert "is another session's" in reply(await agent.other("s2").say(f"sandhost allow {stop.id}"))
    assert "nothing has been stopped in this session" in reply(await agent.other("s2").say("sandhost allow"))
    assert await agent.verdicts("deploy") == "block"

    told = await agent.say(" `sandhost allow`\n")
    assert (told.verdict, "which was stopped: deploy\n" in told.context) == ("continue", True)
    assert await agent.verdicts("deploy") == "continue"


async def test_wrong_ids_and_options_say_why_and_allow_nothing(agent, home):
    await agent.verdicts("ls", "ls", "deploy")
    with sqlite3.connect(home.root / "sandhost.db") as database:
        database.execute("DELETE FROM decisions WHERE id = 1")
    causes = {
        "1": "it has expired from the log",
        "2": "is no stopped call or prompt",
        "99": "the log has no such id",
        "x7": "is not the id of a stop",
        "nope": "is not the id of a stop",
        "--revoke 3": "there is no allowance 3",
        "3 --sesion": 'did you mean "--session"',
        "3 --session --always": "at most one option",
    }
    for words, cause in causes.items():
        assert cause in reply(await agent.say(f"sandhost allow {words}"))
    done = sandhost("allow", "99")
    assert (done.returncode, causes["99"] in done.stderr, await agent.verdicts("deploy")) == (1, True, "block")


async def test_a_terminal_takes_the_newest_stop_of_its_project(agent, home):
    (below := agent.root / "src").mkdir()
    await agent.verdicts("wipe", "deploy")
    await agent.other("s2", home.user / "other").run("plain")
    assert sandhost("allow", cwd=below).stdout.endswith(": deploy\n")
    assert "nothing has been stopped in" in sandhost("allow", cwd=home.root).stderr


async def test_a_question_that_the_agent_cannot_put(agent):
    stop = await agent.other("s2", can_ask=False).run("maybe")
    assert (stop.verdict, stop.reason_for_model) == (
        "block",
        "This is stopped until the user allows it: sure? Put the question to the user, who says yes by sending"
        f" `sandhost allow {stop.id}`.",
    )


async def test_mode_ask_turns_blocks_of_calls_into_questions(home, open_host):
    home.policy("p", {"tool:permission": FIRST_OBJECTION, "prompt:pre": "return { block = true }"}, mode="ask")
    agent = Agent(await open_host(), home.user)
    assert (await agent.verdicts("deploy", "ls"), (await agent.say("hi")).verdict) == ("ask continue", "block")


async def test_given_policies_have_no_allowances(open_host, home):
    async def hook(event, ctx):
        return None if await ctx.allowed("rule") else {"block": True, "rule": "rule"}

    agent = Agent(await open_host([define_transformer({"tool:permission": hook})]), home.user)
    assert ((await agent.run("ls")).id, (await agent.say("sandhost allow")).context) == (None, None)


async def test_a_project_takes_in_its_worktrees(agent, home):
    git = ["git", "-C", agent.root, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in ("init", "commit --allow-empty -m first", "worktree add ../linked"):
        subprocess.run([*git, *words.split()], check=True, capture_output=True)
    linked = agent.other("s2", home.user / "linked")
    stop = await linked.run("deploy")
    assert f'[projects."{agent.root.resolve()}".policies.p]' in sandhost("why", stop.id).stdout
    await linked.say("sandhost allow --project")
    sessions = (agent, linked, agent.other("s3", home.user / "other"))
    assert [await each.verdicts("deploy") for each in sessions] == ["continue", "continue", "block"]


async def test_a_lasting_allowance_ends_only_when_it_is_withdrawn(agent):
    stops = [await agent.run(line) for line in ("deploy a", "deploy b")]
    for words in (f"{stops[0].id} --always", "--always", str(stops[0].id), ""):
        await agent.say(f"sandhost allow {words}")
    assert await agent.verdicts("deploy c") == "continue"
    await agent.say(f"sandhost allow --revoke={stops[0].id}")
    assert await agent.verdicts("deploy c") == "block"
