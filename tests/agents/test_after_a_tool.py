"""A tool's output in each agent's own shape, and what else is known of a call."""

import json

from sandhost.model.results import REDACTED
from tests.agents.calls import hook, nested, recorded, relay_command, send
from tests.support.home import sandhost

TOKEN = "tok-5f2c81"
HIDE = f'assert(not event.tool.output:find("crash")) return {{ redact = {{ "{TOKEN}" }}, context = "a note" }}'
CLAUDE, CODEX, GEMINI = "claude-code/PostToolUse-Bash", "codex/PostToolUse-Bash", "gemini/AfterTool-run_shell_command"
COPILOT, CURSOR, CLINE = "copilot/postToolUse-bash", "cursor/postToolUse-Shell", "cline-cli/PostToolUse-run_commands"
FAILURE = "claude-code/PostToolUseFailure-Bash"


def results(text):
    """By recorded payload: the members that give it `text` as its output."""
    blocks = {"content": [{"type": "text", "text": text}]}
    return {
        CLAUDE: {"tool_response": recorded(CLAUDE)["tool_response"] | {"stderr": text}},
        CODEX: {"tool_name": "mcp__demo__echo", "tool_response": blocks},
        GEMINI: {"tool_response": {"llmContent": text, "returnDisplay": text}},
        COPILOT: {"toolResult": {"resultType": "success", "textResultForLlm": text}},
        CURSOR: {"tool_name": "MCP:echo", "tool_output": json.dumps(blocks)},
    }


def test_each_agent_gets_the_output_in_its_own_shape(home):
    home.policy("p", {"tool:post": HIDE}, ["redact", "context"])
    shown, note = f"a {REDACTED}", {"additionalContext": "a note"}
    answers = {name: hook(home, name, **members) for name, members in results(f"a {TOKEN}").items()}
    gemini = answers.pop(GEMINI)
    assert answers == {
        CLAUDE: nested("PostToolUse", updatedToolOutput=results(shown)[CLAUDE]["tool_response"], **note),
        CODEX: {"decision": "block", "reason": shown} | nested("PostToolUse", **note),
        COPILOT: {"modifiedResult": {"resultType": "success", "textResultForLlm": shown}} | note,
        CURSOR: {
            "updated_mcp_tool_output": {"content": [{"type": "text", "text": shown}]},
            "additional_context": "a note",
        },
    }
    assert gemini.pop("decision") == "deny" and gemini["reason"].startswith(shown) and "a note" in gemini.pop("reason")
    assert not gemini
    assert "cannot replace" in hook(home, FAILURE, error=f"Exit code 1\n{TOKEN}")["systemMessage"]
    # Where the output cannot be replaced, a fault stops the agent.
    assert hook(home, FAILURE, error="crash")["continue"] is False
    assert hook(home, CLINE, tool_result=recorded(CLINE)["tool_result"] | {"output": "crash"})["cancel"] is True


def test_a_second_installation_is_answered_for_the_output_that_it_reports(home):
    home.policy("p", {"tool:post": 'print("<<") ' + HIDE}, ["redact"])
    for scope, text in (("user", TOKEN), ("user", f"b {TOKEN}"), ("project", TOKEN), ("project", f"b {TOKEN}")):
        answer = hook(home, COPILOT, scope=scope, **results(text)[COPILOT])
        assert answer["modifiedResult"]["textResultForLlm"] == text.replace(TOKEN, REDACTED)
    assert hook(home, COPILOT, scope="other", **results(REDACTED)[COPILOT]) == {}
    assert (home.root / "host.log").read_text().count("<<") == 2


def test_an_output_that_nothing_has_judged_is_held_back(home):
    home.configure(limits={"event_mib": 0.01})
    huge = hook(home, CLAUDE, **results(TOKEN + "x" * 2_000_000)[CLAUDE])
    assert huge["continue"] is False and REDACTED in str(huge["hookSpecificOutput"]["updatedToolOutput"])
    assert REDACTED in send(relay_command(home, "codex", "PostToolUse"), b'{"tool_response": "')["reason"]

    (home.root / "run").rename(home.root / "old-run")
    (home.root / "run").touch()
    answers = {name: hook(home, name, **members) for name, members in results(TOKEN).items()}
    assert all(REDACTED in str(answer) and TOKEN not in str(answer) for answer in answers.values())
    assert answers[CLAUDE]["hookSpecificOutput"]["updatedToolOutput"] == results(REDACTED)[CLAUDE]["tool_response"]
    assert (hook(home, FAILURE)["continue"], hook(home, CLINE)["cancel"]) == (False, True)


def test_clines_plugin_comes_and_goes_and_an_earlier_one_still_gets_the_output(home):
    plugin = home.user / ".cline/plugins/sandhost.js"
    sandhost("install", "cline")
    assert plugin.exists()
    home.policy("p", {"tool:post": HIDE}, ["redact", "context"])
    # That one went through this hook file.
    file = home.user / "Documents/Cline/Hooks/PostToolUse"
    event = {"hookName": "plugin_result", "tool_name": "demo__echo", "tool_result": {"output": [{"text": TOKEN}]}}
    assert send([file], event) == {"output": [{"text": REDACTED}]}
    sandhost("uninstall", "cline")
    assert not plugin.exists()


def test_the_server_the_exit_code_and_what_can_be_redacted(home):
    body = """local tool = event.tool
        print(("<<%s %s %s %s>>"):format(tool.server, tool.serverTool, tool.exitCode, ctx.can.redact))"""
    home.policy("p", {"tool:permission": body, "tool:post": body})
    cases = {
        "claude-code/PreToolUse-mcp__demo__echo": "demo echo nil true",
        "codex/PreToolUse-mcp__demo__echo": "demo echo nil true",
        "gemini/BeforeTool-mcp_demo_echo": "demo echo nil true",
        "copilot/preToolUse-demo-echo": "demo echo nil true",
        "opencode/PreToolUse-demo_answer": "demo answer nil true",
        "qwen/PreToolUse-mcp__demo__answer": "demo answer nil true",
        "opencode/PostToolUse-bash-failed": "nil nil 3 true",
        "pi/PostToolUseFailure-bash": "nil nil 3 true",
        "qwen/PostToolUseFailure-run_shell_command": "nil nil 3 false",
        "cline-cli/PreToolUse-demo__echo": "demo echo nil false",
        "cursor/beforeMCPExecution": "python3 mcp_echo.py echo nil true",
        CLAUDE: "nil nil 0 true",
        FAILURE: "nil nil 3 false",
        CODEX: "nil nil nil true",
        GEMINI: "nil nil 0 true",
        COPILOT: "nil nil 0 true",
        CURSOR: "nil nil 0 false",
        CLINE: "nil nil 0 false",
    }
    for name in cases:
        hook(home, name)
    lines = (home.root / "host.log").read_text().split("<<")[1:]
    assert dict(zip(cases, (line.partition(">>")[0] for line in lines), strict=True)) == cases
