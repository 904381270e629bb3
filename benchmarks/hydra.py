"""A permission request from the daemon to its answer, in turns with a transformer that does nothing."""

import contextlib
import sys
from pathlib import Path

from benchmarks import inputs
from benchmarks.common import in_turns, scratch, table
from benchmarks.interfaces import Hydra


class NoOp(Hydra):
    command = (sys.executable, "-P", str(Path(__file__).with_name("noop_transformer.py")))


async def main() -> None:
    rows = []
    for label, policy, commands, turn in (
        ("Lua, passes", "rule.lua", inputs.harmless(5000), 100),
        ("Starlark, passes", "rule.star", inputs.harmless(5000), 100),
        ("Lua, saves state", "counter.lua", inputs.harmless(5000), 100),
        ("Lua, blocks", "rule.lua", inputs.destructive(5000), 100),
        ("Lua, 1 MB", "rule.lua", [inputs.document(10**6)] * 100, 5),
    ):
        async with contextlib.AsyncExitStack() as stack:
            noop = await stack.enter_async_context(NoOp(stack.enter_context(scratch())))
            ours = await stack.enter_async_context(Hydra(stack.enter_context(scratch(policy))))
            assert ((await ours.ask(commands[0])).verdict == "block") == inputs.is_destructive(commands[0])
            times = await in_turns({"no-op": noop.ask, "ours": ours.ask}, commands, turn)
        rows.append((label, 1000 * times["ours"], 1000 * times["no-op"], times["ours"] / times["no-op"]))
    table(["One policy", "µs", "No-op's", "Ratio"], rows)
