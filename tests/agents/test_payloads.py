"""Every recorded payload: what a policy sees of it, and what the agent is answered."""

import json

import pytest

from sandhost.model.catalogue import HOOKS
from tests.agents.calls import AGENT_OF, PAYLOADS, denial, hook, recorded
from tests.support.home import sandhost

TOUCH = "execute touch marker"
NOTES = "/home/user/project/notes.txt"
NEW = "/home/user/project/new.txt"
MISSING = "/home/user/project/missing.txt"
PATCH = f"edit {NEW} {NOTES} hello beta"
PAGE = "fetch http://127.0.0.1:8787/page"
PROMPT = "prompt:pre Run the test step."
START = "session:new; session:open"

# What a `tool:permission` hook sees: kind, command, paths, URLs and content.
TOOL_CALLS = {
    "claude-code/PermissionRequest-WebFetch": PAGE,
    "claude-code/PreToolUse-Bash": TOUCH,
    "claude-code/PreToolUse-Edit": f"edit {NOTES} beta",
    "claude-code/PreToolUse-Grep": "search /home/user/project",
    "claude-code/PreToolUse-Read": f"read {NOTES}",
    "claude-code/PreToolUse-WebFetch": PAGE,
    "claude-code/PreToolUse-Write": f"edit {NEW} hello",
    "claude-code/PreToolUse-mcp__demo__echo": "other",
    "cline-cli/PreToolUse-apply_patch": PATCH,
    "cline-cli/PreToolUse-demo__echo": "other",
    "cline-cli/PreToolUse-editor": f"edit {NOTES} beta",
    "cline-cli/PreToolUse-fetch_web_content": PAGE,
    "cline-cli/PreToolUse-read_files": f"read {NOTES}",
    "cline-cli/PreToolUse-run_commands": TOUCH,
    "cline-cli/PreToolUse-run_commands-argv": "execute touch m_argv",
    "cline-cli/PreToolUse-run_commands-bare": "execute touch m_bare",
    "cline-cli/PreToolUse-run_commands-cmd": "execute touch m_cmd",
    "cline-cli/PreToolUse-run_commands-string": "execute touch m_str",
    "cline-cli/PreToolUse-search_codebase": "search",
    "cline-vscode/PreToolUse-run_commands": TOUCH,
    "codex/PermissionRequest-mcp__demo__echo": "other",
    "codex/PreToolUse-Bash": TOUCH,
    "codex/PreToolUse-apply_patch": PATCH,
    "codex/PreToolUse-mcp__demo__echo": "other",
    "copilot-pascal/PreToolUse-Bash": TOUCH,
    "copilot-pascal/PreToolUse-Edit": f"edit {NOTES} beta",
    "copilot-pascal/PreToolUse-Edit-patch": PATCH,
    "copilot-pascal/PreToolUse-Read": f"read {NOTES}",
    "copilot-pascal/PreToolUse-Write": f"edit {NEW} hello",
    "copilot/permissionRequest-bash": TOUCH,
    "copilot/preToolUse-apply_patch": PATCH,
    "copilot/preToolUse-bash": TOUCH,
    "copilot/preToolUse-create": f"edit {NEW} hello",
    "copilot/preToolUse-demo-echo": "other",
    "copilot/preToolUse-edit": f"edit {NOTES} beta",
    "copilot/preToolUse-grep": "search",
    "copilot/preToolUse-view": f"read {NOTES}",
    "cursor/beforeMCPExecution": "other",
    "cursor/beforeReadFile": f"read {NOTES}",
    "cursor/beforeShellExecution": TOUCH,
    "cursor/preToolUse-Delete": f"delete {NOTES}",
    "cursor/preToolUse-Shell": TOUCH,
    "gemini/BeforeTool-grep_search": "search",
    "gemini/BeforeTool-mcp_demo_echo": "other",
    "gemini/BeforeTool-read_file": f"read {NOTES}",
    "gemini/BeforeTool-replace": f"edit {NOTES} beta",
    "gemini/BeforeTool-run_shell_command": TOUCH,
    "gemini/BeforeTool-web_fetch": PAGE,
    "gemini/BeforeTool-write_file": f"edit {NEW} hello",
    "opencode/PreToolUse-bash": TOUCH,
    "opencode/PreToolUse-demo_answer": "other",
    "opencode/PreToolUse-edit": f"edit {NOTES} beta",
    "opencode/PreToolUse-read": f"read {NOTES}",
    "opencode/PreToolUse-webfetch": PAGE,
    "opencode/PreToolUse-write": f"edit {NEW} hello",
    "pi/PreToolUse-bash": TOUCH,
    "pi/PreToolUse-edit": f"edit {NOTES} beta",
    "pi/PreToolUse-find": "search /home/user/project",
    "pi/PreToolUse-read": f"read {NOTES}",
    "pi/PreToolUse-write": f"edit {NEW} hello",
    "qwen/PreToolUse-edit": f"edit {NOTES} beta",
    "qwen/PreToolUse-mcp__demo__answer": "other",
    "qwen/PreToolUse-read_file": f"read {NOTES}",
    "qwen/PreToolUse-run_shell_command": TOUCH,
    "qwen/PreToolUse-write_file": f"edit {NEW} hello",
    "sypha/PreToolUse-execute_command": TOUCH,
    "sypha/PreToolUse-read_file": f"read {NOTES}",
    "sypha/PreToolUse-replace_in_file": f"edit {NOTES} ------- SEARCH alpha ======= beta +++++++ REPLACE",
    "sypha/PreToolUse-use_mcp_tool": "other",
    "sypha/PreToolUse-web_fetch": "fetch https://example.com/page",
    "sypha/PreToolUse-write_to_file": f"edit {NEW} hello",
}
DONE = f"tool:post completed {TOUCH}"
SHELL_OUTPUT = "<shellId: 0 completed with exit code 0>"
GEMINI_OUTPUT = "<untrusted_context> Output: (empty) Process Group PGID: 34 </untrusted_context>"
QWEN_OUTPUT = "Directory: (root) Output: (empty) Error: (none) Exit Code: {} Signal: (none) Process Group PGID: (none)"
OTHER_EVENTS = {
    "claude-code/PostToolUse-Bash": DONE,
    "claude-code/PostToolUseFailure-Bash": "tool:post failed execute exit 3 Exit code 3",
    "claude-code/SessionEnd": "session:close",
    "claude-code/SessionStart": START,
    "claude-code/Stop": "turn:end",
    "claude-code/UserPromptSubmit": PROMPT,
    "cline-cli/PostToolUse-run_commands": DONE,
    "cline-cli/SessionShutdown": "session:close",
    "cline-cli/TaskComplete": "turn:end",
    "cline-cli/TaskStart": START,
    "cline-cli/UserPromptSubmit": "prompt:pre Carry on with the test step.",
    "cline-vscode/PostToolUse-editor-failed": f"tool:post failed edit {MISSING} beta [object Object]",
    "cline-vscode/UserPromptSubmit": PROMPT,
    "codex/PostToolUse-Bash": DONE,
    "codex/SessionEnd": "session:close",
    "codex/SessionStart": START,
    "codex/Stop": "turn:end",
    "codex/UserPromptSubmit": PROMPT,
    "copilot-pascal/PostToolUse-Bash": f"{DONE} {SHELL_OUTPUT}",
    "copilot-pascal/Stop": "turn:end",
    "copilot/agentStop": "turn:end",
    "copilot/postToolUse-bash": f"{DONE} {SHELL_OUTPUT}",
    "copilot/postToolUseFailure-view": f"tool:post failed read {MISSING} Path does not exist",
    "copilot/preMcpToolCall-echo": "",  # the same call has had its preToolUse
    "copilot/sessionEnd": "session:close",
    "copilot/sessionStart": START,
    "copilot/userPromptSubmitted": PROMPT,
    "cursor/afterFileEdit": f"file:edited edit {NOTES}",
    "cursor/beforeSubmitPrompt": PROMPT,
    "cursor/postToolUse-Shell": DONE,
    "cursor/sessionStart": START,
    "cursor/stop": "turn:end",
    "gemini/AfterAgent": "turn:end",
    "gemini/AfterTool-run_shell_command": f"{DONE} {GEMINI_OUTPUT}",
    "gemini/BeforeAgent": PROMPT,
    "gemini/SessionEnd": "session:close",
    "gemini/SessionStart": START,
    "opencode/PostToolUse-bash": f"{DONE} (no output)",
    "opencode/PostToolUse-bash-failed": "tool:post failed execute exit 3 (no output)",
    "opencode/SessionEnd": "session:close",
    "opencode/SessionStart": START,
    "opencode/Stop": "turn:end",
    "opencode/UserPromptSubmit": 'prompt:pre "Run the test step."',
    "pi/PostToolUse-bash": f"{DONE} (no output)",
    "pi/PostToolUseFailure-bash": "tool:post failed execute exit 3 (no output) Command exited with code 3",
    "pi/SessionEnd": "session:close",
    "pi/SessionStart": START,
    "pi/Stop": "turn:end",
    "pi/UserPromptSubmit": PROMPT,
    "qwen/PostToolBatch": "",  # it is only for policies that may change an output
    "qwen/PostToolUse-run_shell_command": f"{DONE} Command: touch marker {QWEN_OUTPUT.format(0)}",
    "qwen/PostToolUseFailure-run_shell_command": (
        f"tool:post failed execute exit 3 Command: exit 3 {QWEN_OUTPUT.format(3)}"
    ),
    "qwen/SessionStart": START,
    "qwen/Stop": "turn:end",
    "qwen/UserPromptSubmit": PROMPT,
    "qwen/UserPromptSubmit-results": "",
    "sypha/PostToolUse-execute_command": f"{DONE} Command executed.",
    "sypha/TaskCancel": "session:cancel",
    "sypha/TaskResume": "session:load; session:open",
    "sypha/TaskStart": START,
    "sypha/UserPromptSubmit": PROMPT,
}
ACP_REQUESTS = [f"acp/request_permission-{agent}" for agent in ("cline-cli", "copilot", "gemini")]

