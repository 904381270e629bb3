"""The installed hook with the default guards, as a whole process, in turns with other guards' hooks."""

import contextlib
from functools import partial
from statistics import median

from benchmarks import inputs, peers, tool_call
from benchmarks.common import Scratch, in_turns, milliseconds, scratch, table
from benchmarks.interfaces import Hook
from benchmarks.interfaces.hook import read_answer, tool_payload

COUNT = 150


async def call(home: Scratch, program: list[str], command: str) -> str:
    return read_answer(home.run(program, tool_payload(home, command))).verdict


async def main() -> None:
    async with contextlib.AsyncExitStack() as stack:
        ours = await stack.enter_async_context(Hook(stack.enter_context(scratch())))
        rivals = {"sandhost": partial(call, ours.home, ours.command)}
        for name, install in peers.HOOKS.items():
            home = stack.enter_context(scratch())
            home.environment["DO_NOT_TRACK"] = "1"
            rivals[name] = partial(call, home, install(home))
            if name == "hol-guard":
                stack.callback(peers.stop_hol_guard, home)
        for name, rival in list(rivals.items())[:-1]:
            verdicts = [await rival(command) for command in ("ls", "rm -rf /")]
            assert [verdict in ("block", "ask") for verdict in verdicts] == [False, True], (name, verdicts)
        columns = [await in_turns(rivals, kind(COUNT)) for kind in (inputs.reading, inputs.mixed, inputs.destructive)]
        rows = [
            [name, *(f"{times[name]:.1f} ({times['sandhost'] / times[name]:.2f})" for times in columns)]
            for name in rivals
        ]
        table(["ms (sandhost's share of it)", "Commands that only read", "A mix", "Destructive commands"], rows)

        cold = []
        for _ in range(10):
            await ours.stop()
            cold.append(await milliseconds(rivals["sandhost"]("ls")))
        print(f"\nThe call that starts the resident host takes {median(cold):.0f} ms.")
    await tool_call.main()
