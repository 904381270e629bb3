"""Which program a word names, and whether that runs code or another command."""

import re

from sandhost.library.shell.model import Word
from sandhost.library.shell.options import VALUED
from sandhost.library.shell.wrappers import WRAPPERS

_ALIASES = {
    **dict.fromkeys(("bash", "zsh", "dash", "ksh", "ash", "fish", "csh", "tcsh"), "sh"),
    **dict.fromkeys(("podman", "nerdctl"), "docker"),
    **dict.fromkeys(("gawk", "mawk", "nawk"), "awk"),
    **dict.fromkeys(("nodejs", "tsx", "ts-node"), "node"),
    "docker-compose": "docker compose",
    **dict.fromkeys(("powershell", "pwsh-preview"), "pwsh"),
    "oc": "kubectl",
    "ug": "ugrep",
    "fdfind": "fd",
    "podman-compose": "docker compose",
    "flyctl": "fly",
    "pypy": "python",
    ".": "source",
}
_GNU = (
    "rm cp mv ln dd cat tee head tail sort find xargs grep sed tar make shred truncate unlink install chmod chown chgrp"
    " env nice nohup timeout stdbuf realpath readlink"
).split()
# What GNU's, BSD's and uutils' programs are called where they are installed beside the system's own.
_PREFIXED = {prefix + name: name for name in _GNU for prefix in ("g", "gnu", "bsd", "uu-")}
_WINDOWS_ENDINGS = (".exe", ".cmd", ".bat", ".com")
_KNOWN = frozenset((*_GNU, *_ALIASES, *VALUED, *WRAPPERS, "pwsh", "cmd", "del", "rd", "rmdir"))
# The shell finds its own commands by their exact names.
_BUILT_IN = frozenset("cd pushd popd unset set shift alias read export local declare eval source trap".split())
_GIT_COMMAND = re.compile(r"git-([a-z-]+)(?:\.exe)?")
_VERSIONED = re.compile(r"(python|pypy|perl|ruby|php|pip|lua)[\d.]+|([^@]+)@[\w.^~-]+")
# By interpreter: its language, and the options whose value is code. With none its operand is, and with None nothing is.
INTERPRETERS: dict[str, tuple[str, str | None]] = {
    "python": ("python", "-c"),
    **dict.fromkeys(("node", "bun"), ("javascript", "-e --eval -p --print")),
    "deno eval": ("javascript", ""),
    "perl": ("perl", "-e -E"),
    "ruby": ("ruby", "-e"),
    "php": ("php", "-r"),
    "Rscript": ("r", "-e"),
    "go run": ("go", None),
}


def command_name(word: str) -> str:
    """Without its folder, version or Windows ending, and in its usual spelling."""
    name = word.rpartition("/")[2]
    if name in _KNOWN:
        return name
    lower = name.lower()
    if lower.endswith(_WINDOWS_ENDINGS):
        name = lower = lower.rpartition("\\")[2][:-4] or lower
    # macOS and Windows find a program in any case.
    elif (lower in _KNOWN or (name.isupper() and len(name) > 1)) and lower not in _BUILT_IN:
        name = lower
    if _GIT_COMMAND.fullmatch(name) or name == "hub":
        return "git"
    versioned = _VERSIONED.fullmatch(name)
    return versioned[1] or versioned[2] if versioned else _PREFIXED.get(name, name)


def arguments_of(words: list[Word]) -> list[Word]:
    """The words after the program's name. `git-reset` is `git reset`."""
    found = "git-" in words[0].text and _GIT_COMMAND.fullmatch(words[0].text.rpartition("/")[2])
    return [Word(found[1]), *words[1:]] if found else words[1:]


def is_known(name: str) -> bool:
    return name in _KNOWN


def program_name(name: str) -> str:
    """The name under which the tables know a program."""
    return _ALIASES.get(name, name)


def runs_the_rest(program: str) -> bool:
    """Whether its later words belong to what it runs."""
    return (
        program in ("sh", "source", "xargs", "parallel", "eval", "pwsh", "cmd")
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
