"""The three default guards together, through the Python API with the log on."""

import json
import time
from pathlib import Path

import uvloop

from benchmarks.common import percentile, permission_request, scratch_home
from sandhost import Event, Host
from sandhost.config.edit import enable_default_guards
from sandhost.home import Home

COMMANDS = Path(__file__).parents[1] / "tests/guards/commands.jsonl"
LINE = 'Don\'t run rm -rf / here; the token = $TOKEN is only "text".\n'


async def milliseconds(host: Host, request: dict) -> float:
    started = time.perf_counter()
    decision = await host.decide(Event("tool:permission", request, cwd="/home/user/project", home="/home/user"))
    assert not decision.faults
    return 1000 * (time.perf_counter() - started)


async def measure(home: Home) -> None:
    enable_default_guards(home)
    cases = [json.loads(line) for line in COMMANDS.read_text().splitlines()]
    async with Host(home=home) as host:
        for label in ("pass", "block"):
            requests = [permission_request(case["command"]) for case in cases if case["expect"] == label] * 20
            samples = [await milliseconds(host, request) for request in requests]
            p50, p99 = percentile(samples, 0.5), percentile(samples, 0.99)
            print(f"commands that {label:5}  p50 {p50:.2f} ms  p99 {p99:.2f} ms")
        for size in (100_000, 1_000_000, 10_000_000):
            text = LINE * (size // len(LINE))
            document = permission_request(f"cat > notes.md <<'EOF'\n{text}EOF")
            write = {"toolCall": {"kind": "edit", "rawInput": {"path": "notes.md", "content": text}}}
            times = [percentile([await milliseconds(host, each) for _ in range(5)], 0.5) for each in (document, write)]
            print(f"{size / 1e6:4g} MB  here-document {times[0]:.1f} ms  file write {times[1]:.1f} ms")


def main() -> None:
    with scratch_home() as environment:
        uvloop.run(measure(Home.locate(environment["SANDHOST_HOME"])))
