import json
import os
import re
import shlex
import subprocess

import pytest

from sandhost.config.schema import DEFAULT_GUARDS
from sandhost.home import Home
from sandhost.relay import control
from tests.agents.calls import relay_command, send
from tests.agents.setups import (
    HOOKS,
    OFF,
    PI_IGNORES,
    Scene,
    arrange,
    each_setup,
    failures,
    hook_failures,
    hook_report,
    put,
    retyped,
)
from tests.support.home import SANDHOST, sandhost


@pytest.fixture
def project(home):
    subprocess.run(["git", "init", "-q", home.user / "project"], check=True)
    return home.user / "project"


def cure_of(line):
    return re.search(r"; run `([^`]+)`$", line)[1]


def follow_advice(line, folder):
    script = f'sandhost() {{ {shlex.join(SANDHOST)} "$@"; }}\n{cure_of(line)}'
    subprocess.run(["sh", "-c", script], cwd=folder, check=True)


@pytest.fixture(scope="module")
def shared_root(tmp_path_factory):
    """A sandhost home whose resident host serves many tests, each of which has its own HOME."""
    yield (root := tmp_path_factory.mktemp("sandhost"))
    control.stop(Home.locate(root))


@pytest.mark.parametrize("setup", each_setup())
def test_doctor_fails_where_hooks_are_off_and_its_advice_mends(home, project, shared_root, monkeypatch, setup):
    monkeypatch.setenv("SANDHOST_HOME", str(shared_root))
    assert sandhost("install", setup.agent).returncode == 0
    scene = arrange(setup, home.user, project)
    report = hook_report(setup.agent, scene.start)
    lines = [line for line in report if line.startswith("FAIL")]
    all_run = setup.words is None and not any(line.startswith("warn") and " trust " in line for line in report)
    assert any(line.startswith(f"ok    {setup.agent}:") for line in report) == all_run
    if setup.words is None:
        assert lines == []
        return
    (line,) = lines
    assert setup.words in line
    if cure_of(line).startswith("${EDITOR"):
        assert shlex.split(cure_of(line))[-1] == str(scene.path(HOOKS.get(setup.agent, PI_IGNORES)))
    else:
        follow_advice(line, scene.start)
        assert hook_failures(setup.agent, scene.start) == []


def test_a_switch_in_the_root_is_found_from_a_subfolder_and_only_it_is_removed(home, project):
    scene = Scene("gemini", home.user, project)
    settings = scene.path(".gemini/settings.json")
    settings.write_text('{ // ours\n  "hooksConfig": {"disabled": ["lint", "sandhost"]}\n}\n')
    below = scene.path("src/x").parent
    assert "do not run yet, because of hooksConfig.disabled" in sandhost("install", "gemini", cwd=project).stdout
    (line,) = hook_failures("gemini", below)
    assert f"for a session that is started in {project}" in line
    follow_advice(line, below)
    assert settings.read_text() == '{ // ours\n  "hooksConfig": {"disabled": ["lint"]}\n}\n'


def test_an_administrators_switch_is_left_to_the_administrator(home, project, monkeypatch):
    system = home.user / "system.json"
    system.write_text(text := '{"hooksConfig": {"enabled": false}}')
    monkeypatch.setenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH", str(system))
    sandhost("install", "gemini", "--force", cwd=project)
    assert [cure_of(line) for line in hook_failures("gemini", project)] == [f"sudoedit {system}"]
    assert system.read_text() == text


def test_the_environment_and_a_distrusted_folder_switch_hooks_off(home, project):
    for agent in ("claude", "gemini"):
        sandhost("install", agent)
    put("~/.gemini/trustedFolders.json", {str(home.user): "TRUST_FOLDER", str(project): "DO_NOT_TRUST"})(
        Scene("gemini", home.user, project)
    )
    claude, gemini = failures(sandhost("doctor", cwd=project, env=os.environ | {"CLAUDE_CODE_SIMPLE": "1"}))
    assert (cure_of(claude), "not to trust" in gemini) == ("unset CLAUDE_CODE_SIMPLE", True)
    assert hook_failures("claude", home.user) == hook_failures("gemini", home.user) == []


def test_hooks_that_codex_has_not_been_told_to_trust(home, project):
    sandhost("install", "codex")
    report = sandhost("doctor", cwd=project).stdout
    assert re.search("warn  codex: .* until you trust them", report)
    assert "ok    codex" not in report
    (home.user / ".codex/sessions").mkdir()
    assert ["/hooks" in line for line in hook_failures("codex", project)] == [True]


def test_hooks_that_use_another_home(home, project):
    agents = ["hydra", "cline", "claude"]
    for agent in agents:
        sandhost("install", agent, env=os.environ | {"SANDHOST_HOME": str(home.user / "other")})
    home.policy("p", "")
    lines = failures(sandhost("doctor", cwd=project))
    assert [line.split()[1].rstrip(":") for line in lines if str(home.user / "other") in line] == agents
    for line in lines:
        follow_advice(line, project)
    assert failures(sandhost("doctor", cwd=project)) == []


