"""`sandhost serve`, with one tenant that has the home's policies."""

import asyncio
import contextlib
import re
from abc import abstractmethod

import aiohttp
from msgspec.json import decode, encode

from benchmarks.common import SANDHOST, Scratch
from benchmarks.inputs import event_line, prompt_request
from benchmarks.interfaces.client import Answer, Client
from sandhost.server.accounts import Accounts
from sandhost.server.database import open_database


def bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"}


class Hosted(Client):
    def __init__(self, home: Scratch, database: str | None = None) -> None:
        super().__init__(home)
        self.database = database or str(home.data / "server.db")
        self.tokens: dict[str, str] = {}

    async def start(self) -> None:
        seen = self.log.stat().st_size if self.log.exists() else 0
        # A home of its own, or the tenant's policies would be the operator's as well.
        operator = {"SANDHOST_HOME": str(self.home.folder / "operator")}
        await self._spawn([*SANDHOST, "serve", "--listen", "127.0.0.1:0", "--database", self.database], operator)
        with self.log.open() as log:
            while log.seek(seen) < 0 or not (found := re.search(r"listening on (\S+)\n", text := log.read())):
                if self.process.returncode is not None:
                    raise ConnectionError(f"the server did not start: {text}")
                await asyncio.sleep(0.02)
        self.url = found[1]
        self.http = aiohttp.ClientSession(self.url)
        self.tokens = self.tokens or await self.add_tenant(
            "first", {each.name: each.read_text() for each in self.home.policies}
        )

    async def stop(self) -> None:
        await self.http.close()
        await super().stop()

    async def add_tenant(self, name: str, policies: dict[str, str]) -> dict[str, str]:
        database = open_database(self.database)
        tokens = await Accounts(database).add(name)
        await database.close()
        await asyncio.sleep(0.02)  # the server looks for an unknown token no more often than this
        for file, source in policies.items():
            assert await self.put(file, source, tokens) == 200
        return tokens

    async def put(self, path: str, body: str, tokens: dict[str, str] | None = None) -> int:
        headers = bearer((tokens or self.tokens)["admin_token"])
        async with self.http.put(f"/v1/policies/{path}", data=body, headers=headers) as response:
            return response.status

    @abstractmethod
    async def send(self, line: dict) -> Answer: ...

    async def ask(self, command: str, session: str = "s") -> Answer:
        return await self.send(event_line(command, session))

    async def prompt(self, text: str, session: str = "s") -> Answer:
        return await self.send({"hook": "prompt:pre", "session": session, "event": prompt_request(text, session)})


class Http(Hosted):
    async def send(self, line: dict, tokens: dict[str, str] | None = None) -> Answer:
        headers = bearer((tokens or self.tokens)["token"])
        try:
            async with self.http.post("/v1/events", data=memoryview(encode(line)), headers=headers) as response:
                fields = decode(await response.read())
        except (aiohttp.ClientError, RuntimeError) as error:  # the second is for a session that has been closed
            raise ConnectionError(error) from None
        return Answer.of(fields) if response.ok else Answer("block", fields["error"])


class Stream(Hosted):
    async def start(self) -> None:
        await super().start()
        self._socket = await self.http.ws_connect("/v1/stream", headers=bearer(self.tokens["token"]), max_msg_size=0)
        self._is_connected = True
        self._reading = asyncio.create_task(self._read())

    async def _read(self) -> None:
        try:
            async for message in self._socket:
                if message.type is aiohttp.WSMsgType.TEXT:
                    decision = decode(message.data)
                    self._answered(decision["id"], Answer.of(decision))
        finally:
            self._hung_up()

    async def stop(self) -> None:
        with contextlib.suppress(ConnectionError):
            await self._socket.close()
        await super().stop()

    async def send(self, line: dict) -> Answer:
        return await self._exchange(
            lambda number: self._socket.send_frame(encode(line | {"id": number}), aiohttp.WSMsgType.TEXT)
        )
