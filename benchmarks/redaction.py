"""The `secrets` guard on a tool's output, through the Python API: from the event to the redacted result."""

import random
import string
import sysconfig
from collections.abc import Callable
from pathlib import Path

from benchmarks import inputs
from benchmarks.common import milliseconds, scratch, table
from sandhost import Event, Host

MB = 1_000_000
SIZES = (1, 8, 32)

_random = random.Random(inputs.SEED)


def _token() -> str:
    return "ghp_" + "".join(_random.choices(string.ascii_letters + string.digits, k=36))


def _log(every: int) -> str:
    """A megabyte, with a token on one line in `every`."""
    lines = (
        f"2026-03-01T10:{number % 60:02}:00Z INFO {command} took {_random.random():.3f}s"
        + (f" token={_token()}" if number % every == 0 else "")
        for number, command in enumerate(inputs.harmless(16_000), 1)
    )
    return "\n".join(lines)


def _source() -> str:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return f"{_token()}\n" + "".join(file.read_text() for file in _random.sample(files, 80))


OUTPUTS: dict[str, Callable[[], str]] = {
    "A log with 10 tokens in each MB": lambda: _log(1400),
    "Python's own source, and a token": _source,
    "A log with 3,000 tokens in each MB": lambda: _log(4),
    "Hostile: `password=a.b(` throughout": lambda: "password=a.b(",
    "Hostile: `%2541` throughout": lambda: "%2541",
}


async def _best(host: Host, output: str, rounds: int) -> float:
    async def decide() -> None:
        call = {"toolCallId": "1", "kind": "execute", "rawInput": {"command": "cat a"}, "rawOutput": {"stdout": output}}
        decision = await host.decide(Event("tool:post", call))
        assert not decision.faults, decision.faults
        results.append(decision.event["rawOutput"]["stdout"] if decision.event else output)

    results: list[str] = []
    best = min([await milliseconds(decide()) for _ in range(rounds)])
    assert "ghp_" not in results[-1][:-40]
    return best


async def main() -> None:
    rows = []
    with scratch() as home:
        async with Host(["secrets"], allow=["redact"], home=home.settings) as host:
            for name, make in OUTPUTS.items():
                text = make()[:MB]
                outputs = ((text * (size * MB // len(text) + 1))[: size * MB] for size in SIZES)
                rows.append([name, *[await _best(host, output, 15 if len(output) == MB else 2) for output in outputs]])
    table(["Output to redact", *(f"{size} MB, ms" for size in SIZES)], rows)
