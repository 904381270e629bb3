"""`ctx.inspect`, `ctx.keep` and `ctx.read`, as a policy sees them."""

import json

import pytest

from sandhost import Event, Script, define_transformer
from sandhost.disk.copies import Copies
from sandhost.home import Home
from tests.disk.project import Project
from tests.support.events import kinds
from tests.support.home import lua_policy, sandhost

ASKED = ["inspect", "keep", "read:docs/*.md", "read:~/notes/**"]


def in_lua(grants):
    body = """
    local json = require "sandhost.json"
    local call = json.decode(event.tool.command)
    ctx.notify("info", json.encode(ctx[call[1]](call[2], call[3])))"""
    return Script("p.lua", lua_policy(body, ASKED), grants=grants)


def in_starlark(grants):
    source = f"""load("sandhost/json", "json")
def hook(event, ctx):
    call = json.decode(event["tool"]["command"])
    ctx.notify("info", json.encode(getattr(ctx, call[0])(*call[1:])))
policy = {{"permissions": {ASKED}, "hooks": {{"tool:permission": hook}}}}"""
    return Script("p.star", source, grants=grants)


def in_python(grants):
    async def hook(event, ctx):
        name, *arguments = json.loads(event["tool"]["command"])
        ctx.notify("info", json.dumps(await getattr(ctx, name)(*arguments)))

    return define_transformer({"tool:permission": hook})


async def call(project, *arguments, **fields):
    """The result, or the fault's message."""
    event = Event.shell(json.dumps(arguments), project.session, project.root, project.home)
    for name, value in fields.items():
        setattr(event, name, value)
    decision = await project.host.decide(event)
    await project.send("turn:end")
    return decision.faults[0].message if decision.faults else json.loads(decision.messages[0].text)


@pytest.fixture
def with_policy(open_host, tmp_path):
    async def make(policy=in_lua, grants=ASKED, **files):
        made = Project(await open_host([policy(grants)]), tmp_path, **files)
        await made.tick()
        return made

    return make


@pytest.mark.parametrize("policy", [in_lua, in_starlark, in_python])
async def test_each_language_has_the_three_calls(with_policy, policy):
    committed = {"docs/a.md": "\ufeffone\r\n", "docs/b.md": "two"}
    made = await with_policy(policy, committed=committed, ignore="*.bin dist", links={"link": "docs"})
    made.write({"docs/b.md": "three", "docs/c.bin": "four", "docs/dist/a.js": ""}, "")
    await made.tick()
    root = str(made.root)
    place = {"repository": root, "branch": "main"}

    result = await call(made, "inspect", ["docs", {"path": "link", "count": False}, "absent*"])
    assert result["paths"] == [
        {"path": f"{root}/docs", "real": f"{root}/docs", "exists": True, "type": "folder", **place}
        | {"size": 17, "committed": 1, "before": 2, "output": 1, "ignored": 2, "uncommittedSize": 9}
        | {"examples": [f"{root}/docs/b.md", f"{root}/docs/c.bin"]},
        {"path": f"{root}/link", "real": f"{root}/link", "exists": True, "type": "link", **place}
        | {"target": f"{root}/docs"},
        {"path": f"{root}/absent*", "real": f"{root}/absent*", **place},
    ]
    assert await call(made, "read", "docs/a.md") == {"ok": True, "text": "one\r\n"}
    assert await call(made, "read", "docs/b.md", {"committed": True}) == {"ok": True, "text": "two"}
    assert await call(made, "keep", ["docs"]) == {"ok": True, "id": "1"}
    (copy,) = json.loads(made.undo("--list", "--json").stdout)
    assert (copy["files"], copy["bytes"]) == ([f"{root}/docs/b.md", f"{root}/docs/c.bin"], 9)


async def test_a_read_stays_within_its_grant(with_policy, home):
    links = {"docs/out.md": "secret.txt", "docs/in.md": "docs/a.md", "alias": "docs"}
    files = "docs/a.md docs/deep/b.md docs/C.MD secret.txt ~/notes/a/b ~/other"
    made = await with_policy(before=files, links=links)
    made.shell("mkfifo docs/pipe.md; mkdir docs/folder.md; truncate -s 2M docs/large.md")
    for path in ("docs/a.md", "docs/in.md", "alias/a.md", "~/notes/a/b", str(made.path("docs/a.md"))):
        assert (await call(made, "read", path))["text"].startswith("the person's"), path
    for path in ("secret.txt", "absent.txt", "docs/../secret.txt", "docs/deep/b.md", "docs/C.MD", "~/other"):
        assert "is not in the policy's permissions" in await call(made, "read", path), path
    errors = {
        "out": "it leads outside what was granted",
        "pipe": "it is not a regular file",
        "folder": "it is not a regular file",
        "large": "it is larger than 1 MiB",
        "absent": "No such file or directory",
    }
    for name, error in errors.items():
        assert (await call(made, "read", f"docs/{name}.md"))["error"] == f'"docs/{name}.md": {error}'


async def test_no_grant_reads_sandhosts_own_files(open_host, home, tmp_path):
    home.configure(log={})
    body = f'return {{ block = true, reason = ctx.read("{home.root}/config.toml").error }}'
    host = await open_host([Script("p.lua", lua_policy(body, ["read:/**"]), grants=["read:/**"])])
    assert (await Project(host, tmp_path).judge("ls")).reason.endswith("it is one of sandhost's own files")


async def test_each_call_needs_its_own_grant_and_keep_tells_nothing(with_policy):
    made = await with_policy(grants=["keep"], before="docs/a.md")
    assert '"inspect" is not granted' in await call(made, "inspect", ["docs"])
    assert '"read:docs/*.md" is not granted' in await call(made, "read", "docs/a.md")
    assert await call(made, "keep", ["docs"]) == await call(made, "keep", ["absent"]) == {"ok": True}


async def test_wrong_arguments_are_named(with_policy):
    made = await with_policy()
    assert "must be a string or a selection: Expected `str`" in await call(made, "inspect", [5])
    assert "unknown field `folow`" in await call(made, "keep", [{"path": "a", "folow": True}])
    assert "at most 5000 paths" in await call(made, "inspect", ["a"] * 5001)


async def test_a_dry_run_keeps_nothing(with_policy):
    made = await with_policy(before="a.txt")
    assert await call(made, "keep", ["a.txt"], dry_run=True) == {"ok": True}
    assert Copies(Home.locate().undo).newest_first() == []


async def test_a_folder_on_another_machine_is_no_fault(open_host):
    decision = await (await open_host([in_lua(ASKED)])).decide(Event.shell('["inspect", ["a"]]', "s", "/no/such"))
    result = {"ok": False, "unavailable": True, "error": "the session's folder is not on this machine"}
    assert (kinds(decision), json.loads(decision.messages[0].text)) == ([], result)


def test_only_the_bundled_guards_hold_them_without_a_grant(home, tmp_path):
    made = Project(None, tmp_path, "src/a.py")
    home.configure(policies={"shell-guard": {"enabled": True}})
    home.policy("mine", "", ["inspect"], grants=[])
    held = {policy["name"]: policy for policy in json.loads(sandhost("list", "--json").stdout)}
    assert (held["shell-guard"]["lacks"], held["mine"]["lacks"]) == ([], ["inspect"])
    assert sandhost("check", "rm -rf src", cwd=made.root).stdout.startswith("continue")
    line = {"hook": "tool:permission", "cwd": str(made.root), "event": Event.shell("rm -rf src").event}
    assert json.loads(sandhost("run", "shell-guard", stdin=json.dumps(line)).stdout)["verdict"] == "block"
