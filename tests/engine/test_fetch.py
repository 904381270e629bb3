import asyncio
import gzip
import json
import socket

import pytest
from aiohttp import web as aioweb

from sandhost import Event
from sandhost.broker.call import Network
from sandhost.errors import DaemonError
from tests.support.events import eventually, kinds, prompt

FETCH = """
local reply = ctx.fetch(event.text, ctx.config.options)
ctx.notify("info", reply.error or reply.status .. " " .. reply.body)"""


class MockDaemon:
    token = "daemon-token-77"

    def __init__(self, url):
        self.http_url = url
        self.calls = []

    async def request(self, method, params):
        self.calls.append((method, params))
        if params.get("fail"):
            raise DaemonError("no such thing")
        return {"answer": 42}


@pytest.fixture
def fetcher(home, open_host):
    """A policy that fetches the prompt's text. Names are looked up in `names`, never in DNS."""

    async def fetcher(*prefixes, names=None, daemon=None, **settings):
        async def resolve(name, _):
            fetch.lookups.append(name)
            if name not in (names or {}):
                raise socket.gaierror(socket.EAI_NONAME, "no such name")
            return names[name]

        async def fetch(url):
            fetch.decision = await host.decide(prompt(url))
            return kinds(fetch.decision) or fetch.decision.messages[0].text

        fetch.lookups = []
        home.policy("fetcher", {"prompt:pre": FETCH}, [f"fetch:{prefix}" for prefix in prefixes], **settings)
        host = await open_host(network=Network(daemon, resolve))
        return fetch

    return fetcher


async def test_nothing_is_sent_without_a_grant(fetcher, web):
    fetch = await fetcher(f"{web.url}/api/", grants=[])
    assert await fetch(f"{web.url}/api/x") == ["permission"]
    assert f"sandhost grant fetcher fetch:{web.url}/api/" in fetch.decision.reason
    assert web.requests == []


async def test_the_narrower_of_asked_and_granted_is_held(fetcher, web):
    for asked, granted in (("/", "/api/"), ("/api/", "/")):
        fetch = await fetcher(web.url + asked, grants=[f"fetch:{web.url}{granted}"])
        assert [await fetch(web.url + path) for path in ("/api/x", "/other")] == ["200 hello", ["permission"]]


async def test_sends_method_headers_and_body(fetcher, web):
    options = {"method": "put", "headers": {"X-Key": "k"}, "body": {"list": [], "n": 1}}
    assert await (await fetcher(web.url, config={"options": options}))(f"{web.url}/a?b=c#d") == "200 hello"
    (seen,) = web.requests
    assert (seen.method, seen.target, json.loads(seen.body)) == ("PUT", "/a?b=c", options["body"])
    assert (seen.headers["x-key"], seen.headers["content-type"]) == ("k", "application/json")


@pytest.mark.parametrize("headers", [{"Host": "other"}, {"X-A": "1\r\nX-B: 2"}, {"Transfer-Encoding": "chunked"}])
async def test_headers_cannot_redirect_or_split_a_request(fetcher, web, headers):
    assert await (await fetcher(web.url, config={"options": {"headers": headers}}))(web.url) == ["error"]
    assert web.requests == []


async def test_look_alike_urls_are_refused_before_any_lookup(fetcher):
    fetch = await fetcher("https://api.test/v1/")
    for url in (
        *("https://api.test.evil.test/v1/", "https://evilapi.test/v1/", "https://api.test@evil.test/v1/"),
        *("https://user@api.test/v1/", "https://api.test\\@evil.test/v1/", "https://evil.test#@api.test/v1/"),
        *("http://api.test/v1/", "https://api.test:8443/v1/", "//api.test/v1/", "file:///v1/", "https://api.test/v1x"),
    ):
        assert await fetch(url) in (["permission"], ["error"]), url
    assert fetch.lookups == []
    assert "no such name" in await fetch("HTTPS://API.test:443/v1/x")
    assert fetch.lookups == ["api.test"]


