"""`sandhost acp`, with this process as both the editor and the agent."""

import asyncio
import contextlib

import psutil
from msgspec.json import decode, encode

from benchmarks.common import SANDHOST, Scratch
from benchmarks.inputs import permission_request, prompt_request
from benchmarks.interfaces.client import LONGEST_LINE, Answer, Client

_VERDICTS = {"no-once": "block", "yes-once": "approve"}


class Conversation(Client):
    """In ACP a reason is a message of its own, which comes before the answer. A session asks one thing at a time."""

    def __init__(self, home: Scratch) -> None:
        super().__init__(home)
        self._said: dict[str, str] = {}
        # By session: the last text of each prompt that has reached the agent in `work`.
        self._prompts: dict[str, list[str]] = {}

    def _hear(self, session: str, update: dict) -> None:
        self._said[session] = self._said.get(session, "") + update.get("content", {}).get("text", "")

    def _read_result(self, session: str, result: dict) -> Answer:
        said = self._said.pop(session, "")
        if result.get("stopReason") in ("refusal", "cancelled"):
            return Answer("block", said)
        unanswered = "ask" if "asks you to check" in said else "continue"
        # Context comes in blocks of its own, before the person's text.
        context = "\n".join(block["text"] for block in result.get("prompt", [])[:-1])
        return Answer(_VERDICTS.get(result.get("outcome", {}).get("optionId"), unanswered), said, context)


class Acp(Conversation):
    async def start(self) -> None:
        await self._spawn([*SANDHOST, "acp", "--", "sleep", "infinity"])
        while not (found := [each for each in psutil.Process(self.pid).children() if each.name() == "sleep"]):
            await asyncio.sleep(0.01)
        # The agent's own pipes, so that no process in between adds its time.
        self._sleeper, loop, to_agent = found[0], asyncio.get_running_loop(), asyncio.StreamReader(LONGEST_LINE)
        source, sink = (open(f"/proc/{found[0].pid}/fd/{end}", mode) for end, mode in enumerate(("rb", "wb")))  # noqa: SIM115
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(to_agent), source)
        self._agent, _ = await loop.connect_write_pipe(asyncio.Protocol, sink)
        self._is_connected, self._opened = True, set()
        self._reading = [
            asyncio.create_task(self._read_lines(self.process.stdout, self._as_editor)),
            asyncio.create_task(self._read_lines(to_agent, self._as_agent)),
        ]

    async def stop(self) -> None:
        self._agent.close()
        await super().stop()
        with contextlib.suppress(psutil.Error):
            self._sleeper.kill()
        await asyncio.gather(*self._reading)

    def _as_editor(self, line: bytes) -> None:
        frame = decode(line)
        if frame.get("method") == "session/update":
            self._hear(frame["params"]["sessionId"], frame["params"]["update"])
        elif frame.get("method") == "fs/read_text_file":
            self._write(self.process.stdin.transport, id=frame["id"], result={"content": frame["params"]["_meta"]})
        elif "method" in frame:
            self._write(self.process.stdin.transport, id=frame["id"], result={"outcome": {"outcome": "cancelled"}})
        else:
            self._answered(frame["id"], frame.get("result", {"stopReason": "refusal"}))

    def _as_agent(self, line: bytes) -> None:
        frame = decode(line)
        if "method" in frame:
            heard = frame["params"].get("prompt", [])
            self._prompts.get(frame["params"].get("sessionId"), []).extend(block["text"] for block in heard[-1:])
            self._write(self._agent, id=frame["id"], result={"stopReason": "end_turn", "prompt": heard})
        elif self._is_connected:
            self._answered(frame["id"], frame.get("result", {"stopReason": "refusal"}))

    def _write(self, pipe: asyncio.WriteTransport, **members: object) -> None:
        if not pipe.is_closing():
            pipe.write(encode({"jsonrpc": "2.0", **members}) + b"\n")

    async def _request(self, pipe: asyncio.WriteTransport, method: str, params: dict) -> Answer:
        result = await self._exchange(lambda number: self._write(pipe, id=number, method=method, params=params))
        return self._read_result(params["sessionId"], result)

    async def ask(self, command: str, session: str = "s", **arguments: object) -> Answer:
        if session not in self._opened:
            # The proxy shows no reason in a session that the editor has not opened.
            params = {"sessionId": session, "cwd": str(self.home.project), "mcpServers": []}
            await self._request(self.process.stdin.transport, "session/load", params)
            self._opened.add(session)
        request = permission_request(command, session, **arguments)
        return await self._request(self._agent, "session/request_permission", request)

    async def prompt(self, text: str, session: str = "s") -> Answer:
        self._opened.add(session)
        return await self._request(self.process.stdin.transport, "session/prompt", prompt_request(text, session))

    async def finish_tool(self, output: str, session: str) -> str:
        """The editor returns `_meta` as the file's text."""
        request = {"method": "fs/read_text_file", "params": {"sessionId": session, "path": "/a", "_meta": output}}
        return (await self._exchange(lambda number: self._write(self._agent, id=number, **request)))["content"]

    async def work(self, prompt: str, session: str) -> list[str]:
        self._prompts[session] = []
        await self.prompt(prompt, session)
        return self._prompts.pop(session)[1:]

    async def close_session(self, session: str) -> None:
        self._opened.discard(session)
        await self._request(self.process.stdin.transport, "session/close", {"sessionId": session})
