"""A client that sends exactly the bytes that it is given."""

import asyncio
import json
from typing import NamedTuple

from tests.server.conftest import line


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def head(method, path, *headers, token=None, version="1.1"):
    lines = [f"{method} {path} HTTP/{version}", "Host: tests", *headers]
    return "\r\n".join([*lines, *([f"Authorization: Bearer {token}"] if token else []), "", ""]).encode()


def with_body(method, path, body, *headers, **options):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return head(method, path, f"Content-Length: {len(body)}", *headers, **options) + body


def event(tenant, *arguments, **fields):
    return with_body("POST", "/v1/events", line(*arguments, **fields), token=tenant.tokens["token"])


def handshake(tenant):
    upgrade = "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13"
    return head("GET", "/v1/stream", *upgrade, f"Sec-WebSocket-Key: {'A' * 22}==", token=tenant.tokens["token"])


class Raw:
    @classmethod
    async def connect(cls, server, **options):
        raw = cls()
        raw.reader, raw.writer = await asyncio.open_connection("127.0.0.1", server.port, **options)
        return raw

    async def answer(self, has_body=True):
        status, *lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")[:-2]
        headers = {name.lower(): value for name, value in (each.split(": ", 1) for each in lines)}
        body = await self.reader.readexactly(int(headers.get("content-length", 0))) if has_body else b""
        return Answer(int(status.split()[1]), headers, body)

    async def ask(self, data, **options):
        self.writer.write(data)
        return await self.answer(**options)

    async def rest(self):
        """All that comes until the server closes."""
        data = await self.reader.read()
        self.writer.close()
        return data

    async def frame(self):
        """The opcode and payload of a short WebSocket frame."""
        first, length = await self.reader.readexactly(2)
        if length == 126:
            length = int.from_bytes(await self.reader.readexactly(2))
        return first & 15, await self.reader.readexactly(length)
