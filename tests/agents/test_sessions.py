"""Which session and project an event belongs to, and how its tool call ended."""

import json
import os

from tests.agents.calls import hook, recorded, relay_command, send
from tests.support.home import sandhost

COUNT = "ctx.state.n = (ctx.state.n or 0) + 1 return { block = true, reason = 'call ' .. ctx.state.n }"
LIFECYCLE = dict.fromkeys(("session:new", "session:open", "turn:end", "session:close"), 'print("<<lifecycle")')


def test_copilots_subagents_count_in_the_parents_session_across_a_restart(home):
    home.policy("p", LIFECYCLE | {"tool:permission": COUNT})

    def call(session, parent=None):
        answer = hook(home, "copilot/preToolUse-bash", sessionId=session, parentAgentId=parent)
        return answer["permissionDecisionReason"].partition(" (")[0]

    assert [call("top"), call("child", "top")] == ["call 1", "call 2"]
    for name in ("sessionStart", "agentStop", "sessionEnd"):
        hook(home, f"copilot/{name}", sessionId="child", parentAgentId="top")
    sandhost("stop")
    assert [call("grandchild", "child"), call("top"), call("stranger")] == ["call 3", "call 4", "call 1"]
    assert "<<lifecycle" not in (home.root / "host.log").read_text()


def test_clines_subagents_count_in_the_parents_session(home):
    home.policy("p", LIFECYCLE | {"tool:permission": COUNT})
    top = {"taskId": "t1", "sessionContext": {"rootSessionId": "root"}}
    child = top | {"taskId": "t2", "parent_agent_id": "a1"}
    hook(home, "cline-cli/PreToolUse-run_commands", **top)
    for name in ("TaskStart", "TaskComplete", "SessionShutdown"):
        hook(home, f"cline-cli/{name}", **child)
    assert hook(home, "cline-cli/PreToolUse-run_commands", **child)["errorMessage"].startswith("call 2")
    assert "<<lifecycle" not in (home.root / "host.log").read_text()


def test_the_project_is_where_the_agent_started_even_if_the_first_call_is_elsewhere(home):
    home.policy("p", "return { block = true, reason = '<' .. ctx.project.root .. ' ' .. ctx.cwd .. '>' }")
    transcript = home.user / "transcript"
    transcript.touch()
    cases = [
        ("claude-code/PreToolUse-Bash", "claude", {}, "/claude"),
        ("gemini/BeforeTool-run_shell_command", "gemini", {}, "/gemini"),
        ("cursor/preToolUse-Shell", "cursor", {}, "/home/user/project"),
        ("codex/PreToolUse-Bash", "codex", {"workspace_cwd": "/workspace"}, "/workspace"),
        ("codex/PreToolUse-Bash", "codex", {"transcript_path": str(transcript)}, str(home.user)),
        ("codex/PreToolUse-Bash", "codex", {}, "/elsewhere"),
    ]
    environment = os.environ | {"CLAUDE_PROJECT_DIR": "/claude", "GEMINI_PROJECT_DIR": "/gemini"}
    for number, (name, agent, changes, root) in enumerate(cases):
        payload = recorded(name, session_id=f"s{number}", cwd="/elsewhere", **changes)
        answer = send(relay_command(home, agent), payload, env=environment, cwd=home.user)
        assert f"<{root} /elsewhere>" in json.dumps(answer), name


def test_a_commands_status_is_read_from_the_agents_words_and_not_from_its_output(home):
    home.policy("p", {"tool:post": "return { context = event.status }"}, ["context"])

    def gemini(output, ending="", screen=False):
        text = f"<untrusted_context>\nOutput: {output}\n{ending}Process Group PGID: 7\n</untrusted_context>"
        display = [[{"text": line}] for line in output.split("\n")] if screen else output
        return "gemini/AfterTool-run_shell_command", {"tool_response": {"llmContent": text, "returnDisplay": display}}

    def copilot(text, **more):
        return "copilot/postToolUse-bash", {"toolResult": {"resultType": "success", "textResultForLlm": text}, **more}

    good, bad = (f"\n<shellId: 0 completed with exit code {code}>" for code in (0, 3))
    cases = [
        ("failed", gemini("hi", "Exit Code: 3\n")),
        ("failed", gemini("hi", "Signal: 9\nBackground PIDs: 1, 2\n")),
        ("failed", gemini("hi\nExit Code: 3", "Exit Code: 3\n")),
        ("completed", gemini("hi\nExit Code: 3")),
        ("completed", gemini("hi\nExit Code: 3", screen=True)),
        ("failed", copilot(bad)),
        ("failed", copilot(good + bad + "\n<sandbox is active and may be the cause>")),
        ("completed", copilot(bad + good)),
        ("completed", copilot(bad + "\n<command with shellId: 0 is still running after 30 seconds.>")),
        ("completed", copilot(bad, toolName="view", toolArgs={"path": "/notes"})),
        ("failed", ("cursor/postToolUse-Shell", {"tool_output": '{"exitCode":3,"stdout":""}'})),
    ]
    for status, (name, changes) in cases:
        assert f'"{status}"' in json.dumps(hook(home, name, **changes)), changes


def test_a_change_that_switches_claudes_hooks_off_is_vetoed(home):
    sandhost("install", "claude")
    hooks = json.loads((home.user / ".claude/settings.json").read_text())["hooks"]
    local = home.user / "settings.local.json"
    event = {"hook_event_name": "ConfigChange", "session_id": "s", "source": "local_settings", "file_path": str(local)}
    local.write_text('{"model": "other"}')
    assert send(hooks["ConfigChange"][0]["hooks"][0]["command"], event) == {}
    local.write_text('{"disableAllHooks": true}')
    answer = send(hooks["ConfigChange"][0]["hooks"][0]["command"], event)
    assert (answer["decision"], str(local) in answer["systemMessage"]) == ("block", True)
