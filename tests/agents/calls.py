import json
import re
import subprocess
import sys
from pathlib import Path

from sandhost.relay import main as relay

PAYLOADS = Path(__file__).parent / "payloads"
AGENT_OF = {"claude-code": "claude", "cline-cli": "cline", "cline-vscode": "cline", "copilot-pascal": "copilot"}
# By agent: its recorded shell call.
SHELL_CALLS = {
    "sypha": "sypha/PreToolUse-execute_command",
    "cline": "cline-cli/PreToolUse-run_commands",
    "claude": "claude-code/PreToolUse-Bash",
    "codex": "codex/PreToolUse-Bash",
    "gemini": "gemini/BeforeTool-run_shell_command",
    "copilot": "copilot/preToolUse-bash",
    "cursor": "cursor/preToolUse-Shell",
}
_HOW_TO_ALLOW = re.compile(
    r"(\\n)?(\[sandhost\] | (Tell the user: )?)"
    r"(To let it through|To stop being asked|Stopped until you allow it\. To say yes)"
    r", send or run: .*? why \d+\)| If the user wants it, they can allow it by sending `sandhost allow \d+`\."
)


def recorded(name, **changes):
    (path,) = PAYLOADS.glob(f"{name}.*json")
    return json.loads(path.read_text()) | changes


def relay_command(home, agent, event="", scope="user"):
    return [sys.executable, "-I", "-S", relay.__file__, str(home.root), str(home.root), agent, event, scope]


def without_how_to_allow(answer):
    """Each stop comes with words on `sandhost allow`, which tests/stops/ is about."""
    text = _HOW_TO_ALLOW.sub("", json.dumps(answer))
    return {
        key: value
        for key, value in json.loads(text).items()
        if (key, value) not in (("systemMessage", ""), ("message", ""))
    }


def send(command, payload, whole=False, **options):
    """Runs a hook as an agent does, and checks what every agent needs: one JSON object, and exit code 0."""
    data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    done = subprocess.run(
        command, input=data, capture_output=True, timeout=60, shell=isinstance(command, str), **options
    )
    assert (done.returncode, done.stderr, done.stdout.count(b"\n")) == (0, b"", 1)
    return json.loads(done.stdout) if whole else without_how_to_allow(json.loads(done.stdout))


def hook(home, name, agent=None, scope="user", whole=False, **changes):
    """Sends a recorded payload."""
    folder, file = name.split("/")
    event = file.partition("-")[0] if folder == "copilot" else ""
    return send(
        relay_command(home, agent or AGENT_OF.get(folder, folder), event, scope), recorded(name, **changes), whole
    )


def nested(event, **members):
    return {"hookSpecificOutput": {"hookEventName": event, **members}}


def denial(folder, event, reason):
    """The deny that each agent obeys, written out apart from the product's tables."""
    if folder in ("sypha", "cline", "cline-cli", "cline-vscode"):
        return {"cancel": True, "errorMessage": reason}
    if folder in ("opencode", "pi"):
        return {"refuse": reason} | ({"message": f"[sandhost] {reason}"} if folder == "opencode" else {})
    return {
        "PreToolUse": nested(event, permissionDecision="deny", permissionDecisionReason=reason),
        "PermissionRequest": nested(event, decision={"behavior": "deny", "message": reason}),
        "BeforeTool": {"decision": "deny", "reason": reason},
        "permissionRequest": {"behavior": "deny", "message": reason},
        "preToolUse": {"permissionDecision": "deny", "permissionDecisionReason": reason}
        if folder == "copilot"
        else None,
    }.get(event) or {"permission": "deny", "user_message": reason, "agent_message": reason}


def is_denial(answer, agent):
    reason = next((text for text in _texts(answer) if " " in text), None)
    return reason is not None and answer == denial(agent, SHELL_CALLS[agent].split("/")[1].split("-")[0], reason)


def _texts(value):
    if isinstance(value, dict):
        for item in value.values():
            yield from _texts(item)
    elif isinstance(value, str):
        yield value
