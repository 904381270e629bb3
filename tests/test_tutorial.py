"""Follows docs/tutorial.md as a newcomer would, in one shell."""

import os
import re
import shlex
import subprocess

from tests.support.home import ROOT, SANDHOST

SHOWN_FOLDER = "/home/you/.config/sandhost"
BLOCKS = re.findall(r"```(lua|toml|console|sh)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)


def test_each_step_prints_what_the_page_shows(home):
    script, shown = [f'sandhost() {{ {shlex.join(SANDHOST)} "$@"; }}'], ""
    for language, text in BLOCKS:
        if language == "console":
            shown += text
            for command in re.findall(r"^\$ (.*)", text, re.MULTILINE):
                script += [f"printf '%s\\n' {shlex.quote('$ ' + command)}", command]
        elif language == "sh":
            script += [f"{line.partition('#')[0]} > /dev/null 2>&1 || echo failed" for line in text.splitlines()]
        else:
            adds, name = re.match(r"(?:--|#) (add to )?~/.config/sandhost/(\S+)\n", text).groups()
            script.append(f"cat {'>>' if adds else '>'} {shlex.quote(str(home.root / name))} <<'END'\n{text}END")
    done = subprocess.run(
        ["sh", "-c", "\n".join(script)],
        cwd=home.user,
        env=os.environ | {"GIT_CONFIG_NOSYSTEM": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert "0 failed" in shown
    assert done.stdout.replace(str(home.root), SHOWN_FOLDER) == shown
