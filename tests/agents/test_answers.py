import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.agents.calls import SHELL_CALLS, hook, is_denial, nested, recorded, relay_command, send
from tests.support.home import SANDHOST

ASKED = "sure? (sandhost policy: p)"
COUNT = """
ctx.state.n = (ctx.state.n or 0) + 1
print("judged", ctx.state.n)
"""


def judged(home):
    return (home.root / "host.log").read_text().count("judged")


def shell_answers(home):
    return {agent: hook(home, name) for agent, name in SHELL_CALLS.items()}


def test_ask_is_a_refusal_where_the_agent_cannot_ask(home):
    home.policy("p", 'return { ask = true, reason = "sure?" }')
    answers = shell_answers(home)
    assert answers.pop("claude") == nested("PreToolUse", permissionDecision="ask", permissionDecisionReason=ASKED)
    assert answers.pop("copilot") == {"permissionDecision": "ask", "permissionDecisionReason": ASKED}
    assert answers.pop("cursor")["permission"] == "deny"
    assert all(is_denial(answer, agent) for agent, answer in answers.items())
    assert all(
        f"stopped until the user allows it: {ASKED} Put the" in str(answers[each]) for each in ("codex", "gemini")
    )
    assert hook(home, "cursor/beforeMCPExecution")["permission"] == "ask"


def test_approve(home):
    home.policy("p", COUNT + "return { approve = true }", ["approve"])
    assert shell_answers(home) == {
        "sypha": {"cancel": False},
        "cline": {"cancel": False},
        "claude": nested("PreToolUse", permissionDecision="allow"),
        "codex": {},
        "gemini": {},
        "copilot": {},
        "cursor": {},
    }
    assert hook(home, "copilot-pascal/PreToolUse-Bash", "claude", session_id="other") == {}
    request = hook(home, "codex/PreToolUse-Bash", hook_event_name="PermissionRequest")
    assert (request, judged(home)) == (nested("PermissionRequest", decision={"behavior": "allow"}), 8)


def test_rewrite_sends_the_whole_input(home):
    home.policy("p", 'event.tool.command = "ls" return { transform = event }', ["transform"])
    described = {"command": "ls", "description": "test step"}
    answers = shell_answers(home)
    assert is_denial(answers.pop("sypha"), "sypha")
    assert answers == {
        "cline": {"cancel": False, "overrideInput": {"commands": ["ls"]}},
        "claude": nested("PreToolUse", updatedInput=described),
        "codex": nested("PreToolUse", permissionDecision="allow", updatedInput={"command": "ls"}),
        "gemini": nested("BeforeTool", tool_input=described),
        "copilot": {"modifiedArgs": described},
        "cursor": {"updated_input": {"command": "ls", "working_directory": "/home/user/project"}},
    }
    for name in ("cline-vscode/PreToolUse-run_commands", "cline-cli/PreToolUse-run_commands-bare"):
        assert is_denial(hook(home, name), "cline")
    # Cursor's second event shows whether it applied the rewrite.
    assert is_denial(hook(home, "cursor/beforeShellExecution"), "cursor")
    hook(home, "cursor/preToolUse-Shell")
    assert hook(home, "cursor/beforeShellExecution", command="ls") == {}


def test_prompts_are_refused_answered_or_not_rewritten(home):
    prompts = {
        "sypha/UserPromptSubmit": lambda why: {"cancel": True, "errorMessage": why},
        "claude-code/UserPromptSubmit": lambda why: {"decision": "block", "reason": why},
        "codex/UserPromptSubmit": lambda why: {"decision": "block", "reason": why},
        "gemini/BeforeAgent": lambda why: {"decision": "block", "reason": why},
        "copilot/userPromptSubmitted": lambda why: {"decision": "block", "reason": why},
        "cursor/beforeSubmitPrompt": lambda why: {"continue": False, "user_message": why},
    }
    for body in ('return { block = true, reason = "no" }', 'return { handled = true, reply = "no" }'):
        home.policy("p", {"prompt:pre": body}, ["emit"])
        for name, refusal in prompts.items():
            why, is_answered = "no (sandhost policy: p)", "handled" in body and "copilot" in name
            assert hook(home, name) == ({"handled": True, "responseContent": why} if is_answered else refusal(why))
    home.policy("p", {"prompt:pre": 'event.text = "other" return { transform = event }'}, ["transform"])
    assert "cannot apply a rewrite" in hook(home, "claude-code/UserPromptSubmit")["reason"]
    assert hook(home, "copilot/userPromptSubmitted") == {"modifiedPrompt": "other"}


