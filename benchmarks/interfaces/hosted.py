"""`sandhost serve`, with one tenant that has the home's policies and their settings."""

import asyncio
import contextlib
import json
import re
import tomllib
from collections.abc import Mapping

import aiohttp
from msgspec.json import decode, encode

from benchmarks.common import SANDHOST, Scratch
from benchmarks.interfaces.client import Answer, EventClient

# An upload reaches each of a server's processes within this time.
_SPREADING_SECONDS = 1


def bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"}


class Hosted(EventClient):
    def __init__(self, home: Scratch, database: str | None = None, workers: int | None = None) -> None:
        super().__init__(home)
        # A home of its own, or the tenant's policies would be the operator's as well.
        self.operator = home.folder / "operator"
        self._options = [f"--workers={workers}"] if workers else []
        self.database = database or str(home.data / "server.db")
        self.tokens: dict[str, str] = {}

    async def start(self) -> None:
        seen = self.log.stat().st_size if self.log.exists() else 0
        command = [*SANDHOST, "serve", "--listen", "127.0.0.1:0", "--database", self.database, *self._options]
        await self._spawn(command, {"SANDHOST_HOME": str(self.operator)})
        with self.log.open() as log:
            while log.seek(seen) < 0 or not (found := re.search(r"listening on (\S+)\n", text := log.read())):
                if self.process.returncode is not None:
                    raise ConnectionError(f"the server did not start: {text}")
                await asyncio.sleep(0.02)
        self.url = found[1]
        self.http = aiohttp.ClientSession(self.url)
        if not self.tokens:
            config = self.home.settings / "config.toml"
            settings = tomllib.loads(config.read_text()).get("policies", {}) if config.exists() else {}
            files = {f"{name}/settings": json.dumps(each) for name, each in settings.items()}
            files |= {each.name: each.read_text() for each in self.home.policies}
            try:
                self.tokens = await self.add_tenant("first", files)
            except BaseException:
                await Hosted.stop(self)
                raise

    async def stop(self) -> None:
        await self.http.close()
        await super().stop()

    async def add_tenant(self, name: str, files: Mapping[str, str]) -> dict[str, str]:
        """Returns its tokens. `files` are by their path under /v1/policies."""
        tokens = json.loads(await self.home.sandhost("tenant", "add", name, "--database", self.database))
        await self.upload(files, tokens)
        await asyncio.sleep(_SPREADING_SECONDS)
        return tokens

    async def upload(self, files: Mapping[str, str], tokens: dict[str, str]) -> None:
        for path, body in files.items():
            status, fields = await self.request("PUT", f"/v1/policies/{path}", tokens["admin_token"], data=body)
            assert status == 200, fields

    async def request(self, method: str, path: str, token: str, **options: object) -> tuple[int, dict]:
        try:
            async with self.http.request(method, path, headers=bearer(token), **options) as response:
                return response.status, decode(await response.read())
        except (aiohttp.ClientError, RuntimeError) as error:  # the second is for a session that has been closed
            raise ConnectionError(error) from None

    async def post(self, line: dict, tokens: dict[str, str]) -> Answer:
        status, fields = await self.request("POST", "/v1/events", tokens["token"], data=memoryview(encode(line)))
        return Answer.of(fields) if status == 200 else Answer("block", fields["error"])

    async def records(self, **filters: str) -> list[dict]:
        query, found = {"limit": 1000, **filters}, []
        while True:
            status, page = await self.request("GET", "/v1/decisions", self.tokens["admin_token"], params=query)
            assert status == 200, page
            found += page["decisions"]
            if not page["next"]:
                return found[::-1]
            query["before"] = page["next"]


class Http(Hosted):
    async def send(self, line: dict) -> Answer:
        return await self.post(line, self.tokens)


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
