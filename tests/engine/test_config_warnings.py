"""Nothing that the person has set up is off without a word."""

import json
import subprocess

import pytest

from tests.agents.calls import hook
from tests.support.events import kinds, shell
from tests.support.home import lua_policy, sandhost

BLOCK = lua_policy('return { block = true, reason = "mine" }')
STARLARK = 'policy = {"hooks": {"tool:permission": lambda event, ctx: {"block": True, "reason": "mine"}}}'
CALL = "claude-code/PreToolUse-Bash"


def is_blocked(answer):
    return answer.get("hookSpecificOutput", {}).get("permissionDecision") == "deny"


@pytest.mark.parametrize(("file", "source"), [("MINE.LUA", BLOCK), ("Mine.Star", STARLARK)])
def test_letter_case_makes_no_difference(home, file, source):
    name, suffix = file.split(".")
    (home.policies / file).write_text(source)
    cases = (
        'return { { command = "ls", expect = "block" } }'
        if source == BLOCK
        else 'cases = [{"command": "ls", "expect": "block"}]'
    )
    (home.policies / f"{name}.TEST.{suffix}").write_text(cases)
    assert is_blocked(answer := hook(home, CALL)) and "systemMessage" not in answer
    assert sandhost("test", name).stdout == "1 passed, 0 failed\n"


@pytest.mark.parametrize(
    "file",
    [
        *(f"sandhost/policies/{name}" for name in ("mine.lua.txt", "mine.starlark", "team/mine.lua", "mine.lua ")),
        *("sandhost/mine.lua", "project/.sandhost/mine.lua", "project/.sandhost/policy/mine.lua"),
    ],
)
def test_a_file_that_is_not_loaded_is_named_with_the_command_that_mends(home, tmp_path, file):
    (project := tmp_path / "project").mkdir()
    (path := tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(STARLARK if "star" in file else BLOCK)
    first, second = (hook(home, CALL, cwd=str(project)) for _ in range(2))
    assert (f"{path} is not loaded" in first["systemMessage"], second) == (True, {})
    assert f"{path} is not loaded" in sandhost("list", cwd=project).stdout
    doctor = sandhost("doctor", cwd=project)
    (failure,) = (line for line in doctor.stdout.splitlines() if line.startswith("FAIL"))
    subprocess.run(failure.split("`")[-2], shell=True, check=True)
    assert (doctor.returncode, is_blocked(hook(home, CALL, cwd=str(project)))) == (1, True)


def test_what_belongs_in_the_folder_is_not_named(home):
    home.policy("mine", "")
    for file in (
        "README.md",
        "mine.lua.bak",
        "mine.lua~",
        ".luarc.json",
        "lib/util.lua",
        "tests/a.test.lua",
        ".git/x.lua",
    ):
        (path := home.policies / file).parent.mkdir(exist_ok=True)
        path.write_text("")
    assert hook(home, CALL) == {}
    (home.policies / "tests/new.lua").write_text("")
    assert "new.lua is not loaded" in hook(home, CALL)["systemMessage"]


@pytest.mark.parametrize("start", ["warm", "cold"])
async def test_a_link_whose_target_moved_is_a_load_fault(home, open_host, tmp_path, start):
    home.policy("mine", 'if event.tool.command == "mine" then return { block = true } end')
    home.configure(policies={"shell-guard": {"enabled": True}})
    home.policies.symlink_to(home.policies.rename(tmp_path / "dotfiles"))
    host = await open_host()
    (tmp_path / "dotfiles").rename(tmp_path / "moved")
    await host.refresh()
    if start == "cold":
        host = await open_host()
    decisions = [await host.decide(shell(command)) for command in ("ls", "git reset --hard", "mine")]
    assert [each.verdict for each in decisions] == ["ask", "block", "block" if start == "warm" else "ask"]
    assert (kinds(decisions[0]), "dotfiles, which does not exist" in decisions[0].reason) == (["load"], True)
    assert sandhost("doctor").returncode == 1


def test_a_table_for_no_policy_is_named(home):
    home.policy("mine", "")
    home.configure(policies={"mien": {"on_fault": "block"}})
    doctor = sandhost("doctor")
    for text in (hook(home, CALL)["systemMessage"], sandhost("list").stdout, doctor.stdout):
        assert 'unknown policy "mien"; did you mean "mine"?' in text
    assert doctor.returncode == 1


@pytest.mark.parametrize("start", ["warm", "cold"])
@pytest.mark.parametrize("change", ["empty", "delete", "disable"])
def test_the_person_is_told_when_no_guard_is_left(home, start, change):
    sandhost("enable", "shell-guard")
    assert hook(home, CALL) == {}
    if start == "cold":
        sandhost("stop")
    config = home.root / "config.toml"
    {"empty": lambda: config.write_text(""), "delete": config.unlink}.get(
        change, lambda: sandhost("disable", "shell-guard")
    )()
    assert "no guard is active" in hook(home, CALL)["systemMessage"]
    assert hook(home, CALL) == {}
    sandhost("stop")
    assert hook(home, CALL) == {}


def test_and_when_the_default_guards_go_with_the_config(home):
    home.policy("mine", "")
    sandhost("enable", "shell-guard", "secrets")
    hook(home, CALL)
    sandhost("disable", "secrets")
    assert hook(home, CALL) == {}
    (home.root / "config.toml").unlink()
    assert "sandhost enable shell-guard" in hook(home, CALL)["systemMessage"]


async def test_one_sessions_input_rests_a_policy_for_no_other(home, open_host):
    body = 'while event.tool.command == "spin" do end return { block = true, reason = "seen" }'
    home.policy("p", {"tool:permission": body, "tool:post": body}, limits={"cpu_ms": 20})
    host = await open_host()
    for _ in range(5):
        assert kinds(await host.decide(shell("spin", "hostile"))) == ["cpu"]
    after = shell("ls", "other")
    after.hook, after.event = "tool:post", after.event["toolCall"]
    assert json.dumps((await host.decide(after)).to_json()) == '{"verdict": "block", "policy": "p", "reason": "seen"}'
