import json
import os
import re
import shlex
import subprocess

import pytest

from sandhost.config.schema import DEFAULT_GUARDS
from tests.agents.setups import HOOKS, OFF, PI_IGNORES, Scene, arrange, each_setup, failures, put, retyped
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


@pytest.mark.parametrize("setup", each_setup())
def test_doctor_fails_where_hooks_are_off_and_its_advice_mends(home, project, setup):
    assert sandhost("install", setup.agent).returncode == 0
    scene = arrange(setup, home.user, project)
    report = sandhost("doctor", cwd=scene.start)
    lines = failures(report)
    assert (f"ok    {setup.agent}:" in report.stdout) == (setup.words is None)
    if setup.words is None:
        assert lines == []
        return
    (line,) = lines
    assert setup.words in line
    if cure_of(line).startswith("${EDITOR"):
        assert shlex.split(cure_of(line))[-1] == str(scene.path(HOOKS.get(setup.agent, PI_IGNORES)))
    else:
        follow_advice(line, scene.start)
        assert failures(sandhost("doctor", cwd=scene.start)) == []


def test_a_switch_in_the_root_is_found_from_a_subfolder_and_only_it_is_removed(home, project):
    scene = Scene("gemini", home.user, project)
    settings = scene.path(".gemini/settings.json")
    settings.write_text('{ // ours\n  "hooksConfig": {"disabled": ["lint", "sandhost"]}\n}\n')
    below = scene.path("src/x").parent
    assert "do not run yet, because of hooksConfig.disabled" in sandhost("install", "gemini", cwd=project).stdout
    (line,) = failures(sandhost("doctor", cwd=below))
    assert f"for a session that is started in {project}" in line
    follow_advice(line, below)
    assert settings.read_text() == '{ // ours\n  "hooksConfig": {"disabled": ["lint"]}\n}\n'


def test_an_administrators_switch_is_left_to_the_administrator(home, project, monkeypatch):
    system = home.user / "system.json"
    system.write_text(text := '{"hooksConfig": {"enabled": false}}')
    monkeypatch.setenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH", str(system))
    sandhost("install", "gemini", "--force", cwd=project)
    assert [cure_of(line) for line in failures(sandhost("doctor", cwd=project))] == [f"sudoedit {system}"]
    assert system.read_text() == text


def test_the_environment_and_a_distrusted_folder_switch_hooks_off(home, project):
    for agent in ("claude", "gemini"):
        sandhost("install", agent)
    put("~/.gemini/trustedFolders.json", {str(home.user): "TRUST_FOLDER", str(project): "DO_NOT_TRUST"})(
        Scene("gemini", home.user, project)
    )
    claude, gemini = failures(sandhost("doctor", cwd=project, env=os.environ | {"CLAUDE_CODE_SIMPLE": "1"}))
    assert (cure_of(claude), "not to trust" in gemini) == ("unset CLAUDE_CODE_SIMPLE", True)
    assert failures(sandhost("doctor", cwd=home.user)) == []


def test_hooks_that_codex_has_not_been_told_to_trust(home, project):
    sandhost("install", "codex")
    assert re.search("warn  codex: .* until you trust them", sandhost("doctor", cwd=project).stdout)
    (home.user / ".codex/sessions").mkdir()
    assert ["/hooks" in line for line in failures(sandhost("doctor", cwd=project))] == [True]


@pytest.mark.parametrize("agent", ["claude", "cline", "hydra"])
def test_hooks_that_use_another_home(home, project, agent):
    sandhost("install", agent, env=os.environ | {"SANDHOST_HOME": str(home.user / "other")})
    home.policy("p", "")
    (line,) = failures(sandhost("doctor", cwd=project))
    assert str(home.user / "other") in line
    follow_advice(line, project)
    assert failures(sandhost("doctor", cwd=project)) == []


@pytest.mark.parametrize("change", [{"transformers": {"sandhost": {"enabled": False}}}, {"defaultTransformers": ["x"]}])
def test_hydra_must_have_sandhost_enabled_and_among_its_defaults(home, project, change):
    sandhost("install", "hydra")
    put("~/.hydra-acp/config.json", change)(Scene("hydra", home.user, project))
    (line,) = failures(sandhost("doctor", cwd=project))
    follow_advice(line, project)
    assert failures(sandhost("doctor", cwd=project)) == []


def test_hooks_that_vanish_are_missed_but_not_after_an_uninstall(home, project):
    sandhost("install", "claude")
    (home.user / ".claude/settings.json").write_text("{}")
    assert ["gone from" in line for line in failures(sandhost("doctor", cwd=project))] == [True]
    sandhost("uninstall", "claude")
    assert failures(sandhost("doctor", cwd=project)) == []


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
    answer = sandhost("hook", "--agent", "claude", stdin=json.dumps(payload | {"cwd": str(home.user)})).stdout
    return json.loads(answer).get("decision")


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
