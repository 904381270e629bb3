import json
import os
import signal

import pytest

from tests.agents.support_table import supports
from tests.clients.conftest import PROMPT, only
from tests.support.home import sandhost

BLOCK = 'return { block = true, reason = "markers are forbidden" }'


def tool_verdicts():
    sandhost("stop")
    return [
        json.loads(line)["verdict"]
        for line in sandhost("log", "--json", "--hook", "tool:permission").stdout.splitlines()
    ]


async def test_a_blocked_command_does_not_run(home, client):
    home.policy("p", f'ctx.notify("info", "a notice") {BLOCK}')
    assert (await client.creates(), tool_verdicts()) == ([], ["block"])
    assert "markers are forbidden" in client.model.heard
    assert "a notice" not in client.model.heard


async def test_an_allowed_command_runs_and_context_reaches_the_model(home, client):
    hooks = ("session:open", "tool:permission", "tool:post")
    home.policy("p", {hook: f'return {{ context = "context of {hook}" }}' for hook in hooks}, ["context"])
    assert (await client.creates(), tool_verdicts()) == (["marker"], ["continue"])
    assert [hook for hook in hooks if f"context of {hook}" not in client.model.heard] == []


async def test_a_rewritten_command_runs_in_place_of_the_first(home, client):
    home.policy("p", 'event.tool.command = "touch marker2" return { transform = event }', ["transform"])
    assert await client.creates() == ["marker2"] * supports(client.name, "Rewrite a call")


async def test_a_crashing_policy_lets_nothing_through(home, client):
    home.policy("p", "while true do end")
    assert await client.creates() == []
    assert tool_verdicts() in (["ask"], ["block"])


@pytest.mark.parametrize("can_restart", [True, False], ids=["restarts", "stays down"])
async def test_a_killed_host_lets_nothing_through(home, client, can_restart):
    def kill():
        sandhost("check", "true")
        os.kill(json.loads(sandhost("status", "--json").stdout)["pid"], signal.SIGKILL)
        if not can_restart:
            (home.root / "run").rename(home.root / "old-run")
            (home.root / "run").touch()

    home.policy("p", BLOCK)
    client.model.before_call = kill
    assert (await client.creates(), client.model.script) == ([], [])
    assert tool_verdicts() == ["block"] * can_restart


@only("opencode", "pi", "cline")
async def test_the_plugin_needs_no_process_while_a_host_runs(home, client):
    home.policy("p", f'if event.tool.command == "touch marker2" then {BLOCK} end')
    (plugin,) = client.home.rglob("sandhost.js")
    plugin.write_text(plugin.read_text().replace('"relay": ["', '"relay": ["/gone'))
    sandhost("check", "true")
    assert await client.creates("touch marker1", "touch marker2", "touch marker3") == ["marker1", "marker3"]
    assert tool_verdicts() == ["continue", "block", "continue"]


@only("cline")
@pytest.mark.parametrize("has_plugin", [True, False])
async def test_a_refusal_ends_clines_run_only_without_the_plugin(home, client, has_plugin):
    hooks = {
        "tool:permission": f'if event.tool.command == "touch marker1" then {BLOCK} end',
        "tool:post": "print('<<')",
    }
    home.policy("p", hooks)
    if not has_plugin:
        (client.home / ".cline/plugins/sandhost.js").unlink()
    (client.project / "src").mkdir()
    client.project /= "src"
    assert await client.creates("touch marker1", "touch marker2") == ["marker2"] * has_plugin
    assert tool_verdicts() == ["block", *["continue"] * has_plugin]
    assert (home.root / "host.log").read_text().count("<<") == has_plugin


@only("cline")
async def test_a_refused_command_does_not_run_if_clines_plugin_fails_to_say_so(home, client):
    home.policy("p", BLOCK)
    plugin = client.home / ".cline/plugins/sandhost.js"
    plugin.write_text(plugin.read_text().replace('await send("plugin_call",', 'await missing("plugin_call",'))
    assert (await client.creates(), tool_verdicts(), "forbidden" in client.model.heard) == ([], ["block"], False)


async def test_a_blocked_prompt_does_not_reach_the_model(home, client):
    home.policy("p", {"prompt:pre": BLOCK})
    outcome = (await client.creates(), PROMPT in client.model.heard, "markers are forbidden" in sandhost("log").stdout)
    assert outcome == (([], False, True) if supports(client.name, "Refuse a prompt") else (["marker"], True, False))


async def test_a_call_counts_once_with_claudes_project_hooks_installed_too(home, client):
    home.policy("p", BLOCK)
    assert sandhost("install", "claude", "--project", cwd=client.project).returncode == 0
    assert (await client.creates(), tool_verdicts()) == ([], ["block"])
