"""`install --project` writes files that get committed."""

import os
import shutil
import subprocess
import sys

import pytest

from sandhost.install.hook_files import installations
from sandhost.relay import main as relay
from tests.agents.calls import SHELL_CALLS, is_denial
from tests.agents.setups import call_installed, failures
from tests.support.home import ROOT, sandhost


@pytest.mark.parametrize("agent", SHELL_CALLS)
def test_they_guard_here_fail_closed_and_leave_a_teammate_alone(home, tmp_path, agent):
    project, teammate = tmp_path / "project", tmp_path / "a teammate's home"
    project.mkdir()
    teammate.mkdir()
    home.policy("p", "return { block = true }")
    assert sandhost("install", agent, "--project", cwd=project).returncode == 0

    written = "".join(path.read_text() for path in project.rglob("*") if path.is_file())
    assert [path for path in (sys.prefix, ROOT, tmp_path) if str(path) in written] == []
    assert is_denial(call_installed(agent, project, home.user), agent)
    clone = shutil.copytree(project, teammate / "clone")
    for event, on in installations(agent, clone)[0].events.items():
        assert call_installed(agent, clone, teammate, event) == on.neutral

    (launcher,) = (path for path in home.user.rglob("*") if path.is_file())
    launcher.write_text(launcher.read_text().replace(relay.__file__, "/gone/sandhost/relay/main.py"))
    assert is_denial(call_installed(agent, project, home.user), agent)


def test_the_launcher_stays_until_its_last_project_goes(home, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    home.policy("p", "return { block = true }")
    for project in (first, second):
        subprocess.run(["git", "init", "-q", project], check=True)
        sandhost("install", "claude", "--project", cwd=project)
    sandhost("uninstall", "claude", "--project", cwd=first)
    assert is_denial(call_installed("claude", second, home.user), "claude")
    (second / "src").mkdir()
    sandhost("uninstall", "claude", "--project", cwd=second / "src")
    assert [path for path in home.user.rglob("*") if path.is_file()] == []


def test_a_teammate_is_told_how_to_join_and_joining_changes_no_committed_file(home, tmp_path):
    project, teammate = tmp_path / "project", os.environ | {"HOME": str(tmp_path / "teammate")}
    subprocess.run(["git", "init", "-q", project], check=True)
    sandhost("install", "gemini", "--project", cwd=project)
    committed = (project / ".gemini/settings.json").read_text()
    (line,) = failures(sandhost("doctor", cwd=project, env=teammate))
    assert line.endswith("run `sandhost install gemini --project`")
    sandhost("install", "gemini", "--project", cwd=project, env=teammate)
    assert failures(sandhost("doctor", cwd=project, env=teammate)) == []
    assert (project / ".gemini/settings.json").read_text() == committed
