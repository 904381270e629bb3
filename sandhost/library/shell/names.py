"""Which program a word names, and whether that runs code or another command."""

import re

from sandhost.library.shell.model import Word
from sandhost.library.shell.wrappers import WRAPPERS

_ALIASES = {
    **dict.fromkeys(("bash", "zsh", "dash", "ksh", "ash", "fish", "csh", "tcsh"), "sh"),
    **dict.fromkeys(("podman", "nerdctl"), "docker"),
    **dict.fromkeys(("gawk", "mawk"), "awk"),
    **dict.fromkeys(("nodejs", "tsx", "ts-node"), "node"),
    "docker-compose": "docker compose",
    **dict.fromkeys(("powershell", "powershell.exe", "PowerShell", "PowerShell.exe", "pwsh.exe"), "pwsh"),
    "oc": "kubectl",
    "ug": "ugrep",
    "fdfind": "fd",
    "gmake": "make",
    "gsed": "sed",
    "grm": "rm",
    "flyctl": "fly",
    "pypy": "python",
    ".": "source",
}
_VERSIONED = re.compile(r"(python|pypy|perl|ruby|php|pip|lua)[\d.]+|([^@]+)@[\w.^~-]+")
# By interpreter: its language, and the options whose value is code.
INTERPRETERS = {
    "python": ("python", "-c"),
    **dict.fromkeys(("node", "bun"), ("javascript", "-e --eval -p --print")),
    "deno eval": ("javascript", ""),
    "perl": ("perl", "-e -E"),
    "ruby": ("ruby", "-e"),
    "php": ("php", "-r"),
}


def command_name(word: str) -> str:
    """Without its folder or version."""
    name = word.rpartition("/")[2]
    versioned = _VERSIONED.fullmatch(name)
    return versioned[1] or versioned[2] if versioned else name


def program_name(name: str) -> str:
    """The name under which the tables know a program."""
    return _ALIASES.get(name, name)


def runs_the_rest(program: str) -> bool:
    """Whether its later words belong to what it runs."""
    return (
        program in ("sh", "source", "xargs", "parallel", "eval", "pwsh")
        or program in INTERPRETERS
        or program in WRAPPERS
    )


def up_to_code(words: list[Word]) -> list[Word]:
    """What follows Python's `-m MODULE` or `-c CODE` belongs to that, even if it looks like an option."""
    for index, word in enumerate(words):
        if re.fullmatch(r"-[A-Za-z]*[mc]", word.text):
            return [*words[: index + 2], Word("--"), *words[index + 2 :]]
        if not word.text.startswith("-") and (not index or words[index - 1].text not in ("-W", "-X")):
            break
    return words
