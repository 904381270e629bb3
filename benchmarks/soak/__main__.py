import argparse
import asyncio
import sys
import time
from collections import Counter

import psutil

from benchmarks import inputs, interfaces
from benchmarks.common import figure, table
from benchmarks.soak.run import SoakRun
from tests.support.postgres import INITDB

# By interface: its agents, and their pause in seconds. The stream is the cheapest, and takes what time is left.
LOAD = {"Installed hook": (2, 0.2), "hydra": (4, 0.01), "ACP": (4, 0.01), "HTTP": (4, 0.01), "Stream": (24, 0)}


async def soak(seconds: float, least: int) -> list[str]:
    processes = len(psutil.pids())
    soaks = {name: SoakRun(interfaces.ALL[name], *load, inputs.SEED) for name, load in LOAD.items()}
    if INITDB:
        soaks["HTTP, PostgreSQL"] = SoakRun(interfaces.Http, *LOAD["HTTP"], inputs.SEED, on_postgres=True)
    else:
        print("PostgreSQL is not installed, so it is left out.")
    started = time.monotonic()

    def progress() -> float:
        answered = sum(soak.findings.counts["answered"] for soak in soaks.values())
        return min((time.monotonic() - started) / seconds, answered / least)

    await asyncio.gather(*(soak.run(progress) for soak in soaks.values()))
    table(
        [
            "Interface",
            "Answered",
            "Refused",
            "Closed",
            "Host's MiB",
            "All MiB",
            "Descriptors",
            "Processes",
            "Reader's MiB",
        ],
        [
            [
                name,
                *(f"{soak.findings.counts[what]:,}" for what in ("answered", "refused", "closed")),
                *(f"{figure(first)} to {figure(last)}" for first, last in zip(*soak.change, strict=True)),
            ]
            for name, soak in soaks.items()
        ],
    )
    counts = sum((soak.findings.counts for soak in soaks.values()), Counter())
    print(
        f"\nIn {time.monotonic() - started:.0f} s,",
        ", ".join(f"{what}: {count:,}" for what, count in sorted(counts.items())),
    )
    violations = [f"{name}: {each}" for name, soak in soaks.items() for each in soak.findings.violations[:10]]
    await asyncio.sleep(1)
    if len(psutil.pids()) > processes:
        violations.append(f"processes are left: {[each.cmdline() for each in psutil.process_iter()]}")
    return violations


parser = argparse.ArgumentParser(description="Run it through benchmarks/isolated. SEED=NUMBER repeats a run's choices.")
parser.add_argument("--seconds", type=float, default=600)
parser.add_argument("--events", type=int, default=1_000_000, help="go on until so many are answered")
options = parser.parse_args()
print(f"SEED={inputs.SEED}")
# Not on uvloop, which closes a pipe's descriptor twice. By then a thread that starts a hook may own it.
found = asyncio.run(soak(options.seconds, options.events))
print("\n".join(found) or "No violation.")
sys.exit(bool(found))
