"""The Python API, and `sandhost run`."""

import asyncio
import os

from msgspec.json import decode, encode

from benchmarks.common import SANDHOST
from benchmarks.inputs import event_line, permission_request
from benchmarks.interfaces.client import Answer, Client
from sandhost import Event, Host
from sandhost.home import Home


class Api(Client):
    pid = os.getpid()

    async def start(self) -> None:
        self.host = await Host(home=Home(self.home.settings, self.home.data)).__aenter__()

    async def stop(self) -> None:
        await self.host.close()

    async def ask(self, command: str, session: str = "s") -> Answer:
        event = Event("tool:permission", permission_request(command), session, str(self.home.project))
        decision = await self.host.decide(event)
        return Answer(decision.verdict, decision.reason or "")


class Run(Client):
    async def start(self) -> None:
        await self._spawn([*SANDHOST, "run", *map(str, self.home.policies)])
        self._is_connected = True
        self._reading = asyncio.create_task(self._read_lines(self.process.stdout, self._take))

    def _take(self, line: bytes) -> None:
        decision = decode(line)
        self._answered(decision["id"], Answer.of(decision))

    async def ask(self, command: str, session: str = "s") -> Answer:
        line = event_line(command, session)
        return await self._exchange(lambda number: self.process.stdin.write(encode(line | {"id": number}) + b"\n"))
