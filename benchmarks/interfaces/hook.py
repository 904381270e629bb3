"""The command that `sandhost install claude` writes, as a whole process for each call."""

import asyncio
import json
import shlex
from functools import cached_property

from benchmarks.common import Scratch
from benchmarks.interfaces.client import Answer, Client
from sandhost.config.schema import DEFAULT_GUARDS

_VERDICTS = {"deny": "block", "block": "block", "ask": "ask", "allow": "approve", None: "continue"}


def installed_command(home: Scratch) -> list[str]:
    settings = json.loads((home.folder / ".claude/settings.json").read_text())
    hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]
    return [hook["command"], *hook["args"]] if "args" in hook else shlex.split(hook["command"])


def payload(home: Scratch, event: str, session: str, **fields: object) -> bytes:
    return json.dumps({"session_id": session, "cwd": str(home.project), "hook_event_name": event, **fields}).encode()


def tool_payload(home: Scratch, command: str, session: str = "s", **arguments: object) -> bytes:
    arguments = {"command": command, **arguments}
    return payload(home, "PreToolUse", session, tool_name="Bash", tool_input=arguments, tool_use_id="t1")


def read_answer(output: bytes) -> Answer:
    fields = json.loads(output or b"{}")
    specific = fields.get("hookSpecificOutput", {})
    verdict = _VERDICTS[specific.get("permissionDecision") or fields.get("decision")]
    reason = specific.get("permissionDecisionReason") or fields.get("reason", "")
    output = specific.get("updatedToolOutput", {}).get("stdout")
    return Answer(verdict, reason, specific.get("additionalContext", ""), output)


class Hook(Client):
    """With no policy in the home, the default guards stay on."""

    agent = "claude"
    _is_installed = False

    async def start(self) -> None:
        if not self._is_installed:
            await self.home.sandhost("install", self.agent)
            if self.home.policies:
                await self.home.sandhost("disable", *DEFAULT_GUARDS)
            self._is_installed = True
        await self.ask("true", "start")

    @cached_property
    def command(self) -> list[str]:
        return installed_command(self.home)

    async def stop(self) -> None:
        await self.home.sandhost("stop")

    async def restart(self) -> None:
        """The next call does that."""

    @property
    def pid(self) -> int:
        return int((self.home.data / "run/host.lock").read_text())

    async def _call(self, data: bytes) -> Answer:
        return read_answer(await asyncio.to_thread(self.home.run, self.command, data))

    async def ask(self, command: str, session: str = "s", **arguments: object) -> Answer:
        return await self._call(tool_payload(self.home, command, session, **arguments))

    async def prompt(self, text: str, session: str = "s") -> Answer:
        return await self._call(payload(self.home, "UserPromptSubmit", session, prompt=text))

    async def finish_tool(self, output: str, session: str) -> str:
        call = {
            "tool_name": "Bash",
            "tool_input": {"command": "env"},
            "tool_response": {"stdout": output, "stderr": ""},
        }
        return (await self._call(payload(self.home, "PostToolUse", session, **call))).output or output

    async def end_turn(self, session: str) -> str | None:
        return (await self._call(payload(self.home, "Stop", session))).reason

    async def close_session(self, session: str) -> None:
        await self._call(payload(self.home, "SessionEnd", session, reason="other"))
