"""HTTP and WebSocket as they are on the wire."""

import asyncio
import json
import random
import ssl
import subprocess

import psutil
import pytest
from websockets.frames import Frame, Opcode

from tests.server.conftest import COUNTER, count_in, line, with_constants
from tests.server.raw import Raw, event, handshake, head, with_body
from tests.support.events import eventually
from tests.support.home import lua_policy

HEALTH = head("GET", "/healthz")
CHUNKED = "Transfer-Encoding: chunked"
IMPATIENT = with_constants(
    {
        "sandhost.server.clients": {"SLOW_CLIENT_SECONDS": 2},
        "sandhost.server.connection": {"_KEEPALIVE_SECONDS": 2},
        "sandhost.server.stream": {"_PING_SECONDS": 0.2, "_PONG_SECONDS": 2},
    }
)


def chunks(body, size=7):
    parts = [body[start : start + size] for start in range(0, len(body), size)]
    return b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in parts) + b"0\r\n"


def frame(data, opcode=Opcode.TEXT, fin=True):
    return Frame(opcode, data if isinstance(data, bytes) else json.dumps(data).encode(), fin).serialize(mask=True)


async def test_malformed_http_gets_a_400_and_nothing_after_it_is_served(acme):
    def post(*headers, **options):
        return head("POST", "/v1/events", *headers, token=acme.tokens["token"], **options)

    for sent in [
        b"nonsense\r\n\r\n",
        b"\x16\x03\x01\x02\x00\x01",
        b"GET /healthz HTTP/1.1\r\n\r\n",
        b"GET /healthz HTTP/1.1\nHost: tests\n\n",
        head("GET", "/healthz", version="2.0"),
        head("GET", "/healthz", "Host: other"),
        head("GET", "/healthz", "Name : value"),
        head("GET", "/healthz", "Name: a\0b"),
        head("GET", "/healthz", "Name: a", " folded"),
        head("GET", "/" + "x" * 9000),
        head("GET", "/healthz", "Name: " + "x" * 9000),
        head("GET", "/healthz", *(f"Name-{number}: x" for number in range(200))),
        HEALTH[:-2] + b"Endless: " + b"x" * 1_000_000,
        head("CONNECT", "tests:80"),
        post("Content-Length: 0", "Content-Length: 5"),
        post("Content-Length: -1"),
        post("Content-Length: +0"),
        post("Content-Length: " + "9" * 30),
        post("Content-Length: 5", CHUNKED) + b"0\r\n\r\n",
        post(CHUNKED, "Content-Length: 5") + b"0\r\n\r\n",
        post("Transfer-Encoding: identity"),
        post("Transfer-Encoding:"),
        post("Transfer-Encoding: gzip, chunked") + b"0\r\n\r\n",
        post(CHUNKED, CHUNKED) + b"0\r\n\r\n",
        post(CHUNKED, "Connection: keep-alive", version="1.0") + b"0\r\n\r\n",
        post(CHUNKED) + b"zz\r\n",
        post(CHUNKED) + b"1\r\nxy\r\n0\r\n\r\n",
        post(CHUNKED) + b"1\nx\n0\n\n",
        post(CHUNKED) + b"1;" + b"x" * 1_000_000,
        post(CHUNKED) + b"0\r\nEndless: " + b"x" * 1_000_000,
    ]:
        raw = await Raw.connect(acme.server)
        assert (await raw.ask(HEALTH + sent + HEALTH)).status == 200
        answer = await raw.answer()
        assert (answer.status, answer.headers.get("connection")) == (400, "close"), sent[:200]
        assert (answer.json["status"], await raw.rest()) == (400, b"")


async def test_no_body_or_trailer_is_taken_for_part_of_another_request(acme):
    raw, token = await Raw.connect(acme.server), acme.tokens["token"]
    for protocol in ("h2c", "websocket"):
        offer = "Connection: Upgrade", f"Upgrade: {protocol}"
        assert (await raw.ask(with_body("POST", "/v1/events", line(id=1), *offer, token=token))).json["id"] == 1
        assert (await raw.ask(with_body("POST", "/v1/events", HEALTH, *offer, token=token))).status == 400
        assert (await raw.ask(head("GET", "/none", CHUNKED, *offer) + chunks(HEALTH, 99) + b"\r\n")).status == 404
    assert (await raw.ask(head("GET", "/none", "Connection: Upgrade", "Upgrade: h2c"))).status == 404
    # This body comes after its answer.
    assert (await raw.ask(head("POST", "/none", f"Content-Length: {len(HEALTH)}"))).status == 404
    trailer = f"Authorization: Bearer {token}\r\n\r\n".encode()
    assert (await raw.ask(HEALTH + head("GET", "/", CHUNKED) + b"0\r\n" + trailer)).body.startswith(b"<!")
    assert (await raw.ask(with_body("POST", "/v1/events", line()))).status == 401
    assert await raw.rest() == b""


