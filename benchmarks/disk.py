"""What looking at the disk adds to a decision, in a repository of 100,000 files."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from unittest import mock

from benchmarks import inputs
from benchmarks.common import Scratch, in_turns, scratch, table
from sandhost import Event, Host

FILES = 100_000
GUARDS = ["shell-guard", "protect-files"]
GIT = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "gc.auto=0"]


def fill(home: Scratch, folder: str, count: int) -> None:
    for number in range(count):
        path = home.project / folder / f"p{number // 2500}/m{number // 50}/f{number % 50}.js"
        if not number % 50:
            path.parent.mkdir(parents=True)
        path.write_text(f"export const n = {number % 50};\n")


def judge(host: Host, home: Scratch, verdict: str | None = None) -> Callable[[str], Awaitable[None]]:
    async def ask(command: str) -> None:
        decision = await host.decide(Event.shell(command, "session", home.project, home.folder))
        assert not decision.faults and verdict in (None, decision.verdict), (command, decision)

    return ask


async def main() -> None:
    with scratch() as home, mock.patch.dict(os.environ, home.environment, clear=True):
        fill(home, "src", FILES)
        fill(home, "node_modules", FILES // 5)
        (home.project / ".gitignore").write_text("node_modules/\n")
        (home.project / "package.json").write_text('{"scripts": {"test": "vitest run"}}')
        await asyncio.sleep(1)  # git hashes again the files that are as new as its index
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"], ["status"]):
            home.run([*GIT, *command])
        (home.project / "notes.md").write_text("the person's")

        async with Host(GUARDS, allow=["inspect", "keep", "read:/**"]) as seeing, Host(GUARDS) as blind:
            await asyncio.sleep(0.02)
            await judge(seeing, home)("rm absent")
            for number in range(300):
                (home.project / f"try{number}.py").write_bytes(os.urandom(4096))
            named = [f"src/p{number // 50}/m{number}/f7.js" for number in range(0, 2000, 7)]
            work = {
                "A command that names no file": (["git status", "ls", "cargo build", "echo done"] * 500, "continue"),
                "The mix of `hook`": (inputs.mixed(1000), None),
                "`cat` of one file": ([f"cat {path}" for path in named], "continue"),
                "`npm test`": (["npm test"] * 300, "continue"),
                "`rm` of a committed file": ([f"rm {path}" for path in named], "continue"),
                "`rm` of the person's file": (["rm notes.md"] * 300, "block"),
                "`rm` of the session's file, with its copy": ([f"rm try{n}.py" for n in range(300)], "continue"),
                "`rm -rf node_modules`": (["rm -rf node_modules"] * 300, "continue"),
                "`rm -rf` of 2,500 committed files": (["rm -rf src/p7"] * 10, "continue"),
            }
            rows = []
            for name, (commands, verdict) in work.items():
                rivals = {"disk": judge(seeing, home, verdict), "names": judge(blind, home)}
                times = await in_turns(rivals, commands, 5)
                rows.append([name, times["disk"], times["names"], times["disk"] - times["names"]])
            table(["Call", "ms", "By names alone", "Added"], rows)

            (home.project / named[0]).write_text("changed in the session")
            rivals = {"sandhost": judge(seeing, home), "git": lambda _: asyncio.to_thread(home.run, [*GIT, "status"])}
            rows = []
            for command in ("git reset --hard", "git checkout src/p0/m0/f7.js", "git clean -fd", "git clean -fdx"):
                times = await in_turns(rivals, [command] * 9)
                rows.append([f"`{command}`", times["sandhost"], times["git"], times["sandhost"] / times["git"]])
            table(["Call", "ms", "`git status`", "Ratio"], rows)
