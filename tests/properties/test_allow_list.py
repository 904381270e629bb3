"""Whatever URL a policy builds, a request arrives only within its grant. Names go to a fake resolver."""

import ipaddress
import posixpath
import random
import re
import socket
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandhost.broker.addresses import may_connect
from sandhost.broker.call import Network
from tests.support.events import prompt

SCHEMES = ["http://"] * 12 + ["HTTP://", "http:/", "http:///", "http:\\\\", " http://", "//", "", "https://"]
HOSTS = ["{granted}"] * 12 + ["{other}", "{granted}@{other}", "{other}@{granted}", "{granted}\\@{other}"]
HOSTS += ["{other}#@{granted}", "{other}?{granted}", "{granted}.{other}", "{granted}0", "other.test/{granted}"]
PIECES = ["/api/v1"] * 3 + ["/"] * 6 + "api v1 v1x admin .. . %2e %2E%2e %252e %2f %5c \\ ; ? # @ %00 %09 %20 é".split()
PIECES += ["\t", "\n", " ", "\uff0e\uff0e", "\u2215", "%c0%ae", "%", "//"]


def readings(target):
    """How servers read a path: as it is, decoded once or twice, with backslashes or `;` parameters taken in."""
    path = target.partition("?")[0]
    for decoded in (path, unquote(path), unquote(unquote(path))):
        for slashed in (decoded, decoded.replace("\\", "/")):
            for bare in (slashed, re.sub(";[^/]*", "", slashed)):
                yield posixpath.normpath(bare) + "/"


@pytest.mark.parametrize("redirected", [False, True])
async def test_no_url_leaves_the_grant(home, open_host, web, other_web, redirected):
    async def resolve(name, _):
        lookups.add(name)
        if name != "localhost":
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return ["127.0.0.1"]

    chance, lookups = random.Random(1), set()
    hosts = {"granted": f"localhost:{web.port}", "other": f"localhost:{other_web.port}"}
    start = f"http://{hosts['granted']}/api/v1/"
    home.policy("fetcher", {"prompt:pre": "ctx.fetch(event.text)"}, [f"fetch:{start}"])
    host = await open_host(network=Network(None, resolve))
    refused = 0
    for _ in range(1500):
        path = chance.choice(["/api/v1/", "/api/v1", "/"]) + "".join(chance.choices(PIECES, k=chance.randint(0, 5)))
        url = chance.choice(SCHEMES) + chance.choice(HOSTS).format(**hosts) + path
        if redirected:
            web.redirect("/api/v1/start", url.replace("\n", ""))
        decision = await host.decide(prompt(start + "start" if redirected else url))
        assert {fault.kind for fault in decision.faults} <= {"permission", "error"}, url
        refused += bool(decision.faults)
    assert (other_web.requests, lookups) == ([], {"localhost"})
    assert [target for target in web.targets if not all(each.startswith("/api/v1/") for each in readings(target))] == []
    assert min(refused, len(set(web.targets))) > 100


PRIVATE = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16 224.0.0.0/3"


@given(st.one_of(*(st.ip_addresses(network=network) for network in PRIVATE.split())))
def test_no_spelling_of_a_private_address_passes(address):
    six_to_four = ipaddress.IPv6Address(0x2002 << 112 | int(address) << 80)
    for spelling in (address, six_to_four, *(f"{prefix}{address}" for prefix in ("::ffff:", "::", "64:ff9b::"))):
        assert not may_connect(str(spelling), 443, [])