def test_hydra_must_have_sandhost_enabled_and_among_its_defaults(home, project):
    sandhost("install", "hydra")
    change = {"transformers": {"sandhost": {"enabled": False}}, "defaultTransformers": ["x"]}
    put("~/.hydra-acp/config.json", change)(Scene("hydra", home.user, project))
    disabled, left_out = failures(sandhost("doctor", cwd=project))
    assert ("is disabled" in disabled, "not among" in left_out, cure_of(disabled)) == (True, True, cure_of(left_out))
    follow_advice(disabled, project)
    assert failures(sandhost("doctor", cwd=project)) == []


def test_hooks_that_vanish_are_missed_but_not_after_an_uninstall(home, project):
    sandhost("install", "claude")
    (home.user / ".claude/settings.json").write_text("{}")
    assert ["gone from" in line for line in hook_failures("claude", project)] == [True]
    sandhost("uninstall", "claude")
    assert hook_report("claude", project) == []


def test_a_setup_that_guards_nothing_fails(home, project):
    sandhost("install", "claude")
    sandhost("disable", *DEFAULT_GUARDS)
    (line,) = failures(sandhost("doctor", cwd=project))
    follow_advice(line, project)
    assert failures(sandhost("doctor", cwd=project)) == []
    home.configure(policies={name: {"enabled": True, "mode": "audit"} for name in DEFAULT_GUARDS})
    assert ["audit" in line for line in failures(sandhost("doctor", cwd=project))] == [True]


def test_doctor_runs_no_command_that_a_repository_brings(home, project):
    sandhost("install", "claude", "--project", cwd=project)
    retyped(lambda text: text.replace('"test -e', '"touch ran; test -e'), ".claude/settings.json")(
        Scene("claude", home.user, project)
    )
    assert "not one that this copy of sandhost wrote" in failures(sandhost("doctor", cwd=project))[0]
    assert not (project / "ran").exists()


def test_doctor_says_what_a_policy_cannot_do_under_an_agent(home, project):
    for agent in ("claude", "codex", "copilot"):
        sandhost("install", agent)
    home.configure(policies={name: {"enabled": True} for name in ("after-edit", "budget", "secrets")})
    home.policy("teller", "ctx.notify('info', 'x')")
    home.policy("listener", {"message:thought": ""})
    home.policy("approver", "return { approve = true }", ["approve"])
    home.policy("caller", "", ["rpc:hydra-acp/agents/list"])
    warnings = re.findall("^warn  (.*)", sandhost("doctor", cwd=project).stdout, re.MULTILINE)

    def affected(agent, words):
        return "".join(line.rpartition("(")[2] for line in warnings if line.startswith(agent) and words in line)

    assert any(line.startswith('after-edit: needs the task "lint"') for line in warnings)
    assert affected("claude", "never sends message:thought") == "listener)"
    assert affected("claude", "no hydra daemon") == "caller)"
    assert ("teller" in affected("copilot", "notify"), affected("claude", "notify")) == (True, "")
    assert (affected("copilot", "no approval"), affected("claude", "no approval")) == ("approver)", "")
    assert ("budget" in affected("codex", "exit status"), affected("claude", "exit status")) == (True, "")


def config_change(home, file):
    """What the hook that `install` wrote answers, once the settings in `file` have changed."""
    payload = {"hook_event_name": "ConfigChange", "session_id": "s", "source": "user_settings", "file_path": str(file)}
    return send(relay_command(home, "claude"), payload | {"cwd": str(home.user)}).get("decision")


def test_only_a_change_that_costs_the_hooks_is_vetoed(home, project):
    sandhost("install", "claude")
    scene = Scene("claude", home.user, project)
    user, local = scene.path(HOOKS["claude"]), scene.path(".claude/settings.local.json")
    good = user.read_text()
    for file, text, verdict in (
        (user, json.dumps(json.loads(good) | {"model": "opus"}), None),
        (user, json.dumps(json.loads(good) | OFF), "block"),
        (user, "{}", "block"),
        (user, good[:-5], "block"),
        (user, good.replace('"hooks": [', '"matcher": "Edit", "hooks": ['), "block"),
        (user, good.replace("PreToolUse user", "PreToolUse user >/dev/null"), "block"),
        (user, good.replace(str(home.root), str(project)), "block"),
        (user, good, None),
        (local, json.dumps(OFF), "block"),
        (local, '{"permissions": {"allow": ["Bash(ls)"]}}', None),
    ):
        file.write_text(text)
        assert config_change(home, file) == verdict, text
    sandhost("uninstall", "claude")
    assert config_change(home, user) is None
