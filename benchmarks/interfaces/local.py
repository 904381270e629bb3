"""The Python API, and `sandhost run`."""

import asyncio
import os
from unittest import mock

from msgspec.json import decode, encode

from benchmarks.common import SANDHOST
from benchmarks.interfaces.client import Answer, EventClient
from sandhost import Event, Host


class Api(EventClient):
    pid = os.getpid()

    async def start(self) -> None:
        with mock.patch.dict(os.environ, self.home.environment, clear=True):
            self.host = await Host().__aenter__()
        self._cwd = str(self.home.project)

    async def stop(self) -> None:
        await self.host.close()

    async def send(self, line: dict) -> Answer:
        decision = await self.host.decide(Event(line["hook"], line["event"], line["session"], self._cwd))
        return Answer(decision.verdict, decision.reason or "", decision.context or "", decision.output)


class Run(EventClient):
    async def start(self) -> None:
        await self._spawn([*SANDHOST, "run", *map(str, self.home.policies)])
        self._is_connected = True
        self._reading = asyncio.create_task(self._read_lines(self.process.stdout, self._take))

    async def stop(self) -> None:
        await super().stop()
        await self._reading

    def _take(self, line: bytes) -> None:
        decision = decode(line)
        # The refusal of a line that could not be read has no id, but decisions come in order.
        self._answered(decision.get("id") or next(iter(self._waiting)), Answer.of(decision))

    async def send(self, line: dict) -> Answer:
        return await self._exchange(lambda number: self.process.stdin.write(encode(line | {"id": number}) + b"\n"))
