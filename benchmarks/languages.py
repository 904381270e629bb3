"""The same rule in Lua and in Starlark, through the Python API."""

import time

import uvloop

from benchmarks.common import POLICIES, percentile, permission_request
from sandhost import Event, Host

SIZES = (("small event", "git status", 200), ("1 MB event", "echo " + "some text " * 100_000, 5))
ROUNDS = 20


async def measure() -> None:
    async with Host([POLICIES / "rule.lua"]) as lua, Host([POLICIES / "rule.star"]) as starlark:
        for label, command, count in SIZES:
            event = Event("tool:permission", permission_request(command))
            samples: dict[Host, list[float]] = {lua: [], starlark: []}
            for host in [lua, starlark] * ROUNDS:
                for _ in range(count):
                    started = time.perf_counter()
                    decision = await host.decide(event)
                    samples[host].append(1000 * (time.perf_counter() - started))
                    assert decision.to_json() == {"verdict": "continue"}
            first, second = (percentile(each, 0.5) for each in samples.values())
            print(f"{label:12} Lua {first:.3f} ms  Starlark {second:.3f} ms  ratio {second / first:.2f}")


def main() -> None:
    uvloop.run(measure())
    with Host([POLICIES / "rule.lua"]) as host:
        event, samples = Event("tool:permission", permission_request("git status")), []
        for _ in range(4000):
            started = time.perf_counter()
            host.decide_sync(event)
            samples.append(1000 * (time.perf_counter() - started))
        print(f"small event  Lua from plain code {percentile(samples, 0.5):.3f} ms")
