"""Cursor's hooks. It takes context only after a tool has run, so sandhost has to hold it until then."""

import asyncio
import json
from abc import abstractmethod

from benchmarks.interfaces.client import Answer, Client
from benchmarks.interfaces.hook import Hook
from benchmarks.interfaces.hosted import Http

_VERDICTS = {"deny": "block", "ask": "ask", "allow": "continue", None: "continue"}


class _Dialect(Client):
    @abstractmethod
    async def _deliver(self, event: str, data: bytes) -> dict: ...

    async def _send(self, event: str, session: str, **fields: object) -> dict:
        fields |= {"hook_event_name": event, "conversation_id": session, "cursor_version": "3.11.25"}
        fields["workspace_roots"] = [str(self.home.project)]
        return await self._deliver(event, json.dumps(fields).encode())

    async def _report(self, event: str, session: str, **fields: object) -> Answer:
        answer = await self._send(event, session, **fields)
        verdict = _VERDICTS[answer.get("permission")] if answer.get("continue", True) else "block"
        return Answer(verdict, answer.get("user_message", ""), answer.get("additional_context", ""))

    async def ask(self, command: str, session: str = "s", **arguments: object) -> Answer:
        return await self._report("beforeShellExecution", session, command=command, **arguments)

    async def prompt(self, text: str, session: str = "s") -> Answer:
        return await self._report("beforeSubmitPrompt", session, prompt=text)

    async def finish_tool(self, output: str, session: str) -> str:
        result = {"content": [{"type": "text", "text": output}]}
        answer = await self._send("postToolUse", session, tool_name="MCP:echo", tool_output=json.dumps(result))
        return answer.get("updated_mcp_tool_output", result)["content"][0]["text"]

    async def end_turn(self, session: str) -> str | None:
        return (await self._send("stop", session, status="completed")).get("followup_message")

    async def close_session(self, session: str) -> None:
        await self._report("sessionEnd", session)

    async def take_context(self, session: str) -> str:
        return (await self._report("postToolUse", session, tool_name="Shell", tool_input={"command": "ls"})).context


class Cursor(_Dialect, Hook):
    """The commands that `sandhost install cursor` writes."""

    agent = "cursor"

    async def _deliver(self, event: str, data: bytes) -> dict:
        (hook,) = json.loads((self.home.folder / ".cursor/hooks.json").read_text())["hooks"][event]
        return json.loads(await asyncio.to_thread(self.home.run, ["sh", "-c", hook["command"]], data) or b"{}")


class CursorOverHttp(_Dialect, Http):
    """The server's route for an agent's own payloads."""

    async def _deliver(self, event: str, data: bytes) -> dict:
        status, answer = await self.request("POST", "/v1/hooks/cursor", self.tokens["token"], data=data)
        assert status == 200, answer
        return answer
