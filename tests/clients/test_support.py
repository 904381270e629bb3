"""The cells of the table in docs/agents.md. test_clients.py has those for rewritten calls and refused prompts."""

import json
import re

import pytest

from tests.agents.support_table import ROW_OF, ROWS, supports
from tests.clients.conftest import PROMPT, only
from tests.clients.model import Call
from tests.clients.test_clients import BLOCK, tool_verdicts
from tests.support.home import ROOT, sandhost

APPROVE = "return { approve = true }"


def test_the_table_names_the_version_that_is_run(client):
    version = re.escape(ROWS[ROW_OF[client.name]]["Run against the real client"])
    assert re.search(rf"\b{client.name}[\w-]*@{version}\b", (ROOT / "Makefile").read_text())


async def test_ask(home, client):
    """Nobody is there to answer, so the call must not run."""
    home.policy("p", "return { ask = true }")
    assert (await client.creates(), tool_verdicts()) == ([], ["ask" if supports(client.name, "Ask") else "block"])


@only("claude", "codex", "copilot", "cline")
async def test_approve(home, client):
    """test_open_sessions.py has the clients that ask only when they stay open."""
    client.allowing, script, flags = [], [], []
    client.command = ["false" if word == "true" else word for word in client.command]  # Cline's --auto-approve
    if client.name == "codex":
        # Its reviewer stands in for the person, and is asked only about a call that leaves the sandbox.
        flags = ['-capproval_policy="on-request"', '-capprovals_reviewer="auto_review"']
        leaves = {"sandbox_permissions": "require_escalated", "justification": "It must."}
        script = [Call("exec_command", {"cmd": "touch marker", **leaves})]
    home.policy("p", "")
    assert await client.creates(*script, flags=flags) == []
    home.policy("p", APPROVE, ["approve"])
    assert await client.creates(*script, flags=flags) == ["marker"] * supports(client.name, "Approve")


@pytest.mark.parametrize("installed_for", ["itself", "claude"])
@only("claude", "codex", "copilot")
async def test_an_approval_does_not_override_the_persons_refusal(home, client, installed_for):
    if installed_for == "claude":
        if client.name != "copilot":
            pytest.skip("only Copilot runs Claude's hooks")
        sandhost("uninstall", "copilot")
        sandhost("install", "claude", "--project", cwd=client.project)
    home.policy("p", APPROVE, ["approve"])
    flags = {"claude": ["--disallowedTools=Bash(touch *)"], "copilot": ["--deny-tool=shell(touch)"]}
    if client.name == "codex":
        (client.home / ".codex/rules").mkdir()
        (client.home / ".codex/rules/a.rules").write_text('prefix_rule(pattern=["touch"], decision="forbidden")\n')
    assert (await client.creates(flags=flags.get(client.name, [])), tool_verdicts()) == ([], ["approve"])


async def test_rewrite_a_prompt(home, client):
    if not supports(client.name, "Refuse a prompt"):
        pytest.skip("no hook sees this client's prompt in time")
    home.policy("p", {"prompt:pre": 'event.text = "Another prompt." return { transform = event }'}, ["transform"])
    await client.run()
    heard = client.model.heard
    assert (PROMPT in heard, "Another prompt." in heard) == (False, supports(client.name, "Rewrite a prompt"))


@only("copilot")
@pytest.mark.parametrize("alone", [True, False])
async def test_copilot_rewrites_a_prompt_under_claudes_hooks(home, client, alone):
    if alone:
        sandhost("uninstall", "copilot")
    sandhost("install", "claude", "--project", cwd=client.project)
    home.policy("p", {"prompt:pre": 'event.text = "Another prompt." return { transform = event }'}, ["transform"])
    await client.run()
    assert (PROMPT in client.model.heard, "Another prompt." in client.model.heard) == (False, True)


async def test_stop_after_a_tool(home, client):
    home.policy("p", {"tool:post": BLOCK})
    stopped = await client.creates("touch marker1", "touch marker2") == ["marker1"]
    assert stopped == supports(client.name, "Stop after a tool")


async def test_notify(home, client):
    home.policy("p", 'ctx.notify("info", "a notice")')
    flags = ["--output-format=stream-json", "--verbose"] if client.name == "claude" else []
    shown = "a notice" in await client.run("true", flags=flags)
    assert shown == (ROWS[ROW_OF[client.name]]["Shows `notify`"] == "yes")


async def test_exit_status(home, client):
    home.policy("p", {"tool:post": 'print("<<" .. event.status)'})
    await client.run("exit 3")
    assert ("<<failed" in (home.root / "host.log").read_text()) == supports(client.name, "Exit status")


@only("claude", "codex")
async def test_the_fail_closed_switch(client):
    assert ROWS[ROW_OF[client.name]]["Fail-closed switch"] == "set"
    (file,) = (*client.home.glob(".claude/settings.json"), *client.home.glob(".codex/hooks.json"))
    settings = json.loads(file.read_text())
    settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"] = "exit 1"
    file.write_text(json.dumps(settings))
    assert (await client.creates(), client.model.script) == ([], [])
