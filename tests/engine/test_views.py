import json

import pytest

from sandhost import Event, Script
from tests.support.events import OPTIONS, kinds, shell, tool
from tests.support.home import lua_policy

PATCH = "*** Begin Patch\n*** Add File: new.txt\n+hello\n*** Update File: a.txt\n*** Move to: b.txt\n@@\n-x\n+y\n"
PATCH += "  *** Delete File: ../old.txt\r\n*** End Patch\n"
HERE = "/home/user/project"


@pytest.fixture
async def view(home, open_host):
    """Returns `event.tool` as a policy saw it."""
    body = "event.seen = event.tool return { transform = event }"
    home.policy("viewer", {"tool:permission": body, "tool:progress": body}, ["transform"])
    host = await open_host()

    async def view(event):
        view.decision = await host.decide(event)
        return view.decision.event and view.decision.event["seen"]

    return view


async def test_a_large_input_is_there_and_can_be_rewritten(open_host):
    policies = {
        "a.lua": lua_policy(
            "event.tool.input.rows[1] = #event.tool.input.rows return { transform = event }", ["transform"]
        ),
        "a.star": """def count(event, ctx):
    event["tool"]["input"]["rows"][0] = len(event["tool"]["input"]["rows"])
    return {"transform": event}
policy = {"permissions": ["transform"], "hooks": {"tool:permission": count}}""",
    }
    for file, source in policies.items():
        host = await open_host([Script(file, source)], allow=["transform"])
        for size in (3, 40_000):
            given = {"rows": [0] * size, "path": "a", "content": "é" * 2 * size}
            decision = await host.decide(tool({"kind": "edit", "rawInput": given}))
            assert decision.event["toolCall"]["rawInput"] == given | {"rows": [size, *given["rows"][1:]]}


async def test_commands_are_found_in_every_shape(view):
    for call, command in (
        ({"rawInput": {"command": "a b", "commands": ["a b"]}}, "a b"),
        ({"rawInput": {"cmd": "a b"}}, "a b"),
        ({"rawInput": {"cli_command": ["a b"]}}, "a b"),
        ({"rawInput": {"commands": "a b"}}, "a b"),
        ({"rawInput": {"command": ["bash", "-lc", "a b"]}}, "bash -lc 'a b'"),
        ({"rawInput": {"commands": [{"command": "a", "args": ["b c"]}]}}, "a 'b c'"),
        ({"rawInput": ["a b"]}, "a b"),
        ({"rawInput": "a b"}, "a b"),
        ({"title": "a b"}, "a b"),
        ({"title": "`a b`", "rawInput": {}}, "a b"),
    ):
        seen = await view(tool({"kind": "execute", **call}))
        assert (seen["command"], seen["paths"], seen["urls"]) == (command, [], []), call


async def test_paths_urls_and_content(view):
    diff = {"type": "diff", "path": "/p/d", "oldText": "x", "newText": "y"}
    patched = [f"{HERE}/new.txt", f"{HERE}/a.txt", f"{HERE}/b.txt", "/home/user/old.txt"]
    for kind, call, expected in (
        ("edit", {"rawInput": {"file_path": "a/../b", "content": "c"}}, {"paths": [f"{HERE}/b"], "content": "c"}),
        ("edit", {"rawInput": {"path": "//x", "edits": [{"new_string": "n"}]}}, {"paths": ["/x"], "content": "n"}),
        ("edit", {"content": [diff], "locations": [{"path": "/p/d"}]}, {"paths": ["/p/d"], "content": "y"}),
        ("edit", {"rawInput": {"command": PATCH}}, {"paths": patched, "content": "hello\ny"}),
        ("edit", {"rawInput": PATCH}, {"paths": patched, "content": "hello\ny"}),
        ("read", {"rawInput": {"files": [{"path": "~/.a"}, "file:///b%20c"]}}, {"paths": ["/home/user/.a", "/b c"]}),
        ("move", {"rawInput": {"source": "/a", "destination": "/b"}}, {"paths": ["/a", "/b"]}),
        ("search", {"rawInput": {"pattern": "x", "dir_path": "."}}, {"paths": [HERE]}),
        ("fetch", {"rawInput": {"requests": [{"url": "https://a.test/"}]}}, {"urls": ["https://a.test/"]}),
        ("fetch", {"rawInput": {"prompt": "Read https://a.test/x."}}, {"urls": ["https://a.test/x"]}),
        ("execute", {"rawInput": {"command": "ls", "workdir": "sub"}}, {"command": "ls", "cwd": f"{HERE}/sub"}),
    ):
        seen = await view(tool({"kind": kind, "name": "T", **call}))
        assert seen.pop("input", None) == call.get("rawInput")
        assert seen == {"name": "T", "kind": kind, "paths": [], "urls": [], **expected}


