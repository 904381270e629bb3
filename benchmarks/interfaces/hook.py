"""The command that `sandhost install claude` writes, as a whole process for each call."""

import asyncio
import json
import shlex
import subprocess

from benchmarks.common import SANDHOST, Scratch
from benchmarks.interfaces.client import Answer, Client
from sandhost.config.edit import DEFAULT_GUARDS

_VERDICTS = {"deny": "block", "block": "block", "ask": "ask", "allow": "approve", None: "continue"}


def run(home: Scratch, command: list[str], data: bytes = b"") -> bytes:
    return subprocess.run(
        command, input=data, env=home.environment, cwd=home.project, capture_output=True, check=True
    ).stdout


def installed_command(home: Scratch) -> list[str]:
    settings = json.loads((home.folder / ".claude/settings.json").read_text())
    hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]
    return [hook["command"], *hook["args"]] if "args" in hook else shlex.split(hook["command"])


def payload(home: Scratch, event: str, session: str, **fields: object) -> bytes:
    return json.dumps({"session_id": session, "cwd": str(home.project), "hook_event_name": event, **fields}).encode()


def tool_payload(home: Scratch, command: str, session: str = "s") -> bytes:
    return payload(home, "PreToolUse", session, tool_name="Bash", tool_input={"command": command}, tool_use_id="t1")


def read_answer(output: bytes) -> Answer:
    fields = json.loads(output or b"{}")
    specific = fields.get("hookSpecificOutput", {})
    verdict = _VERDICTS[specific.get("permissionDecision") or fields.get("decision")]
    return Answer(verdict, specific.get("permissionDecisionReason") or fields.get("reason", ""))


class Hook(Client):
    """With no policy in the home, the default guards stay on."""

    command: list[str] | None = None

    async def start(self) -> None:
        if not self.command:
            run(self.home, [*SANDHOST, "install", "claude"])
            if self.home.policies:
                run(self.home, [*SANDHOST, "disable", *DEFAULT_GUARDS])
            self.command = installed_command(self.home)
        await self.ask("true", "start")

    async def stop(self) -> None:
        await asyncio.to_thread(run, self.home, [*SANDHOST, "stop"])

    async def restart(self) -> None:
        """The next call does that."""

    @property
    def pid(self) -> int:
        return int((self.home.data / "run/host.lock").read_text())

    async def _call(self, data: bytes) -> Answer:
        return read_answer(await asyncio.to_thread(run, self.home, self.command, data))

    async def ask(self, command: str, session: str = "s") -> Answer:
        return await self._call(tool_payload(self.home, command, session))

    async def prompt(self, text: str, session: str = "s") -> Answer:
        return await self._call(payload(self.home, "UserPromptSubmit", session, prompt=text))