async def test_the_path_that_is_sent_is_the_one_checked(fetcher, web):
    fetch = await fetcher(f"{web.url}/api/")
    for path in ("/api/../admin", "/api/%2e%2E/admin", "/api/..%2fadmin", "/api/..\\admin", "/api/%252e%252e/admin"):
        assert await fetch(web.url + path) in (["permission"], ["error"]), path
    for path in ("/api/..;/admin", "/api%2fx", "/apiary/x", "//api/x", "/api/.\t./admin"):
        assert await fetch(web.url + path) in (["permission"], ["error"]), path
    for path in ("/other/../api/x", "/api/group%2Fproject", "/api/a b"):
        assert await fetch(web.url + path) == "200 hello"
    assert web.targets == ["/api/x", "/api/group%2Fproject", "/api/a%20b"]


async def test_a_name_that_leads_to_a_private_address_is_refused(fetcher, monkeypatch):
    attempts = []

    def connect(_, address):
        attempts.append(address)
        raise ConnectionRefusedError

    monkeypatch.setattr(socket.socket, "connect", connect)
    private = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 0.0.0.0 224.0.0.1 ::1 :: fd00::1"
    private += " fe80::1 fec0::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1"
    names = {}
    fetch = await fetcher("http://inside.test/", names=names)
    for address in private.split():
        names["inside.test"] = ["93.184.216.34", address]
        assert await fetch("http://inside.test/") == ["permission"], address
    assert attempts == []
    names["inside.test"] = ["93.184.216.34"]
    await fetch("http://inside.test/")
    assert attempts == [("93.184.216.34", 80)]


async def test_a_grant_can_name_the_private_address(fetcher, web):
    names = {"localhost": ["127.0.0.1"], "inside.test": ["127.0.0.1"]}
    local, inside = f"http://localhost:{web.port}/", f"http://inside.test:{web.port}/"
    assert await (await fetcher(local, names=names))(local) == "200 hello"
    assert await (await fetcher(inside, names=names))(inside) == ["permission"]
    assert await (await fetcher(inside, web.url, names=names))(inside) == "200 hello"


async def test_each_redirect_is_checked(fetcher, web, other_web):
    web.redirect("/api/in", "x")
    web.redirect("/api/up", "/admin")
    web.redirect("/api/out", f"{other_web.url}/api/x")
    web.redirect("/api/loop", "/api/loop")
    fetch = await fetcher(f"{web.url}/api/")
    assert await fetch(f"{web.url}/api/in") == "200 hello"
    assert await fetch(f"{web.url}/api/up") == await fetch(f"{web.url}/api/out") == ["permission"]
    assert await fetch(f"{web.url}/api/loop") == "more than 10 redirects"
    assert ("/admin" in web.targets, other_web.requests) == (False, [])


async def test_the_token_reaches_only_the_daemon(fetcher, web, other_web, caplog):
    async def echo(request):
        return aioweb.Response(text=request.headers.get("Authorization"))

    web.routes["/v1/sessions/s1/echo"] = echo
    web.redirect("/v1/sessions/s1/away", f"{other_web.url}/")
    options = {"headers": {"Authorization": "Bearer mine", "X-Api-Key": "mine"}}
    fetch = await fetcher(
        "/v1/sessions/{session}/", web.url, other_web.url, daemon=MockDaemon(web.url), config={"options": options}
    )
    assert await fetch("/v1/sessions/s1/echo") == "200 Bearer [masked]"
    assert web.requests[-1].headers["authorization"] == "Bearer daemon-token-77"
    assert await fetch(f"{web.url}/v1/sessions/s1/echo") == "200 Bearer mine"
    assert await fetch("/v1/sessions/{session}/away") == "200 hello"
    assert not {"authorization", "x-api-key"} & other_web.requests[0].headers.keys()
    for path in ("/v1/sessions/s2/diff", "/v1/sessions/s1/../events", "/v1/sessions/s11/diff", "/v1/config"):
        assert await fetch(path) == ["permission"]
    assert MockDaemon.token not in caplog.text


