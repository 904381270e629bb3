"""`sandhost install` with no agent."""

import os
import pty
import subprocess

import pytest

from tests.support.home import SANDHOST, sandhost


@pytest.fixture
def environment(home):
    (programs := home.user / "bin").mkdir()
    return os.environ | {"PATH": str(programs)}


@pytest.fixture
def agents(home, environment):
    """Codex has a program, Gemini has files, and Cursor has only an empty folder."""
    (program := home.user / "bin/codex").write_text(f"#!/bin/sh\n: > {home.user}/ran\n")
    program.chmod(0o755)
    for name in (".gemini", ".cursor"):
        (home.user / name).mkdir()
    (home.user / ".gemini/settings.json").write_text("{}")


def wired(home):
    return sorted(path.parent.name for path in home.user.glob(".*/*.json") if "sandhost" in path.read_text())


def test_none_found(environment):
    done = sandhost("install", "--yes", env=environment)
    assert (done.returncode, "found no agent" in done.stderr, "claude" in done.stderr) == (1, True, True)


@pytest.mark.usefixtures("agents")
def test_with_nobody_to_ask_it_lists_them_and_changes_nothing(home, environment):
    done = sandhost("install", env=environment)
    assert [line.split()[1] for line in done.stdout.splitlines() if line.startswith("Found")] == ["codex:", "gemini:"]
    assert (done.returncode, "--yes" in done.stderr, wired(home)) == (1, True, [])
    assert not (home.root / "config.toml").exists()


@pytest.mark.usefixtures("agents")
@pytest.mark.parametrize(("keys", "expected"), [(b"\n", [".codex", ".gemini"]), (b"n\n", [])])
def test_a_terminal_is_asked(home, environment, keys, expected):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, keys)
    subprocess.run([*SANDHOST, "install"], stdin=terminal, env=environment, capture_output=True, timeout=60)
    for descriptor in (keyboard, terminal):
        os.close(descriptor)
    assert (wired(home), (home.user / "ran").exists()) == (expected, False)


@pytest.mark.usefixtures("agents")
def test_one_agents_broken_file_does_not_keep_the_others_unwired(home, environment):
    (home.user / ".codex").mkdir()
    (home.user / ".codex/hooks.json").write_text("{")
    done = sandhost("install", "--yes", env=environment)
    assert (done.returncode, "not wired: codex" in done.stderr, wired(home)) == (1, True, [".gemini"])
