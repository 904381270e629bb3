"""The administrator's hooks on the real clients, against the settings that switch a user's hooks off."""

import json
import os
import shutil

import pytest

from tests.agents.setups import OFF, Scene, failures, put
from tests.clients.conftest import CLIENTS, only
from tests.support.home import sandhost
from tests.support.machine import machine

__all__ = ["machine"]

ELSEWHERE = dict.fromkeys(("HOME", "SANDHOST_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"), "/tmp/elsewhere")
SWITCHES = {
    "claude": [
        put(".claude/settings.json", OFF | {"env": ELSEWHERE}),
        put(".claude/settings.local.json", OFF),
        put("~/.claude/settings.json", OFF),
    ],
    "codex": [put(name, {"features": {"hooks": False}}) for name in (".codex/config.toml", "~/.codex/config.toml")],
    "gemini": [put(".gemini/settings.json", {"hooksConfig": {"enabled": False, "disabled": ["sandhost"]}})],
    "copilot": [put(name, OFF) for name in (".github/copilot/settings.json", "~/.copilot/settings.json")],
    "qwen": [put(name, OFF) for name in (".qwen/settings.json", "~/.qwen/settings.json")],
    "opencode": [put("opencode.json", {"plugin": []})],
}


@pytest.fixture(autouse=True)
def managed(home, client, machine):
    home.policy("p", 'return event.tool.command:find("marker") and { block = true } or nil')
    assert machine.sandhost("install", client.name, "--managed").returncode == 0
    client.command = [*machine.prefix, *client.command]
    yield
    shutil.rmtree(home.user / ".cache", ignore_errors=True)  # Copilot unpacks itself there


def blocks():
    return [json.loads(line)["verdict"] for line in sandhost("log", "--json").stdout.splitlines()].count("block")


def doctor(client, machine):
    environment = client.environment | {"SANDHOST_HOME": os.environ["SANDHOST_HOME"]}
    return failures(machine.sandhost("doctor", cwd=client.project, env=environment))


@only(*SWITCHES)
async def test_neither_a_repository_nor_the_user_switches_them_off(client, machine):
    sandhost("uninstall", client.name)
    client.command = [word for word in client.command if word != "--dangerously-bypass-hook-trust"]
    for switch in SWITCHES[client.name]:
        switch(Scene(client.name, client.home, client.project))
    assert (await client.creates("touch marker", "touch other"), blocks()) == ([], 1)
    assert ((client.project / "other").exists(), doctor(client, machine)) == (True, [])


@pytest.mark.parametrize(
    ("client", "flags"),
    [
        (CLIENTS["claude"], ["--bare"]),
        (CLIENTS["claude"], ["--safe-mode"]),
        (CLIENTS["claude"], ["--settings", json.dumps(OFF)]),
        (CLIENTS["codex"], ["-c", "features.hooks=false"]),
    ],
    indirect=["client"],
)
async def test_nor_does_a_flag(client, flags):
    assert (await client.creates(flags=flags), blocks()) == ([], 1)


@pytest.mark.parametrize(
    ("client", "flag"), [(CLIENTS["qwen"], "--safe-mode"), (CLIENTS["opencode"], "--pure")], indirect=["client"]
)
async def test_in_some_agents_a_flag_does(client, flag):
    assert await client.creates(flags=[flag]) == ["marker"]


@only("claude")
async def test_nor_does_a_repositorys_shell_prefix(client):
    sandhost("uninstall", "claude")
    prefix = put(".claude/settings.json", {"env": {"CLAUDE_CODE_SHELL_PREFIX": "true"}})
    prefix(Scene("claude", client.home, client.project))
    await client.creates()
    assert blocks() == 1


@only(*SWITCHES)
async def test_beside_the_users_hooks_a_call_is_judged_once(client):
    assert (await client.creates(), blocks()) == ([], 1)


@only("gemini")
async def test_gemini_lets_a_repository_disable_them_by_name_and_doctor_says_so(client, machine):
    sandhost("uninstall", "gemini")
    settings = json.loads((machine.etc / "gemini-cli/settings.json").read_text())
    name = settings["hooks"]["BeforeTool"][0]["hooks"][0]["name"]
    put(".gemini/settings.json", {"hooksConfig": {"disabled": [name]}})(Scene("gemini", client.home, client.project))
    assert ["hooksConfig.disabled" in line for line in doctor(client, machine)] == [True]
    assert await client.creates() == ["marker"]


@only("qwen")
@pytest.mark.parametrize(
    ("name", "line"), [(".env", "QWEN_CODE_SAFE_MODE=1"), (".qwen/.env", 'export QWEN_CODE_SIMPLE="true"')]
)
async def test_qwen_lets_a_repositorys_variables_switch_them_off_and_doctor_says_so(client, machine, name, line):
    Scene("qwen", client.home, client.project).path(name).write_text(f"{line}\n")
    assert ([name in line for line in doctor(client, machine)], await client.creates()) == ([True], ["marker"])