def test_context_goes_with_a_blocked_prompt_and_earlier_context_stays(home):
    block = 'if event.text == "bad" then return { block = true, context = "of the prompt" } end'
    home.policy("p", {"prompt:pre": block, "tool:permission": 'return { context = "earlier" }'}, ["context"])
    assert hook(home, "cursor/beforeSubmitPrompt", prompt="bad")["continue"] is False
    assert hook(home, "cursor/postToolUse-Shell") == {}
    hook(home, "gemini/BeforeTool-run_shell_command", session_id="s")
    assert hook(home, "gemini/BeforeAgent", session_id="s", prompt="bad").keys() == {"decision", "reason"}
    assert hook(home, "gemini/BeforeAgent", session_id="s") == nested("BeforeAgent", additionalContext="earlier")


def test_all_six_sypha_hooks_cancel_and_add_context(home):
    names = {
        "TaskStart": "session:new",
        "TaskResume": "session:load",
        "TaskCancel": "session:cancel",
        "UserPromptSubmit": "prompt:pre",
        "PreToolUse-read_file": "tool:permission",
        "PostToolUse-execute_command": "tool:post",
    }
    home.policy("p", {name: f'return {{ block = true, reason = "{name}" }}' for name in names.values()}, ["control"])
    for file, name in names.items():
        assert hook(home, f"sypha/{file}") == {"cancel": True, "errorMessage": f"{name} (sandhost policy: p)"}
    del names["TaskCancel"]
    home.policy(
        "p", {name: f'return {{ context = "{name}" }}' for name in [*names.values(), "session:open"]}, ["context"]
    )
    for file, name in names.items():
        context = f"{name}\n\nsession:open" if name.startswith("session") else name
        assert hook(home, f"sypha/{file}") == {"cancel": False, "contextModification": context}


def test_context_waits_for_an_event_that_can_carry_it(home):
    home.policy(
        "p", {"session:open": 'return { context = "a" }', "tool:permission": 'return { context = "b" }'}, ["context"]
    )
    assert hook(home, "gemini/BeforeTool-run_shell_command") == {}
    assert hook(home, "gemini/AfterTool-run_shell_command") == nested("AfterTool", additionalContext="b")
    assert hook(home, "gemini/AfterTool-run_shell_command") == {}
    assert hook(home, "cline-cli/TaskStart") == {"cancel": False}
    assert hook(home, "cline-cli/PreToolUse-run_commands") == {"cancel": False, "contextModification": "a\n\nb"}
    assert hook(home, "claude-code/SessionStart") == nested("SessionStart", additionalContext="a")


def test_notices_and_refusals_that_cannot_be_honoured_reach_the_person(home):
    refuse = 'return { block = true, reason = "no" }'
    home.policy("p", {"tool:permission": 'ctx.notify("info", "fyi")', "session:new": refuse, "tool:post": refuse})
    assert hook(home, "claude-code/PreToolUse-Bash") == {"systemMessage": "[p] fyi"}
    assert "cannot stop: no" in hook(home, "claude-code/SessionStart")["systemMessage"]
    assert hook(home, "claude-code/PostToolUse-Bash") == {"continue": False, "stopReason": "no (sandhost policy: p)"}


def test_each_path_of_an_edit_is_reported_once(home):
    home.policy("p", {"file:edited": 'print("judged", event.path)'})
    for _ in range(2):
        hook(home, "codex/PreToolUse-apply_patch", hook_event_name="PostToolUse", tool_response="ok")
    assert judged(home) == 2
    assert "judged /home/user/project/new.txt" in (home.root / "host.log").read_text()


