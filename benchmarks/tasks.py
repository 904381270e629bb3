"""What `ctx.run` adds to starting a program, and `ctx.shared` to a call, through the Python API."""

import asyncio
import subprocess
import time

from benchmarks import inputs
from benchmarks.common import in_turns, scratch, table
from benchmarks.interfaces import Api

# By command: what the policy does.
WORK = {
    "nothing": "",
    "get": 'ctx.shared.get("calls")',
    "add": 'ctx.shared.add("calls", 1)',
    "run": 'assert(ctx.run("true").ok)',
    "flood": 'assert(ctx.run("flood").timedOut)',
    "fill": 'ctx.shared.set("large", ("x"):rep(900 * 1024))',
    "show": 'return { block = true, reason = tostring(ctx.shared.get("calls")) }',
}
FUNCTIONS = ", ".join(f"{name} = function(ctx) {body} end" for name, body in WORK.items())
POLICY = f"""local work = {{ {FUNCTIONS} }}
local function hook(event, ctx) return work[event.tool.command](ctx) end
return {{ permissions = {{ "run:*" }}, hooks = {{ ["tool:permission"] = hook }} }}"""
CONFIG = """tasks = { true = { command = ["true"] }, flood = { command = ["yes"], seconds = 2 } }
policies.work.grants = ["run:true", "run:flood"]"""
CALLS, RUNS, SESSIONS = 2000, 100, 64


async def main() -> None:
    with scratch() as home:
        home.write("policies/work.lua", POLICY)
        home.write("config.toml", CONFIG)
        async with Api(home) as api:

            async def ask(command: str, session: str = "s") -> None:
                assert (await api.ask(command, session)).verdict == "continue"

            async def medians(*commands: str, count: int = CALLS) -> dict[str, float]:
                rivals = {name: lambda _, name=name: ask(name) for name in commands}
                return await in_turns(rivals, inputs.mixed(count), 20)

            async def start_directly(_: str) -> None:
                subprocess.run(["true"], check=True)

            async def keep_adding(session: str) -> None:
                for _ in range(RUNS):
                    await ask("add", session)

            small = await medians("nothing", "get", "add")
            runs = await in_turns({"run": lambda _: ask("run"), "direct": start_directly}, inputs.mixed(RUNS))
            rivals = {"pause": lambda _: asyncio.sleep(0.1), "run": lambda _: ask("run")}
            after_a_pause = await in_turns(rivals, inputs.mixed(RUNS))
            flood = asyncio.create_task(ask("flood", "other"))
            await asyncio.sleep(0.2)
            beside = await medians("nothing")
            await flood
            started = time.perf_counter()
            await asyncio.gather(*(keep_adding(f"s{number}") for number in range(SESSIONS)))
            rate = SESSIONS * RUNS / (time.perf_counter() - started)
            assert (await api.ask("show")).reason == str(CALLS + SESSIONS * RUNS)
            await ask("fill")
            large = await medians("add", count=RUNS)
    rows = [
        ["A hook that does nothing", small["nothing"]],
        ["The same, while another session's task floods its output", beside["nothing"]],
        ["With `ctx.shared.get`", small["get"]],
        ["With `ctx.shared.add`", small["add"]],
        ["The same, with 900 KiB stored", large["add"]],
        ["With `ctx.run` of `true`, after a pause", after_a_pause["run"]],
        ["The same, with no pause between runs", runs["run"]],
        ["`true` alone, by `subprocess.run`", runs["direct"]],
    ]
    table(["Python API", "Median, ms"], rows)
    table(["`ctx.shared.add` on one key", "Calls a second"], [[f"{SESSIONS} sessions at once", rate]])
