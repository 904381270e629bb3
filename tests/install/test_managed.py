"""`install --managed`, in a scratch /etc."""

import json
import os
import stat
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.install.hooklines import EACH_USERS_HOME
from sandhost.install.managed import ManagedInstallation
from sandhost.install.ownership import why_changeable
from sandhost.relay import control
from sandhost.relay.client import usual_folders
from tests.agents.calls import SHELL_CALLS, is_denial, recorded, send
from tests.agents.setups import failures
from tests.support.home import SANDHOST, sandhost

CLAUDE = "claude-code/managed-settings.json"
THEIR_HOOK = {"hooks": [{"type": "command", "command": "audit"}]}


def gate(path):
    return json.loads(path.read_text())["hooks"]["PreToolUse"][-1]["hooks"][0]["command"]


def shell_call(command):
    return recorded(SHELL_CALLS["claude"], tool_input={"command": command})


@pytest.fixture
def user(tmp_path):
    """Makes the environment of someone who has never run sandhost."""
    homes = []

    def user(name, **variables):
        (folder := tmp_path / name).mkdir()
        homes.append(Home(*map(Path, usual_folders(str(folder)))))
        return {"PATH": os.environ["PATH"], "HOME": str(folder), **variables}

    yield user
    for home in homes:
        control.stop(home)


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        ("claude", "a.json", json.dumps({"model": "x", "hooks": {"PreToolUse": [THEIR_HOOK]}}, indent=4) + "\n"),
        ("gemini", "a.json", '{\n  // ours\n  "hooksConfig": {\n    "notifications": false\n  }\n}\n'),
        ("gemini", "a.json", '{\n  "hooksConfig": {\n    "enabled": true\n  }\n}\n'),
        ("qwen", "a.json", '{\n  "model": "ours"\n}\n'),
        ("codex", "a.toml", '# ours\nallowed_sandbox_modes = ["read-only"]\n'),
        ("codex", "a.toml", "[features]\r\napps = false # no\r\n\r\n[other]\r\nx = 1\r\n"),
        ("codex", "a.toml", "features.apps = false\nx = 1\n"),
        ("codex", "a.toml", "[features]\nhooks = true\n"),
        (
            "codex",
            "a.toml",
            '[hooks]\nmanaged_dir = "/h"\n\n[[hooks.PreToolUse]]\nmatcher = "Bash"\n\n'
            '[[hooks.PreToolUse.hooks]]\ntype = "command"\ncommand = "audit"\n',
        ),
    ],
)
def test_the_administrators_settings_stay_and_come_back(tmp_path, agent, name, text):
    (path := tmp_path / name).write_bytes(text.encode())
    path.chmod(0o640)
    place = ManagedInstallation(agent, path, "managed")
    assert [each.install(EACH_USERS_HOME) for each in (place, place._replace())] == [True, False]
    assert place.commands().keys() == place.events.keys()
    assert all(word in path.read_text() for word in ("ours", "audit", "# no") if word in text)
    if agent == "codex":
        assert tomllib.loads(path.read_text())["features"]["hooks"] is True
    assert place.uninstall()
    assert (path.read_bytes().decode(), stat.S_IMODE(path.stat().st_mode)) == (text, 0o640)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("text", ["[features", "hooks = 1", "features = 1", "[hooks]\nPreToolUse = 2"])
def test_a_file_that_cannot_be_merged_is_left_alone(tmp_path, text):
    (path := tmp_path / "a.toml").write_text(text)
    with pytest.raises(BadInput, match=r"a\.toml"):
        ManagedInstallation("codex", path, "managed").install(EACH_USERS_HOME)
    assert path.read_text() == text


def test_each_agents_file_is_readable_by_all_passes_doctor_and_goes_again(machine):
    files = {
        "codex": "codex/requirements.toml",
        "gemini": "gemini-cli/settings.json",
        "opencode": "opencode/sandhost.js",
    }
    for agent, name in files.items():
        assert f"Installed in /etc/{name}" in machine.sandhost("install", agent, "--managed", umask=0o077).stdout
        path = machine.etc / name
        assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o644, 0o755]
    report = machine.sandhost("doctor", env=os.environ | {"GEMINI_CLI_SYSTEM_SETTINGS_PATH": "/nowhere.json"})
    assert ["unset GEMINI_CLI_SYSTEM_SETTINGS_PATH" in line for line in failures(report)] == [True]
    assert report.stdout.count("hooks in /etc/") == 3
    for agent, name in files.items():
        assert "Removed" in machine.sandhost("uninstall", agent, "--managed").stdout
        assert not list((machine.etc / name).parent.iterdir())


