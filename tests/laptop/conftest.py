import asyncio
import json
import socket
from functools import partial

import pytest

from sandhost.config.schema import DEFAULT_GUARDS
from tests.acp.conftest import start_editor
from tests.agents.calls import SHELL_CALLS, hook, is_denial
from tests.hydra.conftest import standin
from tests.server.conftest import postgres, serve
from tests.support.events import eventually
from tests.support.home import UserHome, sandhost

__all__ = ["postgres", "serve", "standin", "start_editor"]

REFUSE = 'return { block = true, reason = "not that" }'


def on(command, answer=REFUSE):
    return f'if event.tool.command == "{command}" then {answer} end '


def to(command):
    return f'event.tool.command = "{command}" return {{ transform = event }}'


class Team:
    """A server with a home of its own, a tenant, and one developer's laptop, which has the test's `home`."""

    def __init__(self, serve, home, folder, port):
        self.home, self.operator = home, UserHome(folder)
        self._serve = partial(serve, "--listen", f"127.0.0.1:{port}", SANDHOST_HOME=str(self.operator.root))
        home.configure(policies={name: {"enabled": False} for name in DEFAULT_GUARDS})

    async def start(self, **options):
        self.server = await self._serve(**options)
        self.admin = self.server.tenant()
        self.token = await self.admin.new_token("laptop-17")

    async def restart(self):
        self.server = self.admin.server = await self._serve()

    async def run(self, *arguments):
        """In a thread, as all that follows, since a server may be part of the test's own loop."""
        return await asyncio.to_thread(sandhost, *arguments)

    async def link(self, agent="claude", url=None):
        done = await self.run("install", agent, "--server", url or self.server.url, "--token", self.token)
        assert done.returncode == 0, done.stderr
        return done.stdout

    async def send(self, name, **changes):
        return await asyncio.to_thread(hook, self.home, name, **changes)

    async def shell(self, command, agent="claude"):
        """The refusal as text, or else the answer."""
        answer = await self.send(SHELL_CALLS[agent], tool_input={"command": command})
        return json.dumps(answer) if is_denial(answer, agent) else answer

    async def prompt(self, text="hi"):
        return await self.send("claude-code/UserPromptSubmit", prompt=text)

    async def output(self, text):
        """What the model reads in its place, if anything."""
        answer = await self.send("claude-code/PostToolUse-Bash", tool_response={"stdout": text, "stderr": ""})
        return answer.get("hookSpecificOutput", {}).get("updatedToolOutput", {}).get("stdout")

    async def records(self, count):
        """Those of tool calls, oldest first, once there are so many."""

        async def logged():
            found = (await self.admin.ok("GET", "/v1/decisions?hook=tool:permission&limit=200"))["decisions"]
            return len(found) >= count and sorted(found, key=lambda record: record["time"])

        return await eventually(logged)

    @property
    def cache(self):
        (folder,) = (self.home.root / "server-cache").iterdir()
        return folder

    async def delivered(self):
        await eventually(lambda: not any(self.cache.glob("undelivered/*")))


@pytest.fixture
def team(serve, home, tmp_path):
    # Bound and not listening, this refuses connections and keeps the port from other tests while the server is stopped.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        yield Team(serve, home, tmp_path / "operator", reserved.getsockname()[1])
