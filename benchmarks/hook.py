"""The installed hook as a whole process, beside an empty Python and a bash hook with one jq call."""

import json
import shlex
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.common import percentile, scratch_home
from sandhost.config.edit import DEFAULT_GUARDS

RUNS = 300
BASH_HOOK = """
command=$(jq -r '.tool_input.command')
if [[ $command =~ rm\\ -rf ]]; then echo '{"decision":"block","reason":"no"}'; else echo '{}'; fi
"""


def payload(command: str) -> bytes:
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": "toolu_1"}
    return json.dumps(
        {"session_id": "s", "cwd": "/home/user/project", "hook_event_name": "PreToolUse", **call}
    ).encode()


def main() -> None:
    for title, policies in (("one rule", ["rule"]), ("the three default guards", [])):
        print(f"\nwith {title}")
        measure(policies)


def measure(policies: list[str]) -> None:
    with scratch_home(*policies) as environment:

        def run(command: list[str], data: bytes = b"") -> tuple[float, bytes]:
            started = time.perf_counter()
            done = subprocess.run(command, input=data, env=environment, capture_output=True, check=True)
            return 1000 * (time.perf_counter() - started), done.stdout

        sandhost = [sys.executable, "-m", "sandhost"]
        run([*sandhost, "install", "claude"])
        if policies:
            run([*sandhost, "disable", *DEFAULT_GUARDS])
        settings = json.loads(Path(environment["HOME"], ".claude/settings.json").read_text())
        hook = shlex.split(settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"])
        rivals = (hook, [sys.executable, "-I", "-S", "-c", "pass"], ["bash", "-c", BASH_HOOK])
        try:
            cold = []
            for _ in range(10):
                run([*sandhost, "stop"])
                cold.append(run(hook, payload("ls"))[0])
            print(f"cold call: {percentile(cold, 0.5):.0f} ms (worst of 10: {max(cold):.0f})")
            print(f"{'warm, median ms':22} {'sandhost':>9} {'python':>8} {'ratio':>6} {'bash+jq':>8} {'ratio':>6}")
            for label, command, runs in (
                ("passes", "git status", RUNS),
                ("blocks", "rm -rf src", RUNS),
                ("1 MB command", "echo " + "x" * 1_000_000, RUNS // 10),
            ):
                data = payload(command)
                assert (b"deny" in run(hook, data)[1]) == (label == "blocks")
                samples = [[run(rival, data)[0] for rival in rivals] for _ in range(runs)]
                ours, floor, bash = (percentile(column, 0.5) for column in zip(*samples, strict=True))
                print(f"{label:22} {ours:9.2f} {floor:8.2f} {ours / floor:6.2f} {bash:8.2f} {ours / bash:6.2f}")
        finally:
            run([*sandhost, "stop"])
