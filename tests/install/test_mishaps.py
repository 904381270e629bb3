"""What people do to an installation by mistake. `install` must lose nothing, and `doctor` must notice."""

import json
import os
import shutil
import stat
import sys

import pytest

from sandhost.config.schema import DEFAULT_GUARDS
from sandhost.resources import BUNDLED_POLICIES
from tests.agents.setups import HOOKS, Scene, failures, hook_failures, put
from tests.support.home import sandhost


def doctor(home):
    return sandhost("doctor", cwd=home.user)


def test_the_home_folder_is_not_taken_for_a_project(home, tmp_path):
    sandhost("install", "claude")
    settings = home.user / ".claude/settings.json"
    before = settings.read_text()
    (tmp_path / ".claude").symlink_to(settings.parent)
    for verb, folder in (("install", home.user), ("uninstall", home.user), ("uninstall", tmp_path)):
        done = sandhost(verb, "claude", "--project", cwd=folder)
        assert (done.returncode, "your own" in done.stderr, settings.read_text()) == (1, True, before)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_under_sudo_a_users_settings_do_not_become_roots(home):
    settings = Scene("claude", home.user, home.user).path(HOOKS["claude"])
    settings.write_text("{}")
    for path in (home.user, settings):
        os.chown(path, 1234, 1234)
    for verb in ("install", "uninstall"):
        assert "without sudo" in sandhost(verb, "claude", env=os.environ | {"SUDO_UID": "1234"}).stderr
    assert (settings.stat().st_uid, settings.read_text()) == (1234, "{}")


def test_a_projects_hooks_can_be_read_by_whoever_shares_the_folder(home, tmp_path):
    (project := tmp_path / "project").mkdir()
    for agent in ("copilot", "sypha", "pi"):
        sandhost("install", agent, "--project", cwd=project)
    assert {stat.S_IMODE(path.stat().st_mode) for path in project.rglob("*")} == {0o644, 0o755}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such a name")
def test_a_path_that_json_cannot_hold_is_named(home):
    done = sandhost("install", "claude", env=os.environ | {"SANDHOST_HOME": f"{home.root}/caf\udce9"})
    assert (done.returncode, "not UTF-8" in done.stderr, list(home.user.iterdir())) == (1, True, [])


def test_an_uninstall_that_fails_leaves_the_hooks_watched(home):
    sandhost("install", "claude")
    receipts = (home.root / "installed.json").read_text()
    (home.user / ".claude/settings.json").write_text("{")
    assert sandhost("uninstall", "claude").returncode == 1
    assert (home.root / "installed.json").read_text() == receipts


def test_every_line_is_tried_as_the_agent_would_run_it(home):
    sandhost("install", "claude")

    def spoil(document):
        hooks = document["hooks"]
        # As when two machines' dotfiles are merged.
        hooks["PreToolUse"].insert(0, json.loads(json.dumps(hooks["PreToolUse"][0]).replace(sys.executable, "/gone")))
        hooks["UserPromptSubmit"][0]["hooks"][0]["command"] += "; exit 1"
        hooks["PostToolUse"][0]["hooks"][0]["command"] += r"; printf '\377'"
        hooks["Stop"][0]["hooks"][0]["command"] += "\0"

    Scene("claude", home.user, home.user).edit(HOOKS["claude"], spoil)
    events = {line.split()[3] for line in hook_failures("claude", home.user)}
    assert events == {"PreToolUse", "UserPromptSubmit", "PostToolUse", "Stop"}
    sandhost("install", "claude")
    assert hook_failures("claude", home.user) == []


def test_a_line_that_was_copied_from_another_agent(home):
    sandhost("install", "qwen")
    settings = home.user / ".qwen/settings.json"
    settings.write_text(settings.read_text().replace(" qwen PreToolUse ", " claude PreToolUse "))
    assert ["another agent" in line for line in hook_failures("qwen", home.user)] == [True]


@pytest.mark.parametrize(
    ("agent", "file", "lengths"),
    [("pi", ".pi/agent/extensions/sandhost.js", (120, 0)), ("cline", "Documents/Cline/Hooks/PreToolUse", (0,))],
)
def test_a_file_that_was_cut_short_is_noticed_and_replaced(home, agent, file, lengths):
    sandhost("install", agent)
    whole = (home.user / file).read_text()
    for length in lengths:
        os.truncate(home.user / file, length)
        (line,) = hook_failures(agent, home.user)
        assert line.endswith(f"run `sandhost install {agent}`")
        sandhost("install", agent)
        assert (home.user / file).read_text() == whole


def test_policies_that_never_stop_a_call_are_no_guards(home):
    sandhost("install", "claude")
    off = {name: {"enabled": False} for name in DEFAULT_GUARDS}
    home.configure(policies=off | {name: {"enabled": True} for name in ("auto-approve", "prompt-context")})
    assert ["nothing is guarded" in line for line in failures(doctor(home))] == [True]


def test_a_guard_is_not_replaced_by_accident(home):
    home.configure(policies={"secrets": {"enabled": True}})
    done = sandhost("new", "secrets")
    assert (done.returncode, "take the place" in done.stderr, list(home.policies.iterdir())) == (1, True, [])
    shutil.copy(BUNDLED_POLICIES / "log-edits.lua", home.policies / "secrets.lua")
    assert "runs in place of the bundled guard" in doctor(home).stdout


def test_hydra_has_lost_sandhost_or_starts_something_else(home):
    sandhost("install", "hydra")
    change = {
        "transformers": {"sandhost": {"command": ["true"], "env": None}},
        "defaultTransformers": ["other", "sandhost"],
    }
    put("~/.hydra-acp/config.json", change)(Scene("hydra", home.user, home.user))
    report = doctor(home)
    assert ["is not sandhost" in line for line in failures(report)] == [True]
    assert "other comes before sandhost" in report.stdout
    assert "does not name your SANDHOST_HOME" in report.stdout
    (home.user / ".hydra-acp/config.json").write_text("{}")
    assert ["gone from" in line for line in failures(doctor(home))] == [True]
