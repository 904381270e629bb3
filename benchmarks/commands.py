"""Short commands, as whole processes."""

import subprocess
import sys
from pathlib import Path

from benchmarks import inputs
from benchmarks.common import in_turns, scratch, table
from benchmarks.interfaces import Hook

PROGRAM = str(Path(sys.executable).with_name("sandhost"))


async def main() -> None:
    with scratch() as home:

        async def run(*arguments: str) -> None:
            assert subprocess.run([PROGRAM, *arguments], env=home.environment, capture_output=True).stdout

        async with Hook(home):
            rivals = {
                "`sandhost --help`": lambda _: run("--help"),
                "`sandhost check`, with the host warm": lambda command: run("check", command),
                "`sandhost status`": lambda _: run("status"),
                "`sandhost list`": lambda _: run("list"),
            }
            table(["Command", "ms"], (await in_turns(rivals, inputs.mixed(30))).items())