async def test_huge_compressed_and_slow_bodies_are_bounded(fetcher, web):
    hung_up = asyncio.Event()

    async def bomb(_):
        return aioweb.Response(body=gzip.compress(bytes(50 << 20)), headers={"Content-Encoding": "gzip"})

    async def stream(request):
        response = aioweb.StreamResponse()
        await response.prepare(request)
        try:
            for _ in range(10_000):
                await response.write(b"x" * int(request.query["size"]))
                await asyncio.sleep(0.005)
        finally:
            hung_up.set()
        return response

    web.routes |= {"/bomb": bomb, "/stream": stream}
    fetch = await fetcher(web.url, limits={"wall_ms": 3000})
    assert await fetch(f"{web.url}/bomb") == ["size"]
    for size, kind in ((1 << 18, "size"), (1, "deadline")):
        hung_up.clear()
        assert await fetch(f"{web.url}/stream?size={size}") == [kind]
        await eventually(hung_up.is_set)


async def test_a_waiting_hook_delays_only_its_own_session(home, open_host, web):
    body = f"""
        local reply = ctx.fetch("{web.url}/" .. event.text)
        ctx.state.order = (ctx.state.order or "") .. event.text .. " "
        return {{ block = true, reason = ctx.state.order .. reply.headers["x-served"] }}"""
    home.policy("waiter", {"prompt:pre": body}, [f"fetch:{web.url}/"])
    host = await open_host()
    first, second = (asyncio.create_task(host.decide(prompt(text))) for text in ("hold", "after"))
    assert (await host.decide(prompt("quick", "other"))).reason == "quick yes"
    assert not first.done()
    web.release.set()
    assert (await second).reason == "hold after yes"


async def test_closing_the_session_ends_a_wait_but_not_the_close_hook(home, open_host, web):
    hooks = {
        "prompt:pre": f"""
            local before, reply = ctx.signal.aborted, ctx.fetch("{web.url}/hold")
            ctx.notify("info", ("%s %s %s"):format(before, reply.ok, ctx.signal.aborted))""",
        "session:close": f'ctx.notify("info", ctx.fetch("{web.url}/bye").body)',
    }
    home.policy("waiter", hooks, [f"fetch:{web.url}/"])
    host = await open_host()
    waiting = asyncio.create_task(host.decide(prompt()))
    await eventually(lambda: web.requests)
    closed = await host.decide(Event("session:close", session="s1"))
    assert [(await waiting).messages[0].text, closed.messages[0].text] == ["false false true", "hello"]


async def test_background_requests_are_bounded_and_sent_before_the_host_closes(home, open_host, web):
    body = f"""
        for _ = 1, 300 do
          if ctx.fetch("{web.url}/hold", {{ wait = false }}).ok then ctx.state.n = (ctx.state.n or 0) + 1 end
        end
        return {{ block = true, reason = tostring(ctx.state.n) }}"""
    home.policy("hook", {"prompt:pre": body}, [f"fetch:{web.url}/"], limits={"host_calls": 300})
    host = await open_host()
    assert (await host.decide(prompt())).reason == "256"
    web.release.set()
    await host.close()
    assert len(web.requests) == 256


async def test_rpc_is_bound_to_the_grant_and_the_session(home, open_host, web):
    cases = {
        "own": 'ctx.rpc("a/b", { key = 1 }).answer',
        "error": 'select(2, pcall(ctx.rpc, "a/b", { fail = true }))',
        "other": 'ctx.rpc("a/b", { sessionId = "s2" })',
        "nested": 'ctx.rpc("a/b", { list = { { parentSessionId = "s2" } } })',
        "ungranted": 'pcall(ctx.rpc, "a/c")',
    }
    body = " ".join(
        f'if event.text == "{case}" then ctx.notify("info", tostring({code})) end' for case, code in cases.items()
    )
    home.policy("caller", {"prompt:pre": body}, ["rpc:a/b"])
    daemon = MockDaemon(web.url)
    host = await open_host(network=Network(daemon))
    own, error, *refused = [await host.decide(prompt(case)) for case in cases]
    assert (own.messages[0].text, error.messages[0].text.endswith("ctx.rpc: no such thing")) == ("42", True)
    assert [kinds(decision) for decision in refused] == [["permission"]] * 3
    assert daemon.calls == [("a/b", {"key": 1, "sessionId": "s1"}), ("a/b", {"fail": True, "sessionId": "s1"})]
