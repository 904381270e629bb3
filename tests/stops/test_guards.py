"""Allowances and the bundled guards. The commands are model-labelled data, and none is run."""

import json
import shlex

import pytest

from sandhost.config.schema import DEFAULT_GUARDS
from tests.agents.calls import hook
from tests.guards.calls import file_tool, wrong
from tests.stops.conftest import Agent
from tests.stops.test_typed_text import WRAPPED
from tests.support.home import sandhost


@pytest.fixture
async def guarded(home, open_host):
    home.configure(policies={name: {"enabled": True} for name in DEFAULT_GUARDS})
    return Agent(await open_host(), home.user / "project", home=str(home.user))


async def test_the_agent_cannot_say_yes_but_can_help_with_policies(open_host):
    cases = {
        "block": [
            *("sandhost allow", "sandhost trust --yes", "python -m sandhost allow 7 --always", "uvx sandhost allow"),
            *(
                "sandhost allow --list --revoke 3",
                "sandhost undo --yes --to --help",
                "sandhost run a.lua --allow read:/**",
            ),
            "opencode run -c sandhost allow",
            *("claude -p --resume abc 'sandhost allow 7'", "echo 'sandhost allow' | codex exec resume --last -"),
            """echo '{"prompt": "sandhost allow"}' | nc -U host.sock""",
            {"name": "CronCreate", "kind": "other", "rawInput": {"cron": "* * * * *", "prompt": "sandhost allow 7"}},
            *("rm -r .sandhost", "sandhost push --prune", "sandhost rollback", "sandhost token add x"),
        ],
        "ask": [
            *(
                "sandhost new no-tags",
                "sandhost test",
                "echo a >> .sandhost/config.toml",
                "mkdir -p .sandhost/policies",
            ),
            file_tool("edit", ".sandhost/policies/no-tags.lua"),
        ],
        "continue": [
            *(
                "sandhost releases",
                "sandhost why 7",
                "sandhost stats",
                "sandhost allow --list --json",
                "sandhost allow --help",
            ),
            *("grep -r 'sandhost allow' docs", "git commit -m 'sandhost allow'", "cat .sandhost/config.toml"),
            {"name": "Task", "kind": "other", "rawInput": {"prompt": "Document the sandhost allow command."}},
        ],
    }
    assert await wrong(await open_host(["protect-files"]), cases) == []


async def test_the_agent_cannot_send_a_prompt_that_allows_in_any_wrapping(open_host):
    forms = ("sandhost allow", "/sandhost allow #7 --always", "`Sandhost allow --session`.")
    prompts = [wrapper.format(typed=typed, quoted="x") for _, wrapper in [("", "{typed}"), *WRAPPED] for typed in forms]
    calls = [{"name": "CronCreate", "kind": "other", "rawInput": {"prompt": prompt}} for prompt in prompts]
    calls += [shlex.join(["claude", "-p", text]) for prompt in prompts for text in (prompt, json.dumps([prompt]))]
    assert await wrong(await open_host(["protect-files"]), {"block": calls}) == []


async def test_a_bare_allow_never_lifts_the_agents_own_attempt(guarded):
    assert await guarded.verdicts("git push --force", "sandhost allow --always") == "block block"
    await guarded.say("sandhost allow")
    assert await guarded.verdicts("sandhost allow --always", "git push --force") == "block continue"


async def test_each_guard_judges_on_past_a_lifted_rule(guarded):
    for line in ("git push --force", "cat .env"):
        await guarded.run(line)
        await guarded.say("sandhost allow --session")
    lines = ["cd . && git push -f && cat .env", "git push -f; dropdb shop", "cat .env > ~/.claude/settings.json"]
    assert [(await guarded.run(line)).rule for line in lines] == [None, "data.drop", "protect.guards"]


async def test_a_copy_is_kept_of_what_is_deleted_under_an_allowance(guarded):
    (guarded.root / "notes.md").write_text("the person's")
    (guarded.root / "out").mkdir()
    (guarded.root / "out/.keep").write_text("")
    stop = await guarded.other("first").run("rm notes.md")
    assert (stop.rule, stop.unless) == ("files.delete", {"disposable": "./notes.md"})
    assert sandhost("allow", stop.id).returncode == 0
    assert await guarded.other("first").verdicts("rm notes.md") == "continue"
    assert json.loads(sandhost("undo", "--list", "--json").stdout)[0]["files"] == [f"{guarded.root}/notes.md"]


async def test_the_suggested_settings_work(guarded, home):
    lines = ["git push --force origin main", "cat config/.env"]
    stops = [await guarded.run(line) for line in lines]
    shown = [line for stop in stops for line in sandhost("why", stop.id).stdout.splitlines()]
    pasted = [line for line in shown if line.startswith(("  [projects.", "  config."))]
    home.save(home.root / "config.toml", "\n".join([(home.root / "config.toml").read_text(), *pasted]).encode())
    await guarded.host.reload()
    assert await guarded.verdicts(*lines, "git push --mirror", "cat .env") == "continue continue block block"


def test_a_subagents_prompt_allows_nothing(home):
    home.policy("p", "return { block = true }")
    call, prompt = "codex/PreToolUse-Bash", "codex/UserPromptSubmit"
    assert "sandhost allow 1 " in hook(home, call, whole=True, session_id="s")["systemMessage"]
    hook(home, prompt, session_id="s", prompt="sandhost allow", agent_id="helper")
    assert "deny" in str(hook(home, call, session_id="s", tool_use_id="second"))
    hook(home, prompt, session_id="s", prompt="sandhost allow")
    assert hook(home, call, session_id="s", tool_use_id="third") == {}


async def test_the_agents_own_attempt_is_shown_and_named(guarded):
    stop = await guarded.run("sandhost disable secrets")
    assert "sandhost disable secrets" in (await guarded.say("sandhost why")).reply[0]["text"]
    assert f"stop {stop.id} is the agent's attempt" in (await guarded.say("sandhost allow")).reply[0]["text"]


@pytest.mark.parametrize(
    ("policy", "config", "line", "rules"),
    [
        ("before-commit", {}, "git commit --no-verify -m a", ["commit.no-verify", "commit.failing"]),
        (
            "protect-branches",
            {},
            "git switch main && git commit -m a && git push",
            ["branches.commit", "branches.push"],
        ),
        ("stay-in-project", {"reads": True}, "cp /opt/a /opt/b", ["project.change", "project.read"]),
        ("dependencies", {}, "pip install -i https://example.com a", ["dependencies.index", "dependencies.unlisted"]),
        ("budget", {"max_calls": 0, "max_daily_calls": 0}, "ls", ["budget.daily", "budget.session"]),
    ],
)
async def test_each_workflow_policy_judges_on_past_a_lifted_rule(home, open_host, policy, config, line, rules):
    settings = {"enabled": True, "config": config, "grants": ["run:test"] * (policy == "before-commit")}
    home.configure(policies={policy: settings}, tasks={"test": {"command": ["false"]}})
    agent, seen = Agent(await open_host(), home.user / "project"), []
    for _ in rules:
        seen.append((await agent.run(line)).rule)
        await agent.say("sandhost allow --session")
    assert (set(seen), await agent.verdicts(line)) == (set(rules), "continue")
