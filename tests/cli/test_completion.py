import os
import shlex
import shutil
import subprocess

import pytest
from click.shell_completion import ShellComplete

from sandhost import Event
from sandhost.cli.group import cli
from tests.disk.conftest import project  # noqa: F401
from tests.support.home import SANDHOST, lua_policy


def offers(line):
    *words, start = line.split(" ")
    return {each.value: each.help for each in ShellComplete(cli, {}, "sandhost", "").get_completions(words, start)}


def test_names_come_from_the_files_alone(home, monkeypatch):
    home.policy("shy", "")
    (folder := home.user / ".sandhost/policies").mkdir(parents=True)
    for name in ("shop", "sh$(reboot)"):
        (folder / f"{name}.lua").write_text(lua_policy(""))
    (home.root / "config.toml").write_text("[damaged")
    monkeypatch.chdir(home.user)
    assert offers("disable secrets sh") == {"shell-guard": "bundled", "shop": "project", "shy": "own"}
    assert list(offers("grant shy app")) == ["approve"]
    assert list(offers("tru")) == ["trust"]
    assert offers("remove ") == offers("why ") == offers("undo ") == {}
    assert sorted(os.listdir(home.root)) == ["config.toml", "policies"]


async def test_ids_are_those_of_the_stops_newest_first(home, open_host):
    home.policy("no", 'if event.tool.command ~= "ls" then return { block = true } end')
    host = await open_host()
    for command in ("make", "ls", "reboot"):
        await host.decide(Event.shell(command))
    await host.close()
    assert list(offers("allow ").items()) == list(offers("why ").items()) == [("3", "no: reboot"), ("1", "no: make")]


async def test_ids_of_undo_are_those_of_the_copies(project):  # noqa: F811
    assert (await project(before={"notes.md": "first"}).judge("printf second > notes.md")).verdict == "continue"
    assert offers("undo ") == {"1": "printf second > notes.md"}


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_the_documented_line_works_in_bash(home):
    (program := home.user / "sandhost").write_text(f'#!/bin/sh\nexec {shlex.join(SANDHOST)} "$@"\n')
    program.chmod(0o755)
    script = """
        eval "$(_SANDHOST_COMPLETE=bash_source sandhost)"
        COMP_WORDS=(sandhost enable shell-g) COMP_CWORD=2
        _sandhost_completion sandhost
        echo "${COMPREPLY[@]}"
    """
    environment = os.environ | {"PATH": f"{home.user}:{os.environ['PATH']}"}
    assert subprocess.run(["bash", "-c", script], env=environment, capture_output=True).stdout == b"shell-guard\n"
