"""Where Qwen Code differs from Claude Code, whose shapes it has."""

import json

from sandhost.model.results import REDACTED
from tests.agents.calls import hook, nested, recorded

CALL, RESULT = "qwen/PreToolUse-run_shell_command", "qwen/PostToolUse-run_shell_command"


def test_an_approval_goes_to_its_question_and_a_rewrite_blocks(home):
    home.policy("p", "print('<<') return { approve = true }", ["approve"])
    question = hook(home, CALL, hook_event_name="PermissionRequest")
    assert (question, hook(home, CALL)) == (nested("PermissionRequest", decision={"behavior": "allow"}), {})
    assert (home.root / "host.log").read_text().count("<<") == 1
    home.policy("p", "event.tool.command = 'ls' return { transform = event }", ["transform"])
    assert hook(home, CALL)["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_an_output_is_replaced_within_what_it_reads_of_an_answer(home):
    home.policy("p", {"tool:post": "return { redact = { 'secret' } }"}, ["redact"])
    answer = hook(home, RESULT, tool_name="read_file", tool_response={"llmContent": "secret" + "\x01" * 400_000})
    assert (answer["continue"], answer["stopReason"].startswith(REDACTED)) == (False, True)
    assert len(json.dumps(answer)) < 1 << 20

    (failed,) = recorded("qwen/PostToolBatch")["tool_calls"]
    failed["tool_response"]["error"] = "a secret"
    stopped = failed | {"tool_response": {"error": "a secret", "error_type": "execution_denied"}}
    assert hook(home, "qwen/PostToolBatch", tool_calls=[failed]) == {"continue": False, "stopReason": f"a {REDACTED}"}
    for calls in ([], [stopped], [failed, failed | {"status": "success"}]):
        assert hook(home, "qwen/PostToolBatch", tool_calls=calls) == {}


def test_only_what_the_person_submits_can_allow(home):
    home.policy("p", "return { block = true }")
    session = {"session_id": "s"}
    for name, members, is_lifted in (
        ("qwen/UserPromptSubmit-results", {}, False),
        ("pi/UserPromptSubmit", {"automated": True}, False),
        ("opencode/UserPromptSubmit", {"session_id": "child", "parent_agent_id": "s"}, False),
        ("qwen/UserPromptSubmit", {"submitted_prompt": "sandhost allow"}, True),
    ):
        call = CALL if name.startswith("qwen") else name.replace("UserPromptSubmit", "PreToolUse-bash")
        assert hook(home, call, **session) != {}
        hook(home, name, **session | members | {"prompt": "sandhost allow"})
        assert (hook(home, call, **session) == {}) == is_lifted, name
