"""`ctx.project` and `ctx.can`."""

import json
import subprocess
import uuid

import pytest

from sandhost import Event, Script, define_transformer
from tests.agents.calls import hook
from tests.support.home import lua_policy, sandhost

TELL = 'return { block = true, reason = tostring(ctx.project.root) .. " " .. tostring(ctx.project.branch) }'
STARLARK = """
def tell(event, ctx):
    return {"block": True, "reason": "%s %s %s" % (ctx.project.root, ctx.project.branch, ctx.can.ask)}
policy = {"hooks": {"tool:permission": tell}}
"""


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project/src").mkdir(parents=True)
    git(tmp_path / "project", "init", "-b", "main")
    git(tmp_path / "project", "commit", "--allow-empty", "-m", "first")
    return tmp_path / "project"


async def told(host, cwd, session="s", home=None):
    return (await host.decide(Event.shell("ls", session, cwd, home))).reason


async def test_the_root_is_fixed_by_the_first_event_and_outlasts_the_host(home, open_host, root):
    home.policy("p", TELL)
    host = await open_host()
    assert [await told(host, cwd) for cwd in (root / "src", "/etc")] == [f"{root} main"] * 2
    await host.close()
    host = await open_host()
    assert [await told(host, "/etc", session) for session in ("s", uuid.uuid4())] == [f"{root} main", "/etc nil"]


async def test_events_that_name_no_session_share_no_root(home, open_host):
    host = await open_host([home.policy("p", TELL)])
    assert [await told(host, cwd, "default") for cwd in ("/a", "/b/", None)] == ["/a nil", "/b nil", "nil nil"]


async def test_the_branch_is_that_of_the_moment(home, open_host, root, tmp_path):
    host = await open_host([home.policy("p", TELL)])
    for change, branch in ((["switch", "-c", "fix/é"], "fix/é"), (["switch", "--detach"], "nil")):
        git(root, *change)
        assert await told(host, root) == f"{root} {branch}"
    git(root, "worktree", "add", "-b", "side", tmp_path / "tree")
    assert await told(host, tmp_path / "tree", "other") == f"{tmp_path / 'tree'} side"

    (new := tmp_path / "new").mkdir()
    assert await told(host, new, "new") == f"{new} nil"
    git(new, "init", "-b", "trunk")
    assert await told(host, new, "new") == f"{new} trunk"


async def test_what_is_not_a_projects_repository(home, open_host, root, tmp_path):
    host = await open_host([home.policy("p", TELL)])
    (tmp_path / "hollow/.git").mkdir(parents=True)
    (below := tmp_path / "hollow/below").mkdir()
    assert await told(host, below, "hollow") == f"{below} nil"
    assert await told(host, root / "src", "home", home=root) == f"{root / 'src'} main"
    # Tool calls spell their paths through the link, so the root must too.
    (link := tmp_path / "link").symlink_to(root)
    assert await told(host, link / "src", "link") == f"{link} main"


async def test_starlark_and_python_see_the_same(open_host, root):
    def tell(event, ctx):
        return {"block": True, "reason": f"{ctx.project.root} {ctx.project.branch} {ctx.can.ask}"}

    for policy in (Script("p.star", STARLARK), define_transformer({"tool:permission": tell})):
        assert await told(await open_host([policy]), root / "src") == f"{root} main True"


def test_an_event_line_may_carry_the_project(home):
    def run(*lines):
        call = {"hook": "tool:permission", "event": Event.shell("ls").event}
        done = sandhost("run", home.policy("p", TELL), stdin="\n".join(json.dumps(call | line) for line in lines))
        return [json.loads(line)["reason"] for line in done.stdout.splitlines()]

    assert run({"cwd": "/a"}, {"cwd": "/b"}, {"cwd": "/b", "session": "s"}) == ["/a nil", "/a nil", "/b nil"]
    assert run({"cwd": "/a/b", "project": "/a"}, {"cwd": "/c"}) == ["/a nil"] * 2
    assert run({"project": {"root": "/a", "branch": "main"}, "session": "s"}) == ["/a main"]


def test_can_is_what_the_agent_honours_for_this_event(home):
    body = 'return { block = true, reason = ("%s %s %s %s"):format(can.ask, can.rewrite, can.redact, can.resume) }'
    home.policy("p", dict.fromkeys(("tool:permission", "prompt:pre"), f"local can = ctx.can {body}"))
    for name, can in {
        "claude-code/PreToolUse-Bash": "true true true false",
        "claude-code/UserPromptSubmit": "false false false false",
        "codex/PreToolUse-Bash": "false true true false",
        "sypha/PreToolUse-execute_command": "false false false false",
    }.items():
        assert can in json.dumps(hook(home, name))


def test_a_test_case_can_mock_both(home):
    home.write("p", lua_policy(f"if not ctx.can.ask then {TELL} end"))
    cases = """return {
      { command = "ls", expect = "continue" },
      { can = { ask = false }, steps = { { command = "ls", cwd = "/etc", reason = "/home/user/project nil" } } },
      { command = "ls", can = { ask = false }, project = { root = "/p", branch = "main" }, reason = "/p main" },
    }"""
    home.write("p.test", cases)
    assert sandhost("test", "p").stdout == "3 passed, 0 failed\n"
