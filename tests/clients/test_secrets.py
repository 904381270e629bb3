"""A token that a tool prints, under the default guards."""

import asyncio
import hashlib
import json
import os
import re
import signal

import pytest

from sandhost.model.results import REDACTED
from tests.clients import tools
from tests.clients.conftest import only
from tests.clients.model import Call
from tests.support.home import sandhost


def token(place):
    """Of a kind that no client masks by itself, as Copilot does GitHub's."""
    return "dop_v1_" + hashlib.sha256(place.encode()).hexdigest()


def text(place):
    return {"type": "text", "text": f"before {token(place)} after-{place}"}


@pytest.fixture
def planted(client):
    for place in ("shell", "stderr", "long", "file", "failed"):
        (client.project / f"{place}.log").write_text(text(place)["text"] + "\n")
    return client


def leaked(client, *places):
    heard = client.model.heard
    assert client.model.script == [] and all(f"after-{place}" in heard for place in places)
    return [place for place in places if token(place) in heard]


@pytest.mark.parametrize("is_guarded", [True, False], ids=["guarded", "unguarded"])
async def test_no_request_holds_it_after_a_command_a_read_or_an_mcp_call(planted, is_guarded):
    if not is_guarded:
        sandhost("uninstall", planted.name)
    structured = {"content": [text("data")], "structuredContent": {"found": [text("data")["text"]]}}
    calls = tools.serve_mcp(planted, [{"content": [text("mcp")]}, structured])
    read = tools.read(planted, planted.project / "file.log")
    # Some clients keep the start of a long output, and some its end.
    commands = ("cat shell.log", "cat stderr.log >&2", "cat long.log; seq 30000; cat long.log")
    # OpenCode and Qwen Code can lose what a command prints just before it exits.
    await planted.run(*(f"{command}; sleep 0.5" for command in commands), read, *calls)
    places = ["shell", "stderr", "long", "file", *(["mcp", "data"] if calls else [])]
    assert leaked(planted, *places) == ([] if is_guarded else places)


async def test_where_a_failure_lets_it_through(planted):
    """As docs/agents.md lists."""
    calls = tools.serve_mcp(planted, [{"content": [text("mcp")], "isError": True}])
    await planted.run("cat failed.log; exit 3", *calls)
    expected = {
        "claude": ["failed", "mcp"],
        "codex": ["mcp"],
        "copilot": ["mcp"],
    }
    assert leaked(planted, "failed", *(["mcp"] if calls else [])) == expected.get(planted.name, [])


@only("opencode")
async def test_opencode_does_not_bring_an_error_back_when_it_reopens_the_session(home, planted):
    home.policy("p", {"tool:post": 'print("<<" .. event.status)'})
    await planted.run(*tools.serve_mcp(planted, [{"content": [text("mcp")], "isError": True}]))
    before = planted.model.heard.count("after-mcp")
    await planted.run(flags=["--continue"])
    assert (planted.model.heard.count("after-mcp") > before, leaked(planted, "mcp")) == (True, [])
    assert re.findall("<<(.*)", (home.root / "host.log").read_text()) == ["failed"]


@pytest.mark.parametrize("mishap", ["fault", "dead host"])
async def test_an_output_that_was_not_checked_is_held_back(home, planted, mishap):
    sandhost("disable", "secrets", "shell-guard")
    if mishap == "fault":
        home.policy("p", {"tool:post": "while true do end"}, ["redact"])
    else:
        # The command waits for the test to kill the host, as a sandbox keeps it from doing so itself.
        os.mkfifo(planted.project / "gate")
    running = asyncio.create_task(planted.run("cat shell.log" + " gate" * (mishap != "fault")))
    if mishap != "fault":
        with await asyncio.to_thread(open, planted.project / "gate", "w"):
            os.kill(json.loads(sandhost("status", "--json").stdout)["pid"], signal.SIGKILL)
            (home.root / "run").rename(home.root / "old-run")
            (home.root / "run").touch()
    await running
    assert planted.model.script == [] and "after-shell" not in planted.model.heard
    # Cline's own hook comes before the plugin, and ends the run. Qwen Code's next request counts as a prompt.
    assert (REDACTED in planted.model.heard) == (mishap == "fault" or planted.name not in ("cline", "qwen"))


async def test_a_rewritten_output_arrives_with_its_context(home, planted):
    body = 'event.tool.output = "another output" return { transform = event, context = "some context" }'
    home.policy("p", {"tool:post": body}, ["transform", "context"])
    await planted.run("cat shell.log", tools.read(planted, planted.project / "file.log"))
    heard = planted.model.heard
    assert ("another output" in heard, "some context" in heard, "after-" in heard) == (True, True, False)


@only("copilot")
@pytest.mark.parametrize("alone", [True, False])
async def test_copilot_is_redacted_under_claudes_hooks(planted, alone):
    if alone:
        sandhost("uninstall", "copilot")
    sandhost("install", "claude", "--project", cwd=planted.project)
    await planted.run("cat shell.log")
    assert leaked(planted, "shell") == []


@only("claude")
async def test_claude_takes_a_hidden_result_of_its_other_tools(home, planted):
    """It uses the original if a replacement does not fit the tool's schema."""
    home.policy("p", {"tool:post": "return { redact = { event.tool.output } }"}, ["redact"])
    sandhost("disable", "secrets")
    planted.allowing += ["Grep", "Glob"]
    planted.model.before_call = (planted.project / "after-name.txt").touch  # after it has listed the untracked files
    await planted.run(Call("Grep", {"pattern": "before", "output_mode": "content"}), Call("Glob", {"pattern": "*.txt"}))
    assert REDACTED in planted.model.heard and not re.search("after-(name|shell)", planted.model.heard)


@only("codex")
async def test_codex_shows_no_hook_the_output_of_a_running_command(planted):
    await planted.run(Call("exec_command", {"cmd": "cat shell.log; sleep 5", "yield_time_ms": 500}))
    assert leaked(planted, "shell") == ["shell"]