def test_each_user_gets_a_host_and_the_default_guards_whatever_a_repository_sets(home, machine, user):
    machine.sandhost("install", "claude", "--managed")
    line = [*machine.prefix, "sh", "-c", gate(machine.etc / CLAUDE)]
    home.configure(policies={name: {"enabled": False} for name in ("shell-guard", "protect-files", "secrets")})
    first, second = user("a", SANDHOST_HOME=str(home.root), XDG_CONFIG_HOME=str(home.root)), user("b")
    assert is_denial(send(line, shell_call("rm -rf /"), env=first), "claude")
    assert send(line, shell_call("ls"), env=first) == {}

    # The guards are the user's own, and so is the last word.
    assert sandhost("disable", "shell-guard", "protect-files", env=second).returncode == 0
    assert send(line, shell_call("rm -rf /"), env=second) == {}
    assert is_denial(send(line, shell_call("rm -rf /"), env=first), "claude")


def test_a_user_whose_guards_cannot_be_enabled_is_refused(machine, user):
    machine.sandhost("install", "claude", "--managed")
    environment = user("a")
    (config := Path(usual_folders(environment["HOME"])[0], "config.toml")).parent.mkdir(parents=True)
    config.write_text("[policies")
    answer = send(gate(machine.etc / CLAUDE), shell_call("ls"), env=environment)
    assert is_denial(answer, "claude")
    assert "config.toml" in str(answer)


def test_beside_a_users_own_copy_one_host_judges_each_call_once(home, machine, other_copy):
    home.policy("p", 'ctx.state.n = (ctx.state.n or 0) + 1 return { block = true, reason = ctx.state.n .. " so far" }')
    machine.sandhost("install", "claude", "--managed", env=os.environ | {"HOME": "/nowhere"})
    assert any("use the sandhost home" in line for line in failures(machine.sandhost("doctor")))
    control.stop(Home(*map(Path, usual_folders(str(home.user)))))
    machine.sandhost("install", "claude", program=other_copy[0])
    lines = [gate(machine.etc / CLAUDE), gate(home.user / ".claude/settings.json")]
    assert str(other_copy[1]) in lines[1]
    with ThreadPoolExecutor() as pool:
        for number in (1, 2, 3):
            calls = [pool.submit(send, [*machine.prefix, "sh", "-c", line], shell_call("ls")) for line in lines]
            assert [f"{number} so far" in str(call.result()) for call in calls] == [True, True]
    assert (home.root / "host.log").read_text().count("is running as process") == 1
    assert "administrator's hooks in /etc/" in machine.sandhost("uninstall", "claude").stdout


def test_doctor_fails_only_on_what_stops_the_administrators_hooks(home, machine):
    machine.write(CLAUDE, '{"allowManagedHooksOnly": true}')
    (project := home.user / "project/.claude").mkdir(parents=True)
    (project / "settings.json").write_text('{"disableAllHooks": true}')
    machine.sandhost("install", "claude", "--managed")
    assert failures(machine.sandhost("doctor", cwd=project.parent)) == []

    path = machine.etc / CLAUDE
    path.write_text(json.dumps(json.loads(path.read_text()) | {"disableAllHooks": True}))
    again = machine.sandhost("install", "claude", "--managed")
    assert (again.returncode, "do not run yet" in again.stderr) == (1, True)
    path.chmod(0o666)
    switch, mode = failures(machine.sandhost("doctor"))
    assert ("sudoedit" in switch, "chmod go-w" in mode) == (True, True)


def test_it_is_refused_without_the_rights_or_a_layer_or_a_safe_copy(machine, other_copy):
    def refusal(*arguments, **options):
        done = machine.sandhost(*arguments, "--managed", **options)
        assert done.returncode != 0
        return done.stderr

    assert f"sudo {sys.executable}" in refusal("install", "claude", program=["unshare", "--user", *SANDHOST])
    assert "no administrator's layer in cline" in refusal("install", "cline")
    program, folder = other_copy
    (folder / "scripts/secrets.lua").chmod(0o666)
    assert "secrets.lua can be written by anyone" in refusal("install", "claude", program=program)
    assert not (machine.etc / "claude-code").exists()


@pytest.mark.usefixtures("machine")
def test_a_weak_place_is_found_behind_links_and_above(tmp_path):
    (tmp_path / "open/closed").mkdir(parents=True)
    (tmp_path / "open/closed/python").touch()
    (tmp_path / "link").symlink_to("open/closed")
    python = [tmp_path / "link/python"]
    found = []
    for mode in (0o755, 0o1777, 0o777):
        (tmp_path / "open").chmod(mode)
        found.append((weakness := why_changeable(python)) and weakness.path)
    assert found == [None, None, tmp_path / "open"]
