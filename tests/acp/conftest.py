import asyncio
import contextlib
import json
import sys
from collections import defaultdict

import acp
import pytest
from acp import schema

from tests.support.home import ROOT, SANDHOST

AGENT = [sys.executable, "-m", "tests.acp.agent"]


class Editor:
    """A client on the official ACP package, which checks every frame. It only records what it is told to do."""

    def __init__(self):
        self.updates = defaultdict(list)
        self.asked = []
        self.did = []
        self.choice = "allow"
        self.file_text = "text"

    async def start(self, agent, log, capabilities=None, **options):
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "stderr": log}
        self.process = await asyncio.create_subprocess_exec(
            *SANDHOST, "acp", "--", *agent, **pipes, **{"cwd": ROOT, **options}
        )
        self.agent = acp.connect_to_agent(self, self.process.stdin, self.process.stdout, use_unstable_protocol=True)
        await self.agent.initialize(protocol_version=1, client_capabilities=capabilities)

    async def session(self, cwd="/home/user/project", servers=()):
        return (await self.agent.new_session(cwd=cwd, mcp_servers=list(servers))).session_id

    async def say(self, session, text):
        response = await self.agent.prompt(session_id=session, prompt=[schema.TextContentBlock(type="text", text=text)])
        return (response.field_meta or {}) | {"stopReason": response.stop_reason}

    async def play(self, session, *steps):
        return await self.say(session, json.dumps(steps))

    def shown(self, session):
        return "".join(
            each.content.text for each in self.updates[session] if each.session_update == "agent_message_chunk"
        )

    async def session_update(self, session_id, update, **_):
        self.updates[session_id].append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call.title)
        option = next(each for each in options if each.kind.startswith(self.choice))
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        )

    async def create_terminal(self, session_id, command, args=None, **_):
        self.did.append([command, *(args or [])])
        return schema.CreateTerminalResponse(terminal_id="t1")

    async def read_text_file(self, session_id, path, **_):
        self.did.append(path)
        if path.endswith(".bad"):
            raise acp.RequestError(-1, f"cannot read {self.file_text}")
        return schema.ReadTextFileResponse(content=self.file_text)

    async def terminal_output(self, session_id, terminal_id, **_):
        status = schema.TerminalExitStatus(exit_code=2)
        return schema.TerminalOutputResponse(output="next", truncated=False, exit_status=status)

    async def write_text_file(self, session_id, path, content, **_):
        self.did.append([path, content])


@pytest.fixture
async def start_editor(home, caplog):
    path = home.user / "stderr"
    async with contextlib.AsyncExitStack() as stack:

        async def start(agent=AGENT, **options):
            editor = Editor()
            editor.log = path.read_text
            await editor.start(agent, stack.enter_context(path.open("ab")), **options)
            stack.push_async_callback(editor.agent.close)
            stack.push_async_callback(editor.process.wait)
            stack.callback(editor.process.stdin.close)
            return editor

        yield start
    if path.exists():
        print(path.read_text())
        assert "Traceback" not in path.read_text()
        assert "was not handled" not in path.read_text()
    # The package logs a frame that fails its schema.
    assert [record for record in caplog.get_records("call") if record.levelname == "ERROR"] == []