async def test_pipelined_requests_are_answered_in_order_however_they_are_cut(acme):
    await acme.put("counter", COUNTER)
    chance, raw, requests = random.Random(1), await Raw.connect(acme.server), []
    chunked = head("POST", "/v1/events", CHUNKED, "Empty:", token=acme.tokens["token"])
    for number in range(1, 61):
        command = "x" * chance.choice([1, 1, 1, 20_000, 300_000])
        in_chunks = chunked + chunks(json.dumps(line(command, id=number)).encode(), 999) + b"\r\n"
        requests += [chance.choice([event(acme, command, id=number), in_chunks]), HEALTH]
    data = b"".join(requests)
    while data:
        size = chance.choice([1, 30, 300, 70_000])
        raw.writer.write(data[:size])
        data = data[size:]
        await asyncio.sleep(0.001)
    raw.writer.write(HEALTH * 3000)
    raw.writer.write_eof()
    for number in range(1, 61):
        decision = (await raw.answer()).json
        assert (decision["id"], count_in(decision), (await raw.answer()).json) == (number, number, {"ready": True})
    assert (await raw.rest()).count(b" 200 OK") == 3000


async def test_methods_versions_and_the_page(acme):
    raw = await Raw.connect(acme.server)
    page = await raw.ask(head("GET", "/page.js"))
    assert (page.headers["content-type"], page.headers["x-content-type-options"]) == ("text/javascript", "nosniff")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert page.headers["date"].endswith("GMT")
    assert (await raw.ask(head("HEAD", "/page.js"), has_body=False)).headers["content-length"] == str(len(page.body))
    assert (await raw.ask(head("GET", "/page.js", f"If-None-Match: {page.headers['etag']}"), has_body=False))[0] == 304
    for method, path, status, allowed in [
        ("GET", "/v1/events", 405, "POST"),
        ("POST", "/healthz", 405, "GET,HEAD"),
        ("POST", "/v1/policies/a/settings", 405, "DELETE,GET,HEAD,PUT"),
        ("GET", "/page/../routes.py", 404, None),
        ("GET", "http://tests/health%7A?x", 200, None),
        ("OPTIONS", "*", 404, None),
    ]:
        answer = await raw.ask(head(method, path))
        assert (answer.status, answer.headers.get("allow")) == (status, allowed), path
    assert (await raw.ask(head("GET", "/v1/stream", token=acme.tokens["token"]))).status == 400
    answer = await raw.ask(head("GET", "/healthz", "Connection: keep-alive", version="1.0"))
    assert answer.headers["connection"] == "keep-alive"
    assert (await raw.ask(b"GET /healthz HTTP/1.0\r\n\r\n")).status == 200
    assert await raw.rest() == b""


async def test_a_body_is_asked_for_only_if_it_will_be_read(acme):
    body, token = json.dumps(line()).encode(), acme.tokens["token"]

    def expecting(length, token, expectation="100-continue"):
        return head("POST", "/v1/events", f"Content-Length: {length}", f"Expect: {expectation}", token=token)

    raw = await Raw.connect(acme.server)
    for _ in range(2):
        assert (await raw.ask(expecting(len(body), token))).status == 100
        assert (await raw.ask(body)).json == {"verdict": "continue"}
    for sent, status in [
        (expecting(5, "wrong"), 401),
        (head("POST", "/v1/events", "Content-Length: 5"), 401),
        (expecting(1 << 30, token), 413),
        (expecting(5, token, "miracles"), 417),
        # This client reads only once it has sent everything.
        (with_body("POST", "/v1/events", b" " * 20_000_000, token="wrong"), 401),
    ]:
        raw = await Raw.connect(acme.server)
        raw.writer.write(sent)
        await raw.writer.drain()
        assert ((await raw.answer()).status, await raw.rest()) == (status, b"")


async def test_a_body_is_bounded_and_admitted_while_it_arrives(shared):
    acme = (await shared(limits={"event_mib": 0.1}, quotas={"queue": 1})).tenant()
    chunked = head("POST", "/v1/events", CHUNKED, "Expect: 100-continue", token=acme.tokens["token"])
    for ending, status in [(chunks(b" " * 200_000, 999)[:-3], 413), (b"zz\r\n", 400), (b"", 400), (None, None)]:
        raw = await Raw.connect(acme.server)
        assert (await raw.ask(chunked)).status == 100
        assert (await acme.send())[0] == 429
        if ending is None:
            raw.writer.transport.abort()
        else:
            raw.writer.write(ending) if ending else raw.writer.write_eof()
            assert (await raw.answer()).status == status

        async def has_room():
            return (await acme.send())[0] == 200

        await eventually(has_room)


async def test_too_many_values_are_too_large(acme):
    body = b'{"hook": "turn:end", "event": {"many": [' + b"[]," * 600_000 + b"[]]}}"
    assert (await acme.call("POST", "/v1/events", body, "token"))[0] == 413


