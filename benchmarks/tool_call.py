"""What a guard's hooks add to a tool call on the real Claude Code, which `make bench` installs in `$AGENTS`."""

import asyncio
import contextlib
import json
import os
import shlex
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from aiohttp import web

from benchmarks import peers
from benchmarks.common import SANDHOST, Scratch, in_turns, scratch, table
from tests.clients.model import Model
from tests.support.web import Web

MODULES = Path(os.environ.get("AGENTS", ".agents"), "node_modules").absolute()
# They really run, and each guard lets them.
COMMANDS = ("ls -la", "cat notes.md", "wc -l notes.md", "grep -n line notes.md", "head -n 5 notes.md") * 24

_OFF = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
)


def _empty_hooks(*command: str) -> Callable[[Scratch], object]:
    def install(home: Scratch) -> None:
        entry = [{"hooks": [{"type": "command", "command": shlex.join(command)}]}]
        (home.folder / ".claude").mkdir()
        settings = {"hooks": {"PreToolUse": entry, "PostToolUse": entry}}
        (home.folder / ".claude/settings.json").write_text(json.dumps(settings))

    return install


RIVALS: dict[str, Callable[[Scratch], object]] = {
    "none": lambda _: None,
    "sandhost": lambda home: home.run([*SANDHOST, "install", "claude"]),
    "hol-guard": peers.HOOKS["hol-guard"],
    "Python that only reads the event": _empty_hooks(sys.executable, "-I", "-S", "-c", "input()"),
    "A shell that only reads the event": _empty_hooks("read", "event"),
}


@contextlib.asynccontextmanager
async def session(home: Scratch) -> AsyncIterator[Callable[[str], Awaitable[None]]]:
    """Yields what has the model ask for a command, and returns when the model hears its result."""
    async with Web() as server:
        model, heard, commands = Model(server), asyncio.Queue[bytes](), asyncio.Queue[str | None]()
        answer = server.routes["/v1/messages"]

        async def hold(request: web.BaseRequest) -> web.Response:
            server.requests.clear()
            heard.put_nowait(await request.read())
            model.script = [await commands.get()]
            return await answer(request)

        async def call(command: str) -> None:
            commands.put_nowait(command)
            assert b'"is_error":true' not in await asyncio.wait_for(heard.get(), 60), command

        server.routes["/v1/messages"] = hold
        variables = {
            "ANTHROPIC_BASE_URL": server.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_TMPDIR": str(home.folder),
        }
        client = await asyncio.create_subprocess_exec(
            min(MODULES.glob("@anthropic-ai/claude-code-linux-*/claude"), key=lambda path: len(str(path))),
            *("-p", "Work.", "--model", "claude-sonnet-4-5", "--permission-mode", "default", "--allowedTools", "Bash"),
            env=home.environment | dict.fromkeys(_OFF, "1") | variables,
            cwd=home.project,
            **dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.DEVNULL),
        )
        try:
            await asyncio.wait_for(heard.get(), 60)
            yield call
        finally:
            commands.put_nowait(None)
            await client.wait()


async def main() -> None:
    async with contextlib.AsyncExitStack() as stack:
        rivals = {}
        for name, install in RIVALS.items():
            home = stack.enter_context(scratch())
            home.environment["DO_NOT_TRACK"] = "1"
            home.run(["git", "init", "-q"])
            (home.project / "notes.md").write_text("a line\n" * 20)
            install(home)
            stack.callback(home.run, [*SANDHOST, "stop"])
            if name == "hol-guard":
                stack.callback(peers.stop_hol_guard, home)
            rivals[name] = await stack.enter_async_context(session(home))
        await in_turns(rivals, COMMANDS[:5])
        times = await in_turns(rivals, COMMANDS)
    alone = times.pop("none")
    added = {name: time - alone for name, time in times.items()}
    table(
        ["Hooks on the real Claude Code", "ms added to a tool call", "Of hol-guard's"],
        [[name, time, time / added["hol-guard"]] for name, time in added.items()],
    )
    print(f"\nWith no hooks the call takes {alone:.1f} ms.")
