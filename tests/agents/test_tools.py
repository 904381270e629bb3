"""What policies are shown of tools whose effect is not plain from their kind."""

import json

import pytest

from tests.agents.calls import hook, is_denial
from tests.support.home import sandhost

ROOT = "/home/user/project"
RESET = "git reset --hard"
SHOW = 'return { block = true, reason = require("sandhost.json").encode(event.tool) }'


def decisions(calls, *policies):
    events = [{"hook": "tool:permission", "cwd": ROOT, "home": "/home/user", "event": {"toolCall": c}} for c in calls]
    lines = sandhost("run", *policies, stdin="\n".join(map(json.dumps, events))).stdout.splitlines()
    return list(map(json.loads, lines))


def other(name, **given):
    return {"name": name, "kind": "other", "rawInput": given}


def search(**given):
    return {"name": "Grep", "kind": "search", "rawInput": {"pattern": "x", **given}}


def claude_verdict(home, name, **given):
    answer = hook(home, "claude-code/PreToolUse-Bash", tool_name=name, tool_input=given)
    return answer.get("hookSpecificOutput", {}).get("permissionDecision")


def test_the_default_guards_judge_mcp_tools_by_their_arguments():
    cases = [
        ("block", other("mcp__sh__run", command=RESET, args={"timeout": 5})),
        ("block", other("mcp__sh__run", command="git", args="reset --hard")),
        ("block", other("mcp__sh__run", command="git", args=["reset", "--hard", 5, None])),
        ("block", other("mcp__sh__run", command=["git", "reset"], args=["--hard"])),
        ("block", other("mcp__sh__run", commands=[7, {"wait": 1}, RESET])),
        ("block", other("mcp__sh__run", command={"cmd": RESET})),
        ("block", other("mcp__sh__run", command=7, cmd=RESET)),
        ("block", other("call", server="sh", tool="run", arguments={"command": RESET})),
        ("block", other("use_mcp_tool", tool_name="run", arguments=json.dumps({"command": RESET}))),
        ("block", {"kind": "execute", "rawInput": {"command": RESET, "args": {"timeout": 5}}}),
        ("block", other("mcp__fs__move_file", source=".env", destination="notes.txt")),
        ("block", other("mcp__fs__move_file", source="x", destination="~/.claude/settings.json")),
        ("block", other("mcp_fs_copyFile", src="x", dest="~/.claude/settings.json")),
        ("block", other("fs-rename", **{"from": ".claude", "to": "old"})),
        ("block", other("fs__delete_file", path=".claude/settings.json")),
        ("block", other("use_mcp_tool", tool_name="write_file", arguments={"path": ".env", "content": "x"})),
        ("block", other("mcp__py__run_code", language="bash", code=RESET)),
        ("ask", other("mcp__s3__upload", source=".env")),
        ("ask", other("use_mcp_tool", arguments='{"command": "ls", "n": 1e999}')),
        ("continue", other("mcp__sh__run", command="ls", args={"timeout": 5})),
        ("continue", other("mcp__fs__move_file", source="a.txt", destination="b.txt")),
        ("continue", other("mcp__board__move_card", source="todo", destination="done")),
        ("ask", other("mcp__notes__delete", id=7)),
        ("continue", other("mcp__player__control", command=7)),
    ]
    got = decisions([call for _, call in cases], "shell-guard", "protect-files")
    assert [(each["verdict"], call) for each, (_, call) in zip(got, cases, strict=True)] == cases


def test_a_searchs_filter_is_among_its_paths(home):
    cases = [
        (search(glob=".env"), [ROOT, f"{ROOT}/**/.env"]),
        (search(include_pattern="**/*.{js,ts}", dir_path="src"), [f"{ROOT}/src", f"{ROOT}/src/**/*.{{js,ts}}"]),
        (search(glob="*.md,.env !*.lock", path="/a"), ["/a", "/a/**/*.md", "/a/**/.env"]),
        (search(file_pattern="*.key", paths=["/a", "/b"]), ["/a", "/b", "/a/**/*.key", "/b/**/*.key"]),
    ]
    got = decisions([call for call, _ in cases], home.policy("p", SHOW))
    assert [json.loads(each["reason"])["paths"] for each in got] == [paths for _, paths in cases]


def test_what_a_built_in_tool_does(home):
    cases = [
        (other("write_bash", shellId="0", input="rm x{enter}"), {"kind": "execute", "command": "rm x"}),
        (other("write_stdin", chars=""), {"kind": "other", "command": None}),
        (other("str_replace_editor", command="view", path="/a"), {"kind": "read", "paths": ["/a"], "command": None}),
        (other("Projects", path="notes.md", local_path="/a"), {"kind": "other", "paths": ["/a"]}),
        (other("Monitor", ws={"url": "wss://example.com"}), {"kind": "fetch", "urls": ["wss://example.com"]}),
        (other("mcp__ide__executeCode", code="print(1)"), {"command": "python -c 'print(1)'"}),
        ({"name": "PowerShell", "kind": "execute", "rawInput": {"command": "ls"}}, {"language": "powershell"}),
    ]
    for each, (_, expected) in zip(decisions([call for call, _ in cases], home.policy("p", SHOW)), cases, strict=True):
        assert {key: json.loads(each["reason"]).get(key) for key in expected} == expected


