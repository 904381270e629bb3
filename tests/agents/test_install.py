import json
import shutil

import pytest

from sandhost.install.hook_files import installations
from sandhost.relay import main as relay
from tests.agents.calls import is_denial, send
from tests.agents.setups import call_installed, hook_failures
from tests.support.home import lua_policy, sandhost

PLACES = {
    "sypha": ("Documents/Sypha/Rules/Hooks", ".sypharules/hooks"),
    "cline": ("Documents/Cline/Hooks", ".clinerules/hooks"),
    "claude": (".claude/settings.json", ".claude/settings.json"),
    "codex": (".codex/hooks.json", ".codex/hooks.json"),
    "gemini": (".gemini/settings.json", ".gemini/settings.json"),
    "copilot": (".copilot/hooks/sandhost.json", ".github/hooks/sandhost.json"),
    "cursor": (".cursor/hooks.json", ".cursor/hooks.json"),
}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("scope", ["user", "project"])
def test_install_guards_and_uninstall_leaves_nothing(home, tmp_path, monkeypatch, scope):
    home.root = tmp_path / f'it\'s a "long" $(name) {"x" * 120}'
    (home.root / "policies").mkdir(parents=True)
    (home.root / "policies/p.lua").write_text(lua_policy('return { block = true, reason = "no way" }'))
    monkeypatch.setenv("SANDHOST_HOME", str(home.root))
    flags = ["--project"] * (scope == "project")
    project = tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir(project)
    folder = project if flags else home.user

    for agent in PLACES:
        assert sandhost("install", agent, *flags).returncode == 0
        assert installations(agent, project if flags else None)[0].path == folder / PLACES[agent][len(flags)]
        answer = call_installed(agent, project if flags else None, home.user)
        assert (is_denial(answer, agent), "no way" in str(answer)) == (True, True), agent
    installed = files(folder)
    for agent in PLACES:
        assert "Already installed" in sandhost("install", agent, *flags).stdout
    assert files(folder) == installed
    doctor = sandhost("doctor")
    assert doctor.returncode == 0
    for places in PLACES.values():
        assert f"hooks in {folder / places[len(flags)]} answer" in doctor.stdout

    for agent in PLACES:
        assert sandhost("uninstall", agent, *flags).returncode == 0
    assert files(folder) == files(home.user) == {}


def test_other_settings_and_hooks_stay_as_they_were(home):
    theirs = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint é"}]}
    original = (
        json.dumps({"model": "x", "hooks": {"PreToolUse": [theirs]}, "env": {}}, indent="\t", ensure_ascii=False) + "\n"
    )
    real = home.user / "dotfiles.json"
    real.write_text(original)
    real.chmod(0o640)
    path = home.user / ".claude/settings.json"
    path.parent.mkdir()
    path.symlink_to(real)
    sandhost("install", "claude")
    hooks = json.loads(path.read_text())["hooks"]
    assert hooks["PreToolUse"][0] == theirs
    assert [hooks[event][-1]["hooks"][0].get("onFailure") for event in ("PreToolUse", "Stop")] == ["block", None]

    path.write_text(path.read_text().replace(relay.__file__, "/moved/sandhost/relay/main.py"))
    assert "claude: the PreToolUse hook gives no answer" in "".join(hook_failures("claude", home.user))
    sandhost("install", "claude")
    assert json.loads(path.read_text())["hooks"] == hooks

    sandhost("uninstall", "claude")
    assert (real.read_text(), path.is_symlink(), real.stat().st_mode & 0o777) == (original, True, 0o640)


@pytest.mark.parametrize(
    ("agent", "place", "text"),
    [
        ("claude", ".claude/settings.json", '{ // mine\n"theme": "dark" }'),
        ("gemini", ".gemini/settings.json", '{ /* mine\n"theme": "dark" }'),
        ("claude", ".claude/settings.json", '{"hooks": {"Stop": {}}}'),
        ("cline", "Documents/Cline/Hooks/PostToolUse", "#!/bin/sh\necho mine"),
        ("sypha", "Documents/Sypha/Hooks/PreToolUse", "#!/bin/sh\necho mine"),
    ],
)
def test_a_file_that_is_not_understood_is_never_overwritten(home, agent, place, text):
    path = home.user / place
    path.parent.mkdir(parents=True)
    path.write_text(text)
    done = sandhost("install", agent)
    assert (done.returncode, str(path) in done.stderr) == (1, True)
    sandhost("uninstall", agent)
    assert files(home.user) == {path: text.encode()}


def test_a_hook_file_refuses_when_sandhost_is_gone(home):
    sandhost("install", "cline")
    path = home.user / "Documents/Cline/Hooks/PreToolUse"
    path.write_text(path.read_text().replace(relay.__file__, "/gone/main.py"))
    assert is_denial(send([path], b""), "cline")


def test_install_says_what_is_left_to_do():
    for agent, words in (("codex", "trust"), ("sypha", "Enable Hooks"), ("cline", "`sandhost log`")):
        assert words in sandhost("install", agent).stdout


def test_doctor_reports_what_cannot_work(home):
    assert "installed in no agent" in sandhost("doctor").stdout
    home.policy(
        "p", {"tool:permission": "", "message:thought": "", "session:new": ""}, ["approve", "emit"], grants=["approve"]
    )
    for agent in ("gemini", "hydra", "claude"):
        sandhost("install", agent)
    done = sandhost("doctor")
    assert done.returncode == 0
    for words in (
        *("the jail holds", "sandhost grant p emit", "gemini: never sends message:thought", "gemini: cannot ask"),
        *("gemini: takes no approval", "hydra: never sends session:new", "while its transformer is down"),
    ):
        assert words in done.stdout
    assert "claude: cannot ask" not in done.stdout

    settings = home.user / ".claude/settings.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"disableAllHooks": True}))
    home.policy("crashes", "error('oops')")
    home.write("broken", "return {")
    shutil.rmtree(home.user / ".gemini")
    done = sandhost("doctor")
    failures = [line for line in done.stdout.splitlines() if line.startswith("FAIL")]
    assert (done.returncode, len(failures)) == (1, 3)
    assert all(words in "".join(failures) for words in ("disableAllHooks", "oops", "broken.lua:1"))


@pytest.mark.parametrize(
    ("agent", "variable", "file"),
    [("claude", "CLAUDE_CONFIG_DIR", "settings.json"), ("codex", "CODEX_HOME", "config.toml")],
)
def test_settings_that_a_variable_has_moved_are_protected(home, monkeypatch, agent, variable, file):
    moved = home.user / "moved"
    sandhost("enable", "protect-files")
    assert sandhost("check", f"echo x > {moved}/{file}").returncode == 0
    monkeypatch.setenv(variable, str(moved))
    sandhost("install", agent)
    monkeypatch.delenv(variable)
    assert "controls this agent's guards" in sandhost("check", f"echo x > {moved}/{file}").stdout
    assert sandhost("check", f"echo x > {moved}/notes.md").returncode == 0
