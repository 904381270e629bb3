"""Resuming a turn, waiting for the person, slash commands, and hooks that wait for a task."""

import json
import os
import subprocess
import sys
import time

import psutil

from sandhost.relay import client as relay
from tests.agents.calls import hook, recorded, relay_command, send
from tests.agents.test_resident import has_ended
from tests.support.home import sandhost

UNFINISHED = 'return { block = true, reason = "sandhost allow" }'


def log(home):
    return (home.root / "host.log").read_text()


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def test_a_resumed_turn_is_not_the_persons_prompt(home):
    home.policy("p", {"turn:end": UNFINISHED, "prompt:pre": 'print("<<" .. event.text)'}, ["control"])
    for end, prompt in (
        ("gemini/AfterAgent", "gemini/BeforeAgent"),
        ("copilot/agentStop", "copilot/userPromptSubmitted"),
    ):
        session = {"session_id": end, "sessionId": end}
        for _ in range(3):
            answer = hook(home, end, **session)
            assert answer["decision"] == "block" and answer["reason"].endswith(":\nsandhost allow")
            assert "decision" not in hook(home, end, scope="project", **session)
            assert hook(home, prompt, prompt=f"another hook's text\n{answer['reason']}", **session) == {}
        assert "decision" not in hook(home, end, **session)
    assert "<<" not in log(home)
    assert "followup_message" in hook(home, "cursor/stop", status="completed")
    assert [hook(home, "cursor/stop", status=status) for status in ("aborted", "error")] == [{}, {}]
    assert hook(home, "codex/Stop", hook_event_name="Interrupt") == hook(home, "codex/Stop") == {}


def test_each_agent_says_when_it_waits(home):
    home.policy("p", {"agent:waiting": 'print("<<" .. ctx.agent .. " " .. event.reason .. ": " .. event.message)'})
    for agent, event, kind in (
        ("claude", "Notification", "permission_prompt"),
        ("claude", "Notification", "auth_success"),
        ("gemini", "Notification", "ToolPermission"),
        ("copilot", "notification", "elicitation_dialog"),
    ):
        assert send(relay_command(home, agent, event), {"notification_type": kind, "message": "Look"}) == {}
    assert hook(home, "codex/PermissionRequest-mcp__demo__echo") == {}
    wait_for(lambda: "<<codex" in log(home))
    assert [line.partition("<<")[2] for line in log(home).splitlines() if "<<" in line] == [
        "claude permission: Look",
        "gemini permission: Look",
        "copilot input: Look",
        "codex permission: The agent needs your permission for mcp__demo__echo",
    ]


def test_a_slash_command_is_answered_through_the_prompt(home):
    echo = 'function(call) return { message = "<" .. table.concat(call.argv, "|") .. ">" } end'
    home.policy("p", {}, setup=f'ctx.registerCommand({{ verb = "echo" }}, {echo})')
    for prompt in ('/echo a "b c"', ' /sandhost echo a "b c"', 'sandhost /echo\na "b c"\n'):
        assert hook(home, "claude-code/UserPromptSubmit", prompt=prompt) == {"decision": "block", "reason": "<a|b c>"}
    assert hook(home, "copilot/userPromptSubmitted", prompt="/echo") == {"handled": True, "responseContent": "<>"}
    assert '"echo"' in hook(home, "gemini/BeforeAgent", prompt="/sandhost ecko")["reason"]
    for prompt in ("/review", "/echo/file is broken", "sandhost echo is broken", "sandhost /etc is wrong", "say /echo"):
        assert hook(home, "claude-code/UserPromptSubmit", prompt=prompt) == {}


def task_policy(home, script):
    home.configure(tasks={"t": {"command": ["sh", "-c", script], "env": ["LISTED"]}})
    home.policy("p", {"turn:end": "return { block = true, reason = ctx.run('t').output }"}, ["control", "run:t"])
    return recorded("claude-code/Stop", cwd=str(home.user))


def test_the_relay_waits_for_a_task_which_gets_the_agents_variables(home):
    payload = task_policy(home, 'sleep 1.6; echo "<$LISTED$OTHER ${PATH%%:*}>"')
    sandhost("check", "true")
    impatient = (
        f"import runpy, sys; m = runpy.run_path({relay.__file__!r}); m['relay'].__globals__['DEADLINE_SECONDS'] = 1"
    )
    command = [sys.executable, "-c", f"{impatient}; m['relay'](*sys.argv[1:])", *relay_command(home, "claude")[4:]]
    environment = os.environ | {"LISTED": "a=é", "OTHER": "agent-key", "PATH": f"/first:{os.environ['PATH']}"}
    assert send([*command, relay.WAITS], payload, env=environment)["reason"].endswith("<a=é /first>")


def test_lines_with_a_short_time_out_stay_valid_and_do_not_wait(home):
    sandhost("install", "claude")
    file = home.user / ".claude/settings.json"
    settings = json.loads(file.read_text().replace(": 660", ": 30"))
    del settings["hooks"]["Notification"]
    change = {"hook_event_name": "ConfigChange", "file_path": str(file)}
    file.write_text(json.dumps(settings))
    assert "below 660" in send(relay_command(home, "claude"), change)["reason"]
    file.write_text(json.dumps(settings).replace(f"user {relay.WAITS}", "user"))
    assert send(relay_command(home, "claude"), change) == {}


def test_a_task_ends_when_the_agent_kills_its_hook(home):
    payload = task_policy(home, "echo $$ > pid; exec sleep 60")
    sandhost("install", "claude")
    (installed,) = json.loads((home.user / ".claude/settings.json").read_text())["hooks"]["Stop"][0]["hooks"]
    assert installed["timeout"] > 600
    # This kills only the shell, and leaves the relay behind.
    with subprocess.Popen(installed["command"], shell=True, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as shell:
        shell.stdin.write(json.dumps(payload).encode())
        shell.stdin.close()
        file = home.user / "pid"
        task = psutil.Process(int(wait_for(lambda: file.exists() and file.read_text())))
        shell.kill()
    assert has_ended(task)