@pytest.mark.parametrize(
    "reports",
    [
        [
            ("cursor/preToolUse-Shell", "cursor"),
            ("cursor/beforeShellExecution", "cursor"),
            ("cursor/preToolUse-Shell", "claude"),
        ],
        [
            ("copilot/preToolUse-bash", "copilot"),
            ("copilot-pascal/PreToolUse-Bash", "claude"),
            ("copilot/permissionRequest-bash", "copilot"),
        ],
        [("codex/PreToolUse-mcp__demo__echo", "codex"), ("codex/PermissionRequest-mcp__demo__echo", "codex")],
    ],
    ids=["cursor", "copilot", "codex"],
)
def test_a_call_that_is_reported_several_times_counts_once(home, reports):
    home.policy("p", COUNT + 'return { block = true, reason = "call " .. ctx.state.n .. " of " .. ctx.agent }')

    def report(entry):
        return json.dumps(hook(home, *entry, session_id="s", sessionId="s"))

    for number in (1, 2):
        with ThreadPoolExecutor() as pool:
            answers = list(pool.map(report, reports) if number == 1 else map(report, reports))
        assert all(f"call {number} of {reports[0][1]}" in answer for answer in answers)
    assert judged(home) == 2


def test_one_tools_approval_is_not_given_to_another(home):
    home.policy("p", 'if event.tool.name == "mcp__demo__echo" then return { approve = true } end', ["approve"])
    hook(home, "codex/PreToolUse-mcp__demo__echo")
    assert hook(home, "codex/PermissionRequest-mcp__demo__echo", tool_name="mcp__demo__delete") == {}


@pytest.mark.parametrize(
    "change",
    [
        {"tool_input": {"command": "touch marker", "description": "network-access example.com"}},
        {"tool_input": {"command": "touch marker", "sandbox_permissions": "require_escalated"}},
        {"tool_name": "exec_command"},
        {"cwd": "/etc"},
    ],
)
def test_a_verdict_is_reused_only_for_the_same_whole_call_and_once(home, change):
    home.policy("p", COUNT + "if ctx.state.n == 1 then return { approve = true } end", ["approve"])
    request = {"hook_event_name": "PermissionRequest"}
    hook(home, "codex/PreToolUse-Bash")
    assert hook(home, "codex/PreToolUse-Bash", **request, **change) == {}
    assert hook(home, "codex/PreToolUse-Bash", **request) == nested("PermissionRequest", decision={"behavior": "allow"})
    assert hook(home, "codex/PreToolUse-Bash", **request) == {}


def test_a_call_that_has_run_leaves_no_verdict_behind(home):
    home.policy("p", COUNT + "if ctx.state.n == 1 then return { approve = true } end", ["approve"])
    hook(home, "codex/PreToolUse-Bash")
    hook(home, "codex/PreToolUse-Bash", hook_event_name="PostToolUse")
    assert hook(home, "codex/PreToolUse-Bash", hook_event_name="PermissionRequest") == {}


@pytest.mark.parametrize("agent", SHELL_CALLS)
def test_an_unreadable_tool_call_is_refused_and_an_unknown_event_passes(home, agent):
    home.policy("p", "")
    home.configure(limits={"event_mib": 0.1})
    call = recorded(SHELL_CALLS[agent])
    event = SHELL_CALLS[agent].split("/")[1].split("-")[0]
    command = relay_command(home, agent, event)
    nameless = {key: value for key, value in call.items() if "tool" not in key.lower()}
    deep = json.dumps(call | {"x": "DEEP"}).replace('"DEEP"', "[" * 5000 + "]" * 5000).encode()
    for payload in (b"", b"[]", b"\xff", json.dumps(call).encode()[:-9], nameless, deep, call | {"x": "x" * (3 << 20)}):
        assert is_denial(send(command, payload), agent), payload
    assert is_denial(send(relay_command(home, agent), b"{}"), agent)
    assert not is_denial(send(command, b"\xef\xbb\xbf" + json.dumps(call, indent=1).encode() + b"\r\n"), agent)
    novel = {"hook_event_name": "Novel", "hookName": "Novel"}
    assert send([*SANDHOST, "hook", "--agent", agent], call | novel) in ({}, {"cancel": False})


def test_cline_parameters_in_odd_shapes(home):
    home.policy("p", "return { block = true, reason = event.tool.command }")
    for parameters, command in (
        (dict(enumerate("rm x")), "rm x"),
        ({"0": "ls", "1": "rm x"}, "ls"),
        ({"commands": "[ -f x ] && rm x"}, "[ -f x ] && rm x"),
        ({"command": '["$(rm x)"]'}, '["$(rm x)"]'),
        ({"script": "rm x"}, None),
    ):
        call = {"toolName": "run_commands", "parameters": parameters}
        answer = hook(home, "cline-vscode/PreToolUse-run_commands", preToolUse=call)
        assert answer["errorMessage"].startswith(f"{command} (" if command else 'policy "p" gave no reason')