def test_a_rewrite_keeps_the_shape_of_an_odd_input(home):
    path = home.policy("p", 'event.tool.command = "ls -l" return { transform = event }', ["transform"])
    calls = [
        other("run", command="x", args={"timeout": 5}),
        other("run", command="x", args="y"),
        other("use_mcp_tool", arguments='{"command":"x"}'),
        other("ExitWorktree", action="remove", discard_changes=True),
    ]
    *rewritten, refused = decisions(calls, path, "--allow", "transform")
    assert [each["event"]["toolCall"]["rawInput"] for each in rewritten] == [
        {"command": "ls -l", "args": {"timeout": 5}},
        {"command": "ls -l", "args": ""},
        {"arguments": '{"command":"ls -l"}'},
    ]
    assert (refused["verdict"], "only stands for" in refused["reason"]) == ("ask", True)


def test_claudes_rarer_tools_under_the_default_guards(home):
    sandhost("enable", "shell-guard", "protect-files")
    assert claude_verdict(home, "ExitWorktree", action="remove", discard_changes=True) == "deny"
    assert claude_verdict(home, "ExitWorktree", action="remove") is None
    assert claude_verdict(home, "Projects", method="project_write", path="a", local_path=".env") in ("ask", "deny")
    assert claude_verdict(home, "Monitor", description="d", ws={"url": "wss://example.com"}) is None
    assert claude_verdict(home, "Monitor", description="d", command=RESET) == "deny"
    assert claude_verdict(home, "PowerShell", command="Remove-Item -Recurse -Force ~/Documents") == "deny"
    assert claude_verdict(home, "PowerShell", command="$x = (Get-Date).Year") is None
    assert claude_verdict(home, "Grep", pattern="KEY", glob=".env") == "deny"
    assert claude_verdict(home, "Grep", pattern="KEY", glob="*.py") is None


@pytest.mark.parametrize("odd", ["[" * 2000 + "]" * 2000, "[" * 400 + "]" * 400, "1e999", "oops"], ids=len)
def test_json_in_a_string_that_cannot_be_read_is_refused(home, odd):
    home.policy("p", "")
    text = f'{{"command": "ls", "x": {odd}}}'

    def parameters(name, **given):
        return {"preToolUse": {"toolName": name, "parameters": given}}

    for agent, name, changes in (
        ("cursor", "cursor/beforeMCPExecution", {"tool_input": text}),
        ("copilot", "copilot/preToolUse-demo-echo", {"toolArgs": text}),
        ("sypha", "sypha/PreToolUse-use_mcp_tool", parameters("use_mcp_tool", arguments=text)),
        ("cline", "cline-vscode/PreToolUse-run_commands", parameters("run_commands", commands=f'["ls", {odd}]')),
        ("cline", "cline-vscode/PreToolUse-run_commands", parameters("read_files", files=f"[{text}]")),
    ):
        answer = hook(home, name, **changes)
        assert is_denial(answer, agent) and "cannot read" in str(answer), name


def test_a_command_inside_syphas_mcp_call_is_judged(home):
    sandhost("enable", "shell-guard")
    parameters = {"server_name": "sh", "tool_name": "run", "arguments": json.dumps({"command": RESET})}
    call = {"toolName": "use_mcp_tool", "parameters": parameters}
    assert is_denial(hook(home, "sypha/PreToolUse-use_mcp_tool", preToolUse=call), "sypha")


def test_the_paths_that_gemini_may_choose(home):
    project = home.user / "project"
    for name in (".gemini/settings.json", "src/app.py", "docs/hooks.json", "config.toml", ".codex/config.toml"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
    home.policy("p", 'return { block = true, reason = table.concat(event.tool.paths, " ") }')

    def paths(path, tool="replace", cwd=str(project), old="a"):
        given = {"file_path": path, "old_string": old, "new_string": "b"}
        reason = hook(home, "gemini/BeforeTool-replace", cwd=cwd, tool_name=tool, tool_input=given)["reason"]
        return [each.removeprefix(f"{cwd}/") for each in reason.partition(" (")[0].split()]

    assert paths("settings.json") == ["settings.json", ".gemini/settings.json"]
    assert paths("ini/settings.json") == ["ini/settings.json", ".gemini/settings.json"]
    assert paths("app.py") == ["app.py", "src/app.py"]
    assert paths("hooks.json") == ["hooks.json", "docs/hooks.json"]
    assert paths("config.toml") == ["config.toml"]
    assert paths("settings.json", old="") == paths("settings.json", "write_file") == ["settings.json"]
    assert paths("@.env", "read_file") == ["@.env", ".env"]
    assert paths(".%65nv", "write_file") == [".%65nv", ".env"]
    assert ".env" in paths(".e\0nv", "read_file")
    # With no folder to look in, the agents' settings stand in.
    assert ".gemini/settings.json" in paths("settings.json", cwd="/no/such/folder")
    assert paths("app.py", cwd="/no/such/folder") == ["app.py"]


def test_an_exit_code_among_the_output_sets_the_status(home):
    path = home.policy("p", {"tool:post": "return { block = true, reason = event.status }"})
    outputs = [{"exit_code": 3}, {"contents": [{"exitCode": 3}]}, [{"success": False}], {"exitCode": 0}, "exitCode: 3"]
    calls = [{"kind": "execute", "status": "completed", "rawOutput": output} for output in outputs]
    lines = sandhost("run", path, stdin="\n".join(json.dumps({"hook": "tool:post", "event": call}) for call in calls))
    assert [json.loads(line)["reason"] for line in lines.stdout.splitlines()] == ["failed"] * 3 + ["completed"] * 2
