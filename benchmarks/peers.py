"""The programs that sandhost is measured against. `make bench` installs them in the folder that `$PEERS` names."""

import os
import sys
from pathlib import Path

from benchmarks.common import Scratch
from benchmarks.interfaces.hook import installed_command

FOLDER = Path(os.environ.get("PEERS", ".peers")).absolute()
OPA = FOLDER / "opa/bin/opa"

_BASH_HOOK = """
command=$(jq -r '.tool_input.command')
if [[ $command =~ rm\\ -rf ]]; then echo '{"decision":"block","reason":"no"}'; else echo '{}'; fi
"""


def _hol_guard(home: Scratch) -> list[str]:
    program = str(FOLDER / "hol-guard/bin/hol-guard")
    home.run([program, "install", "claude-code"])
    home.run([program, "daemon", "ensure"])
    return installed_command(home)


def stop_hol_guard(home: Scratch) -> None:
    home.run([str(FOLDER / "hol-guard/bin/hol-guard"), "daemon", "stop"])


def _seatbelt(home: Scratch) -> list[str]:
    home.run([str(FOLDER / "guards/bin/seatbelt"), "install", "claude-code", "--scope", "user", "--write"])
    return installed_command(home)


def _nah(home: Scratch) -> list[str]:
    home.run([str(FOLDER / "guards/bin/nah"), "install", "claude"])
    return installed_command(home)


# By name: what installs it in a home, with its defaults, and returns the command that Claude Code would run.
HOOKS = {
    "hol-guard": _hol_guard,
    "seatbelt-guard": _seatbelt,
    "cc-safety-net": lambda _: [str(FOLDER / "node_modules/.bin/cc-safety-net"), "hook", "--coding-cli"],
    "nah": _nah,
    "bash and jq": lambda _: ["bash", "-c", _BASH_HOOK],
    "`python -I -S -c pass`": lambda _: [sys.executable, "-I", "-S", "-c", "pass"],
}
