import asyncio
import contextlib
import itertools
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, Self

import psutil

from benchmarks.common import Scratch
from benchmarks.inputs import event_line, prompt_request

LONGEST_LINE = 1 << 27


class Answer(NamedTuple):
    verdict: str
    reason: str = ""
    # Text that reaches the model with this answer.
    context: str = ""
    # What the model reads in place of a tool's output.
    output: str | None = None

    @classmethod
    def of(cls, decision: dict) -> Self:
        return cls(decision["verdict"], decision.get("reason", ""), decision.get("context", ""), decision.get("output"))


class Client(ABC):
    """Starts a host in a scratch home, and plays the agent. After `stop`, it can `start` again."""

    process: asyncio.subprocess.Process

    def __init__(self, home: Scratch) -> None:
        self.home = home
        self.log = home.folder / "stderr.log"
        # Answers that nothing asked for, such as a second one.
        self.strays = 0
        self._numbers = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._is_connected = False

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def ask(self, command: str, session: str = "s", **arguments: object) -> Answer:
        """`arguments` join the command in the tool's input. Raises `ConnectionError` if the connection closes first."""

    @abstractmethod
    async def prompt(self, text: str, session: str = "s") -> Answer: ...

    @abstractmethod
    async def close_session(self, session: str) -> None: ...

    async def finish_tool(self, output: str, session: str) -> str:
        """Returns what the model reads of the output."""
        raise NotImplementedError

    async def end_turn(self, session: str) -> str | None:
        """Returns the text that sends the agent back to work, if any."""
        raise NotImplementedError

    async def work(self, prompt: str, session: str) -> list[str]:
        """A whole turn. Returns each text that sent the agent back to work."""
        await self.prompt(prompt, session)
        texts = []
        while text := await self.end_turn(session):
            texts.append(text)
        return texts

    async def take_context(self, session: str) -> str:
        """Goes on to the next point at which the agent can be given context that has waited."""
        return (await self.prompt("go on", session)).context

    async def records(self, **filters: str) -> list[dict]:
        """The decision log, oldest first."""
        options = (f"--{name}={value}" for name, value in filters.items())
        return list(map(json.loads, (await self.home.sandhost("log", "--json", *options)).splitlines()))

    async def stop(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            self._handle.terminate()
        await self.process.wait()

    async def restart(self) -> None:
        await self.stop()
        await self.start()

    @property
    def pid(self) -> int:
        return self.process.pid

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def _spawn(self, command: list[str], more: dict[str, str] | None = None) -> None:
        pipe = asyncio.subprocess.PIPE
        with self.log.open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *command,
                env=self.home.environment | (more or {}),
                stdin=pipe,
                stdout=pipe,
                stderr=log,
                limit=LONGEST_LINE,
            )

        self._handle = psutil.Process(self.process.pid)

    async def _exchange(self, send: Callable[[int], Coroutine[Any, Any, None] | None]) -> Any:
        """`send` takes the request's id. Returns what `_answered` gets for it."""
        if not self._is_connected:
            raise ConnectionError("not connected")
        number = next(self._numbers)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        with contextlib.suppress(ConnectionError):  # `_hung_up` follows
            if sending := send(number):
                await sending
        return await answer

    def _answered(self, number: int, value: Any) -> None:
        if (answer := self._waiting.pop(number, None)) is None:
            self.strays += 1
        elif not answer.done():
            answer.set_result(value)

    def _hung_up(self) -> None:
        self._is_connected = False
        while self._waiting:
            if not (answer := self._waiting.popitem()[1]).done():
                answer.set_exception(ConnectionError("the connection closed"))

    async def _read_lines(self, reader: asyncio.StreamReader, take: Callable[[bytes], None]) -> None:
        try:
            while (line := await reader.readline()).endswith(b"\n"):
                take(line)
        finally:
            self._hung_up()


class EventClient(Client):
    """For the interfaces that take an event as `sandhost run` does."""

    @abstractmethod
    async def send(self, line: dict) -> Answer: ...

    async def ask(self, command: str, session: str = "s", **arguments: object) -> Answer:
        return await self.send(event_line(command, session, **arguments))

    async def prompt(self, text: str, session: str = "s") -> Answer:
        return await self.send({"hook": "prompt:pre", "session": session, "event": prompt_request(text, session)})

    async def finish_tool(self, output: str, session: str) -> str:
        event = {"kind": "execute", "rawInput": {"command": "env"}, "status": "completed", "rawOutput": output}
        return (await self.send({"hook": "tool:post", "session": session, "event": event})).output or output

    async def end_turn(self, session: str) -> str | None:
        answer = await self.send({"hook": "turn:end", "session": session, "event": {"stopReason": "end_turn"}})
        return answer.reason if answer.verdict == "block" else None

    async def close_session(self, session: str) -> None:
        await self.send({"hook": "session:close", "session": session, "event": {}})