DESCRIBE = """
local function describe(event)
  local tool = event.tool or { paths = {}, urls = {} }
  local words = { event.text or "", event.status or "", tool.kind or "", tool.command or "",
    table.concat(tool.paths, " "), table.concat(tool.urls, " "), tool.content or "", tool.output or "" }
  return (table.concat(words, " "):gsub("%s+", " "):gsub("^ ", ""):gsub(" $", ""))
end
"""
FOLDERS = sorted({name.split("/")[0] for name in TOOL_CALLS})


def neutral(name):
    if name.startswith(("sypha", "cline")):
        return {"cancel": False}
    return {"continue": True} if name == "cursor/beforeSubmitPrompt" else {}


def test_no_payload_is_left_out():
    files = {f"{path.parent.name}/{path.name.split('.')[0]}" for path in PAYLOADS.glob("*/*.json")}
    assert files == {*TOOL_CALLS, *OTHER_EVENTS, *ACP_REQUESTS}


@pytest.mark.parametrize("folder", FOLDERS)
def test_tool_calls(home, folder):
    names = [name for name in TOOL_CALLS if name.startswith(f"{folder}/")]
    home.policy("p", "")
    assert [hook(home, name) for name in names] == list(map(neutral, names))
    home.policy(
        "p", "return { block = true, reason = ctx.agent .. ' in ' .. ctx.cwd .. ': ' .. describe(event) }", top=DESCRIBE
    )
    for name in names:
        reason = f"{AGENT_OF.get(folder, folder)} in /home/user/project: {TOOL_CALLS[name]} (sandhost policy: p)"
        assert hook(home, name) == denial(folder, name.split("/")[1].split("-")[0], reason), name


@pytest.mark.parametrize("folder", FOLDERS)
def test_other_events(home, folder):
    home.policy("p", {name: f'print("<<{name}", describe(event))' for name in HOOKS}, top=DESCRIBE)
    log = home.root / "host.log"
    for name in (name for name in OTHER_EVENTS if name.startswith(f"{folder}/")):
        seen_before = log.read_text().count("<<") if log.exists() else 0
        assert hook(home, name) == neutral(name), name
        seen = [line.partition("<<")[2].strip() for line in log.read_text().splitlines() if "<<" in line]
        assert "; ".join(seen[seen_before:]) == OTHER_EVENTS[name]


def test_acp_permission_requests(home):
    path = home.policy("p", "return { block = true, reason = describe(event) }", top=DESCRIBE)
    lines = [json.dumps({"hook": "tool:permission", "event": recorded(name)["params"]}) for name in ACP_REQUESTS]
    answers = sandhost("run", path, stdin="\n".join(lines)).stdout.splitlines()
    assert [json.loads(answer)["reason"] for answer in answers] == [TOUCH] * 3