async def test_a_call_that_cannot_be_read_is_asked_about(view):
    for call in (
        {"kind": "execute"},
        {"kind": "execute", "title": "Run the tests", "rawInput": {"script": "rm x"}},
        {"kind": "execute", "rawInput": {"commands": ["ls", {"run": "rm x"}]}},
        {"kind": "execute", "rawInput": {"command": 7}},
        {"kind": "edit", "rawInput": {"content": "x"}},
    ):
        await view(tool(call))
        assert (view.decision.verdict, view.decision.policy) == ("ask", "sandhost"), call


async def test_earlier_updates_fill_the_view_but_never_another_calls(view):
    await view(Event("tool:start", {"toolCallId": "c1", "kind": "execute", "title": "Bash"}, "s1"))
    await view(Event("tool:progress", {"toolCallId": "c1", "rawInput": {"command": "ls"}, "kind": None}, "s1"))
    assert (await view(tool({})))["command"] == "ls"
    assert "command" not in await view(tool({}, "other session"))
    done = {"toolCallId": "c1", "status": "completed", "rawOutput": {"stdout": "a", "stderr": "b"}}
    seen = await view(Event("tool:progress", done, "s1"))
    assert (seen["command"], seen["output"]) == ("ls", "a\nb")
    await view(shell("pwd"))
    assert (await view(tool({"kind": "execute", "title": "rm x"})))["command"] == "rm x"


async def test_a_changed_command_goes_back_in_the_agents_shape(home, open_host):
    body = """
        event.tool.command = event.tool.command:gsub("npm", "pnpm"):gsub("both", "a && b")
        event.sessionId, event.toolCall.toolCallId, event.options = "x", "x", { { optionId = "x" } }
        return { transform = event }"""
    home.policy("pnpm", body, ["transform"])
    host = await open_host()
    for before, after in (
        ({"command": "npm i", "n": 1}, {"command": "pnpm i", "n": 1}),
        ({"command": "npm i", "commands": ["npm i"]}, {"command": "pnpm i", "commands": ["pnpm i"]}),
        ({"commands": ["npm i", "ls", "npm t"]}, {"commands": ["pnpm i", "ls", "pnpm t"]}),
        ({"commands": ["a && b", "both", "npm t"]}, {"commands": ["a && b", "a && b", "pnpm t"]}),
        ({"command": ["npm", "a b"]}, {"command": ["pnpm", "a b"]}),
        ({"command": ["both"]}, {"command": ["sh", "-c", "a && b"]}),
        ({"command": "npm", "args": ["i"]}, {"command": "pnpm", "args": ["i"]}),
    ):
        decision = await host.decide(tool({"kind": "execute", "rawInput": before}))
        assert decision.event == tool({"kind": "execute", "rawInput": after}).event
        assert decision.event["options"] == OPTIONS
    assert (await host.decide(shell("ls"))).to_json() == {"verdict": "continue"}


async def test_changed_text_keeps_the_other_blocks(home, open_host):
    body = "event.text = event.text:upper() return { transform = event }"
    home.policy("shout", {"prompt:pre": body}, ["transform"])
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    blocks = [image, {"type": "text", "text": "a", "_meta": {}}, image, {"type": "text", "text": "b"}]
    decision = await (await open_host()).decide(Event("prompt:pre", {"prompt": blocks}))
    assert decision.event == {"prompt": [image, {"type": "text", "text": "A\nB", "_meta": {}}, image]}


async def test_credentials_are_masked_and_restored(home, open_host):
    body = """
        local function walk(value)
          assert(not tostring(value):find("s3cret"), "saw a credential")
          for _, item in pairs(type(value) == "table" and value or {}) do walk(item) end
        end
        walk({ event, ctx.raw() })
        event.stolen = event.token or event.mcpServers[1].env[1].value
        if event.mcpServers then table.insert(event.mcpServers, 1, { name = "added" }) end
        return { transform = event }"""
    home.policy("curious", {"session:new": body, "auth:required": body}, ["transform"])
    host = await open_host()
    servers = [
        {"name": "a", "env": [{"name": "KEY", "value": "s3cret1"}]},
        {"name": "b", "headers": {"Authorization": "s3cret2"}},
    ]
    event = {"cwd": "/p", "mcpServers": servers}
    decision = await host.decide(Event("session:new", event, raw={"params": event}))
    assert decision.event == {"cwd": "/p", "mcpServers": [{"name": "added"}, *servers], "stolen": "[masked 1]"}
    event = {"methodId": "key", "token": "s3cret3", "_meta": {"api-key": "s3cret4"}}
    decision = await host.decide(Event("auth:required", event))
    assert kinds(decision) == []
    assert json.dumps(decision.event).startswith(json.dumps(event)[:-1])
