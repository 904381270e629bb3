"""Decisions a second of `sandhost serve`, in turns with OPA's server. Both have one rule, and log each decision."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from statistics import median

from benchmarks import inputs, load, peers
from benchmarks.common import POLICIES, Scratch, scratch, table
from benchmarks.interfaces import Http

ROUNDS, SECONDS, SESSIONS = 5, 3, 100


def events() -> list[dict]:
    return [inputs.event_line(command, f"s{number % SESSIONS}") for number, command in enumerate(inputs.mixed(2000))]


@contextlib.asynccontextmanager
async def opa(home: Scratch) -> AsyncIterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--server", f"--addr=127.0.0.1:{port}", "--skip-version-check", "--log-level=error"]
    with (home.folder / "opa.log").open("wb") as log:
        process = await asyncio.create_subprocess_exec(
            *(peers.OPA, "run", *options, "--set=decision_logs.console=true", POLICIES / "rule.rego"),
            env=home.environment,
            stderr=log,
        )
    try:
        await asyncio.sleep(2)
        yield f"http://127.0.0.1:{port}/v1/data/rule/decision"
        assert b"no recursive deletes" in (home.folder / "opa.log").open("rb").read(1 << 20)
    finally:
        process.terminate()
        await process.wait()


async def main() -> None:
    lines = events()
    async with contextlib.AsyncExitStack() as stack:
        peer = await stack.enter_async_context(opa(stack.enter_context(scratch())))
        rivals = {"OPA, HTTP": (load.over_http, peer, "none", [{"input": line} for line in lines])}
        for language, policy in (("Lua", "rule.lua"), ("Starlark", "rule.star")):
            server = await stack.enter_async_context(Http(stack.enter_context(scratch(policy))))
            token = server.tokens["token"]
            rivals[f"{language}, stream"] = (load.over_the_stream, f"{server.url}/v1/stream", token, lines)
            rivals[f"{language}, HTTP"] = (load.over_http, f"{server.url}/v1/events", token, lines)
        rates: dict[str, list[float]] = {name: [] for name in rivals}
        for _ in range(ROUNDS):
            for name, (send, *arguments) in rivals.items():
                rates[name].append((await send(*arguments, SECONDS)).per_second(0.1))
    theirs = median(rates["OPA, HTTP"])
    table(
        ["Server", "Decisions a second", "Of OPA's"],
        [(name, median(each), median(each) / theirs) for name, each in rates.items()],
    )
