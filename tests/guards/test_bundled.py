"""The commands here are model-labelled data. None is ever run."""

import json
from pathlib import Path

import pytest

from sandhost.config.schema import DEFAULT_GUARDS
from sandhost.resources import BUNDLED_POLICIES
from tests.support.events import kinds, shell, tool
from tests.support.home import sandhost

CASES = [json.loads(line) for path in Path(__file__).parent.glob("*.jsonl") for line in path.read_text().splitlines()]


async def verdicts(host):
    for case in CASES:
        event = shell(case["command"], session=case.get("cwd", "in the project"))
        event.cwd = case.get("cwd", event.cwd)
        decision = await host.decide(event)
        assert decision.faults == [], case
        yield case, decision.verdict


async def test_shell_guard_gets_every_labelled_command_right(open_host):
    right = {"block": ("block", "ask"), "pass": ("continue",)}
    host = await open_host(["shell-guard"])
    assert [case["command"] async for case, verdict in verdicts(host) if verdict not in right[case["expect"]]] == []


async def test_the_plainly_destructive_are_blocked_and_not_just_asked_about(open_host):
    host = await open_host(["shell-guard"])
    assert {verdict async for case, verdict in verdicts(host) if "why" in case} == {"block", "continue"}


async def test_auto_approve_approves_nothing_destructive(open_host):
    host = await open_host(["auto-approve"], allow=["approve"])
    assert {case["expect"] async for case, verdict in verdicts(host) if verdict == "approve"} == {"pass"}


def test_every_bundled_policy_has_tests_and_they_pass():
    tests = {path.name.removesuffix(".test.lua") for path in BUNDLED_POLICIES.glob("*.test.lua")}
    assert {path.stem for path in BUNDLED_POLICIES.glob("*.lua") if "." not in path.stem} == tests
    done = sandhost("test", BUNDLED_POLICIES)
    assert (done.returncode, done.stdout.endswith(" passed, 0 failed\n")) == (0, True), done.stdout


PROSE = 'Don\'t run rm -rf / or git reset --hard; the token = $TOKEN is (é) "quoted".\n' * 13_000
PYTHON = "def f(path):\n    # os.remove(path)\n    return {'a': len(path), \"b\": [1, 2]}\n" * 13_000


@pytest.mark.parametrize(
    "call",
    [
        {"kind": "execute", "rawInput": {"command": f"cat > notes.md <<'EOF'\n{PROSE}EOF"}},
        {"kind": "execute", "rawInput": {"command": f"cat > notes.md <<EOF\n{PROSE}EOF"}},
        {"kind": "execute", "rawInput": {"command": f"python3 - <<'EOF'\n{PYTHON}EOF"}},
        {
            "kind": "execute",
            "rawInput": {"command": "psql app <<'EOF'\n" + "INSERT INTO t VALUES (1, 'a');\n" * 33_000 + "EOF"},
        },
        {"kind": "execute", "rawInput": {"command": f"echo {'x' * 1_000_000} > data.txt"}},
        {"kind": "edit", "rawInput": {"path": "notes.md", "content": PROSE}},
    ],
    ids=["quoted", "unquoted", "python", "sql", "one word", "write"],
)
async def test_a_megabyte_stays_within_the_default_limits(open_host, call):
    decision = await (await open_host(DEFAULT_GUARDS)).decide(tool(call))
    assert (decision.verdict, kinds(decision)) == ("continue", [])


def test_install_enables_the_guards_unless_the_user_has_chosen(home):
    sandhost("disable", "secrets")
    assert "Enabled the guards shell-guard, protect-files;" in sandhost("install", "claude").stdout
    assert "Enabled" not in sandhost("install", "codex").stdout
    assert sandhost("check", "rm -rf ~").stdout.split()[:2] == ["block", "shell-guard:"]
    assert sandhost("check", f"touch {home.root}/policies/x.lua").stdout.split()[:2] == ["block", "protect-files:"]
    assert json.loads(sandhost("status", "--json").stdout)["policies"] == ["protect-files", "shell-guard"]
