"""One call at a time through each interface, in both languages, with one policy and with twenty."""

import contextlib

from benchmarks import inputs, interfaces
from benchmarks.common import in_turns, scratch, table


async def row(kind: type[interfaces.Client], suffix: str) -> list[float]:
    rule, bystander = f"rule.{suffix}", f"bystander.{suffix}"
    async with contextlib.AsyncExitStack() as stack:
        rivals = {}
        for name, policies in (("one", [rule]), ("among", [rule, *[bystander] * 19]), ("twenty", [rule] * 20)):
            client = await stack.enter_async_context(kind(stack.enter_context(scratch(*policies))))
            assert (await client.ask(inputs.destructive(1)[0])).verdict == "block"
            rivals[name] = client.ask
        count, turn = (200, 1) if kind is interfaces.Hook else (2000, 50)
        times = await in_turns(rivals, inputs.mixed(count), turn)
    return [times["one"], times["among"] / times["one"], times["twenty"]]


async def main() -> None:
    rows = [
        [name, language, *await row(kind, suffix)]
        for name, kind in interfaces.ALL.items()
        for language, suffix in (("Lua", "lua"), ("Starlark", "star"))
    ]
    table(
        ["Interface", "Language", "One policy, ms", "Among 19 that hook other events, ratio", "20 that hook it, ms"],
        rows,
    )
