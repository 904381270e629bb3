"""What the JavaScript plugin adds to a tool call, before and after it, as timed inside Node. The goal is 2 ms."""

import json
import shutil
from pathlib import Path
from statistics import median

from benchmarks import inputs
from benchmarks.common import Scratch, percentile, scratch, table
from sandhost.config.schema import DEFAULT_GUARDS

COUNT = 500
WARM_UP = 50


def measure(home: Scratch, commands: list[str], output_bytes: int) -> list[float]:
    given = json.dumps({"commands": commands, "output": inputs.document(output_bytes)}).encode()
    program = ["node", str(Path(__file__).with_suffix(".mjs")), str(home.folder / "plugin.mjs")]
    times = json.loads(home.run(program, given))[WARM_UP:]
    totals = [*map(sum, times)]
    return [*(median(column) for column in zip(*times, strict=True)), median(totals), percentile(totals, 0.99)]


async def main() -> None:
    rows = []
    with scratch() as home:
        await home.sandhost("install", "pi")
        shutil.copy(home.folder / ".pi/agent/extensions/sandhost.js", home.folder / "plugin.mjs")
        try:
            for name, commands, size in (
                ("Default guards, commands that only read, 1 kB of output", inputs.reading, 1000),
                ("Default guards, everyday commands, 1 kB", inputs.harmless, 1000),
                ("Default guards, everyday commands, 50 kB", inputs.harmless, 50_000),
            ):
                rows.append([name, *measure(home, commands(WARM_UP + COUNT), size)])
            await home.sandhost("disable", *DEFAULT_GUARDS)
            rows.append(["No policy, 1 kB", *measure(home, inputs.harmless(WARM_UP + COUNT), 1000)])
        finally:
            await home.sandhost("stop")
    table(["ms", "Before", "After", "Both", "Both, 99th percentile"], rows)
