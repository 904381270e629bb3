"""`why`, `stats`, and what the log shows of audit mode."""

import json

from tests.stops.conftest import FIRST_OBJECTION, Agent
from tests.support.home import sandhost


async def test_why_gives_each_way_to_allow(agent, home):
    stop = await agent.run("deploy \x1b[2J\nls")
    first, *lines = sandhost("why", cwd=agent.root).stdout.splitlines()
    assert first.startswith(f"Stop {stop.id}: acp was stopped at ")
    assert lines == [
        "  Call    deploy \ufffd[2J",
        "          ls",
        f"  Folder  {agent.root}",
        "  Policy  p, rule deploy",
        "  Reason  no deploy",
        "",
        "To allow it, run one of these, or send it as a prompt in that session:",
        "  sandhost allow 1             this very call, once, in the next ten minutes",
        "  sandhost allow 1 --session   the rule deploy of p, for that session",
        f"  sandhost allow 1 --project   the rule deploy of p, in {agent.root}",
        "  sandhost allow 1 --always    the rule deploy of p, everywhere",
        f"To allow just this for good, add to {home.root}/config.toml:",
        f'  [projects."{agent.root}".policies.p]',
        '  config.allow = ["deploy"]',
        f'To be asked where it would block, put mode = "ask" under [policies.p] in {home.root}/config.toml.',
    ]
    assert (await agent.say("sandhost why")).reply[0]["text"].splitlines()[1:] == lines
    assert json.loads(sandhost("why", stop.id, "--json").stdout)["rule"] == "deploy"


async def test_stats_name_what_the_person_keeps_allowing(agent):
    await agent.verdicts("wipe", "wipe", "wipe")
    for _ in range(2):
        stop = await agent.run("deploy")
        await agent.say("sandhost allow")
        await agent.run("deploy")
    await agent.run("maybe")
    await agent.host.storage.backend.log.flush()
    counts = [list(each.values())[1:4] for each in json.loads(sandhost("stats", "--json").stdout)]
    assert counts == [["wipe", 3, 0], ["deploy", 2, 2], ["maybe", 1, 0]]
    advice = sandhost("stats").stdout.partition("\n\n")[2].splitlines()
    assert [advice[1], advice[4]] == [f"  sandhost allow {stop.id} --project", '  config.allow = ["deploy"]']


async def test_a_yes_to_the_agents_own_question_counts(home, open_host):
    home.policy("p", {"tool:permission": FIRST_OBJECTION, "tool:post": ""})
    agent = Agent(await open_host(), home.user)
    await agent.verdicts("maybe a", "maybe b")
    await agent.send("tool:post", {"kind": "execute", "status": "completed", "rawInput": {"command": "maybe b"}})
    await agent.host.storage.backend.log.flush()
    assert [(each["stops"], each["allowed"]) for each in json.loads(sandhost("stats", "--json").stdout)] == [(2, 1)]


async def test_the_log_and_replay_filter_what_a_policy_would_have_done(home, open_host):
    home.policy("new", FIRST_OBJECTION, mode="audit")
    home.policy("old", 'if event.tool.command == "x" then return { block = true } end')
    agent = Agent(await open_host(), home.user)
    await agent.verdicts("deploy", "maybe", "x", """echo '{"policy":"new","verdict":"block"'""")
    await agent.host.storage.backend.log.flush()

    def found(*arguments):
        lines = map(json.loads, sandhost(*arguments, "--json").stdout.splitlines())
        return [each.get("logged", each)["tool"]["commands"][0] for each in lines if "changed" not in each]

    assert found("log", "--policy", "new") == found("log", "--audit") == found("replay", "new") == ["deploy", "maybe"]
    assert (
        found("log", "--policy", "new", "--verdict", "block")
        == found("log", "--audit", "--verdict", "block")
        == ["deploy"]
    )
    assert found("log", "--rule", "maybe") == found("replay", "new", "--verdict", "ask") == ["maybe"]
    assert found("log", "--verdict", "block") == ["x"]
    assert "new would block: no deploy [deploy]" in sandhost("log").stdout
