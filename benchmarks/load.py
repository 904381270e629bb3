"""Load on a server, 16 in flight. The clients share its two cores, so they do as little as they can."""

import asyncio
import itertools
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from msgspec.json import encode
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

IN_FLIGHT = 16


class Load(NamedTuple):
    answers: int
    blocks: int
    seconds: float

    def per_second(self, blocked_share: float) -> float:
        # A short run has a rougher sample.
        assert abs(self.blocks / self.answers - blocked_share) < max(0.02, self.answers**-0.5), self
        return self.answers / self.seconds


async def over_http(url: str, token: str, bodies: list[dict], seconds: int) -> Load:
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"\n".join(map(encode, bodies)))
        file.flush()
        options = ["-t1", f"-c{IN_FLIGHT}", f"-d{seconds}", "-H", f"Authorization: Bearer {token}"]
        wrk = await asyncio.create_subprocess_exec(
            "wrk", *options, "-s", Path(__file__).with_suffix(".lua"), url, file.name, stdout=asyncio.subprocess.PIPE
        )
        requests, answers, blocks, taken = (await wrk.communicate())[0].splitlines()[-1].split()
    assert requests == answers, f"{requests} requests got {answers} decisions"
    return Load(int(answers), int(blocks), float(taken))


async def over_the_stream(url: str, token: str, bodies: list[dict], seconds: int) -> Load:
    uri = parse_uri(url.replace("http", "ws", 1))
    frames = itertools.cycle(
        [Frame(Opcode.TEXT, encode(body | {"id": number})).serialize(mask=True) for number, body in enumerate(bodies)]
    )
    reader, writer = await asyncio.open_connection(uri.host, uri.port)
    handshake = ClientProtocol(uri).connect()
    handshake.headers["Authorization"] = f"Bearer {token}"
    writer.write(handshake.serialize())
    assert b" 101 " in await reader.readuntil(b"\r\n\r\n")
    answers = blocks = 0
    room, rest, started = IN_FLIGHT, b"", time.perf_counter()
    while (taken := time.perf_counter() - started) < seconds:
        writer.write(b"".join(itertools.islice(frames, room)))
        # A decision ends with its id, and no reason here has a brace.
        whole, _, rest = (rest + await reader.read(1 << 16)).rpartition(b"}")
        assert b'"error"' not in whole and not reader.at_eof(), whole
        room = whole.count(b'"verdict"')
        answers, blocks = answers + room, blocks + whole.count(b'"block"')
    writer.close()
    return Load(answers, blocks, taken)
