"""A real linter after an edit and before the end of a turn; and slash commands."""

import asyncio
import json
import os
import re
import signal
import sys
from pathlib import Path

import psutil
import tomlkit

from tests.clients import tools
from tests.clients.conftest import PROMPT, only
from tests.clients.model import Call
from tests.support.events import eventually
from tests.support.home import sandhost

# OpenCode does so when it stays open, which test_open_sessions.py has.
RESUMING = ("claude", "codex", "gemini", "copilot", "qwen", "pi")
UNUSED_IMPORT = "imported but unused"


def lint_with(home, client, policy):
    # The host has no PATH of its own, so it can find ruff only by the agent's.
    client.environment["PATH"] += f":{Path(sys.executable).parent}"
    ruff = ["ruff", "check", "--isolated", "--no-cache"]
    tasks = {"lint": {"command": [*ruff, "{files}"], "files": ["*.py"]}, "test": {"command": ruff}}
    with (home.root / "config.toml").open("a") as config:
        config.write("\n" + tomlkit.dumps({"tasks": tasks}))
    assert sandhost("enable", policy, "--grant").returncode == 0
    return tools.create(client, client.project / "app.py", "import os\n")


def turn_verdicts():
    sandhost("stop")
    lines = sandhost("log", "--json", "--hook", "turn:end").stdout.splitlines()
    return [json.loads(line)["verdict"] for line in lines]


async def test_a_bad_edits_errors_reach_the_model(home, client):
    await client.run(lint_with(home, client, "after-edit"))
    assert UNUSED_IMPORT in client.model.heard


@only(*RESUMING)
async def test_the_turn_goes_on_until_the_check_passes(home, client):
    await client.run(lint_with(home, client, "before-finish"), None, "true", None, "echo 'x = 1' > app.py")
    assert (turn_verdicts(), UNUSED_IMPORT in client.model.heard) == (["block", "block", "continue"], True)


@only(*RESUMING)
async def test_the_turn_ends_at_the_cap_and_no_resume_is_a_prompt(home, client):
    home.policy("p", {"prompt:pre": 'print("<<" .. event.text)'})
    await client.run(lint_with(home, client, "before-finish"))
    assert turn_verdicts() == ["block"] * 3 + ["continue"]
    assert (home.root / "host.log").read_text().count("<<") == 1


@only(*RESUMING, "opencode")
async def test_a_task_may_take_longer_than_a_host_may_hang(home, client):
    home.configure(tasks={"slow": {"command": ["sh", "-c", "sleep 33; echo slow-result"], "seconds": 60}})
    home.policy("p", {"tool:post": "return { context = ctx.run('slow').output }"}, ["context", "run:slow"])
    await client.run("true")
    assert "slow-result" in client.model.heard


@only(*RESUMING, "opencode")
async def test_an_interrupt_ends_the_task(home, client):
    home.configure(tasks={"slow": {"command": ["sh", "-c", "echo $$ > pid; exec sleep 300"], "seconds": 300}})
    home.policy("p", {"turn:end": "ctx.run('slow') return { block = true }"}, ["control", "run:slow"])
    running, file = asyncio.create_task(client.run()), client.project / "pid"
    task = int(await eventually(lambda: file.exists() and file.read_text()))
    os.killpg(client.process.pid, signal.SIGINT)
    await running
    await eventually(lambda: not psutil.pid_exists(task), 10)
    assert "not finished" not in client.model.heard


@only(*RESUMING, "opencode")
async def test_a_slash_command_is_answered_without_the_model(home, client):
    answer = 'function(call) print("<<ran") return { message = "hello " .. call.argv[1] } end'
    home.policy("p", {}, setup=f'ctx.registerCommand({{ verb = "greet" }}, {answer})')
    client.command = ["/greet Ann" if word == PROMPT else word for word in client.command]
    printed = await client.run()
    assert "<<ran" in (home.root / "host.log").read_text() and "greet" not in client.model.heard
    assert ("hello Ann" in printed) == (client.name not in ("codex", "qwen"))  # which show no reason headless


@only("codex")
async def test_codex_reports_a_question_and_an_interrupt(home, client):
    home.policy("p", {name: f'print("<<{name}")' for name in ("agent:waiting", "session:cancel")})
    flags = ['-capproval_policy="on-request"', '-capprovals_reviewer="auto_review"']
    leaves = Call(
        "exec_command", {"cmd": "true", "sandbox_permissions": "require_escalated", "justification": "It must."}
    )
    await client.run(leaves, flags=flags)
    running = asyncio.create_task(client.run("touch started; sleep 60"))
    await eventually((client.project / "started").exists)
    client.process.send_signal(signal.SIGINT)
    await running
    assert re.findall("<<(.*)", (home.root / "host.log").read_text()) == ["agent:waiting", "session:cancel"]