async def test_a_stream_takes_fragments_and_pings_and_closes_on_bad_frames(shared):
    acme = (await shared(limits={"event_mib": 0.1})).tenant()
    raw, text = await Raw.connect(acme.server), json.dumps(line(id=2)).encode()
    assert (await raw.ask(handshake(acme) + frame(line(id=1), Opcode.BINARY))).status == 101
    assert json.loads((await raw.frame())[1])["id"] == 1
    raw.writer.write(frame(text[:9], fin=False) + frame(b"there?", Opcode.PING))
    assert await raw.frame() == (Opcode.PONG, b"there?")
    raw.writer.write(frame(text[9:], Opcode.CONT))
    assert json.loads((await raw.frame())[1])["id"] == 2
    for sent, code in [
        (frame(b" " * 200_000), 1009),
        (frame(b" " * 60_000, fin=False) + frame(b" " * 60_000, Opcode.CONT), 1009),
        (Frame(Opcode.TEXT, b"{}").serialize(mask=False), 1002),
        (frame(line(session="parting")) * 300 + frame((1000).to_bytes(2), Opcode.CLOSE), 1000),
    ]:
        raw = await Raw.connect(acme.server)
        await raw.ask(handshake(acme))
        raw.writer.write(sent)
        while (last := await raw.frame())[0] != Opcode.CLOSE:
            pass
        assert (int.from_bytes(last[1][:2]), await raw.rest()) == (code, b"")

    async def all_were_judged():
        return len((await acme.ok("GET", "/v1/decisions?session=parting&limit=999"))["decisions"]) == 300

    await eventually(all_were_judged)
    raw = await Raw.connect(acme.server)
    assert (await raw.ask(handshake(acme).replace(b"Version: 13", b"Version: 8"))).status == 400


async def test_idle_slow_and_silent_clients_and_those_that_do_not_read_are_dropped(serve):
    server = await serve(command=IMPATIENT)
    acme, process = server.tenant(), psutil.Process(server.process.pid)
    await acme.put("talker", lua_policy("ctx.notify('info', event.tool.command:rep(60000))"))

    async def idle(has_asked):
        raw = await Raw.connect(server)
        if has_asked:
            await raw.ask(HEALTH)
        assert await raw.rest() == b""

    async def dribbling(start, last_words):
        raw = await Raw.connect(server)
        await raw.ask(HEALTH + start)
        rest = asyncio.create_task(raw.reader.read(12))
        while not rest.done():
            raw.writer.write(b"x")
            await asyncio.wait([rest], timeout=0.2)
        assert (b"" if isinstance(rest.exception(), ConnectionError) else rest.result()) == last_words

    async def silent_stream():
        raw = await Raw.connect(server)
        await raw.ask(handshake(acme))
        assert await raw.frame() == (Opcode.PING, b"")
        raw.writer.write(frame(b"", Opcode.PONG))
        assert await raw.frame() == (Opcode.PING, b"")
        assert await raw.rest() == b""

    async def not_reading():
        raw, before = await Raw.connect(server), process.memory_info().rss
        # The answers would take more than a gigabyte.
        raw.writer.write(head("GET", "/page.js") * 500_000)
        with pytest.raises(ConnectionError):
            await raw.writer.drain()
        assert process.memory_info().rss - before < 20 << 20

    slow_body = head("POST", "/v1/events", "Content-Length: 9999", token=acme.tokens["token"])
    slow_head = HEALTH[:-2] + b"Slow: "
    slow = dribbling(slow_head, b""), dribbling(slow_body, b"HTTP/1.1 408")
    await asyncio.gather(idle(True), idle(False), *slow, silent_stream(), not_reading())

    async with acme.stream() as stream:
        for number in range(600):
            await stream.send_json(line("x", session=str(number % 20), id=number))
        assert sorted([(await stream.receive_json())["id"] for _ in range(600)]) == list(range(600))
        with pytest.raises(ConnectionError):
            while True:
                await stream.send_json(line("x"))
                await asyncio.sleep(0.001)
    assert (await acme.decide("x"))["verdict"] == "continue"


async def test_large_bodies_streams_and_refusals_work_over_tls(serve, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=tests -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    server = await serve("--tls-cert", certificate, "--tls-key", key, workers=2)
    assert server.url.startswith("https://")
    acme, trust = server.tenant(), ssl.create_default_context(cafile=certificate)
    upload = with_body("PUT", "/v1/policies/a.lua", lua_policy("").encode(), token=acme.tokens["admin_token"])
    for _ in range(2):
        raw = await Raw.connect(server, ssl=trust)
        assert (await raw.ask(upload + event(acme, "x" * 1_000_000) + handshake(acme))).status == 200
        assert [(await raw.answer()).status for _ in range(2)] == [200, 101]
        raw.writer.write(frame(line(id=1)))
        assert json.loads((await raw.frame())[1])["id"] == 1
        raw.writer.close()
    raw = await Raw.connect(server, ssl=trust)
    assert ((await raw.ask(b"nonsense\r\n\r\n")).status, await raw.rest()) == (400, b"")
    plain = await Raw.connect(server)
    plain.writer.write(HEALTH)
    assert b"HTTP" not in await plain.rest()
