"""Why Claude Code and Codex reach the host through the relay, and not by a hook that starts no process.

The first tests record what such hooks do on the real clients. When one fails on a newer client, that route is worth
trying again. The last hold the relay to the same demands.
"""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
from aiohttp.web import json_response

from sandhost.home import Home
from sandhost.relay import control
from tests.agents.setups import HOOKS, Scene, put
from tests.clients import go_between
from tests.clients.conftest import only
from tests.support.home import sandhost
from tests.support.machine import other_copy

__all__ = ["other_copy"]

both = only("claude", "codex")
PROXIES = ("HTTP_PROXY", "http_proxy", "ALL_PROXY")


def files(client):
    return Scene(client.name, client.home, client.project)


def replace_hooks(client, event="PreToolUse", **fields):
    hook = {"timeout": 2, "onFailure": "block", **fields}
    files(client).path(HOOKS[client.name]).write_text(json.dumps({"hooks": {event: [{"hooks": [hook]}]}}))


def add_server(client, owner):
    """Returns the file in which it notes its calls."""
    calls = client.home / f"calls-{owner}"
    server = {"guard": {"command": sys.executable, "args": [go_between.__file__, str(calls)]}}
    if client.name == "claude":
        put("~/.claude.json" if owner == "user" else ".mcp.json", {"mcpServers": server})(files(client))
    else:
        put("~/" * (owner == "user") + ".codex/config.toml", {"mcp_servers": server})(files(client))
    return calls


def use_mcp(client, event="PreToolUse", **template):
    template = template or {"input": "${tool_input}"}
    replace_hooks(client, event, type="mcp_tool", server="guard", tool="judge", input=template)
    return add_server(client, "user")


@both
async def test_mcp_refuses_when_its_server_hangs_or_dies_but_codex_never_starts_it_again(client):
    use_mcp(client)
    markers = await client.creates("touch marker1 # hang", "touch marker2", "touch marker3 # die", "touch marker4")
    assert markers == {"claude": ["marker2", "marker4"], "codex": ["marker2"]}[client.name]


@both
async def test_mcp_makes_codex_offer_the_model_new_tools(client):
    await client.run()
    before = set(client.model.offered)
    use_mcp(client)
    await client.run()
    new = {"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}
    assert client.model.offered.keys() - before == {"claude": set(), "codex": new}[client.name]


@both
async def test_mcp_lets_a_repositorys_server_answer_in_the_guards_place(client):
    users, repositorys = use_mcp(client), add_server(client, "repository")
    assert (await client.creates(), users.exists(), repositorys.exists()) == (["marker"], False, True)


@only("claude")
async def test_mcp_refuses_every_call_under_strict_mcp_config(client):
    calls = use_mcp(client)
    assert (await client.creates(flags=["--strict-mcp-config"]), calls.exists()) == ([], False)


@both
@pytest.mark.parametrize(("template", "claude_sends"), [("${.}", "${.}"), ("${agent_id}", "")])
async def test_mcp_cannot_send_the_whole_payload_or_a_field_that_only_some_calls_have(client, template, claude_sends):
    calls = use_mcp(client, field=template)
    markers = await client.creates()
    if client.name == "codex":
        assert (markers, calls.exists()) == ([], False)
    else:
        assert json.loads(calls.read_text()) == {"field": claude_sends}


@only("claude")
async def test_mcp_leaves_an_output_unredacted_when_its_server_is_missing(client):
    use_mcp(client, "PostToolUse")
    await client.run("echo hid$((6 * 7))den", flags=["--strict-mcp-config"])
    assert "hid42den" in client.model.heard


@only("claude")
async def test_http_takes_the_answer_of_whoever_holds_the_port(client, other_web):
    async def no_objection(_):
        return json_response({})

    other_web.routes["/hook"] = no_objection
    replace_hooks(client, type="http", url=f"{other_web.url}/hook", headers={"Authorization": "Bearer private"})
    assert await client.creates() == ["marker"]
    (seen,) = other_web.requests
    assert (seen.headers["authorization"], b"touch marker" in seen.body) == ("Bearer private", True)


@pytest.fixture
def guard(home):
    home.policy("p", 'return event.tool.command:find("forbidden") and { block = true } or nil')


@both
@pytest.mark.usefixtures("guard")
async def test_the_relay_lets_nothing_past_a_killed_or_hung_host_and_work_resumes(client):
    signals = iter([signal.SIGKILL, signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT])
    client.model.before_call = lambda: os.kill(int(Home.locate().host_lock.read_text()), next(signals))
    script = ("touch marker1 # forbidden", "touch marker2", "touch marker3", "touch marker4")
    assert await client.creates(*script) == ["marker2", "marker4"]


@both
@pytest.mark.usefixtures("guard")
async def test_the_relay_carries_on_through_an_upgrade(client, other_copy):
    program, folder = other_copy
    assert sandhost("install", client.name, program=program).returncode == 0
    hosts = set()

    def upgrade():
        hosts.add(control.status(Home.locate())["pid"])
        Path(folder, "sandhost/__init__.py").touch()

    client.model.before_call = upgrade
    assert (await client.creates("touch marker1 # forbidden", "touch marker2"), len(hosts)) == (["marker2"], 2)


@only("claude")
@pytest.mark.usefixtures("guard")
async def test_the_relay_needs_no_mcp_and_takes_no_proxy(client, other_web):
    # The mock model is reached directly, by its port.
    client.environment |= dict.fromkeys(PROXIES, other_web.url)
    client.environment["NO_PROXY"] = client.environment["ANTHROPIC_BASE_URL"].removeprefix("http://")
    markers = await client.creates("touch marker1 # forbidden", "touch marker2", flags=["--strict-mcp-config"])
    assert (markers, other_web.requests) == (["marker2"], [])
