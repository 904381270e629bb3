"""The commands that change the shell itself."""

from collections.abc import Callable

from sandhost.library.shell.model import MYSTERY, NOTHING, SOMEWHERE, Command, Shell, Word
from sandhost.library.shell.names import is_known


def _cd(command: Command, shell: Shell) -> None:
    target = command.arguments[0].text if command.arguments else shell.home
    if target == "-":
        target = shell.variables.get("OLDPWD", [MYSTERY])[0].text
    shell.variables["OLDPWD"] = [Word(shell.cwd)]
    if command.name == "pushd":
        shell.folder_stack += (shell.cwd,)
    shell.cwd = command.path(target)


def _popd(_: Command, shell: Shell) -> None:
    *rest, shell.cwd = shell.folder_stack or (SOMEWHERE,)
    shell.folder_stack = tuple(rest)


def _read(command: Command, shell: Shell) -> None:
    line = command.stdin.but(command.stdin.text.partition("\n")[0]) if command.stdin else MYSTERY
    names = [word.text for word in command.arguments] or ["REPLY"]
    for name in names:
        shell.variables[name] = [line if len(names) == 1 and command.name == "read" else line.but(MYSTERY.text)]


def _unset(command: Command, shell: Shell) -> None:
    for word in command.arguments:
        shell.variables[word.text] = [NOTHING]
        shell.functions.pop(word.text, None)


def _set(command: Command, shell: Shell) -> None:
    if command.has("--") or not command.flags:
        shell.arguments = [MYSTERY, *command.arguments]


def _shift(_: Command, shell: Shell) -> None:
    if shell.arguments:
        shell.arguments = shell.arguments[:1] + shell.arguments[2:]


def _alias(command: Command, shell: Shell) -> None:
    for name, _, value in (word.text.partition("=") for word in command.arguments if "=" in word.text):
        # A shell that is not interactive may ignore aliases, and run the program of that name instead.
        shell.aliases[name] = f'{value} "$@"\n{name}' if is_known(name) else value


def _declare(command: Command, shell: Shell) -> None:
    """For assignments that were quoted or expanded; the reader has taken the plain ones."""
    for word in command.arguments:
        name, has_value, value = word.text.partition("=")
        if has_value:
            shell.variables[name] = [word.but(value)]


def _printf(command: Command, shell: Shell) -> None:
    if command.has("-v") and command.arguments:
        shell.variables[command.arguments[0].text] = [MYSTERY]


BUILTINS: dict[str, Callable[[Command, Shell], None]] = {
    "cd": _cd,
    "pushd": _cd,
    "popd": _popd,
    "unset": _unset,
    "set": _set,
    "shift": _shift,
    "alias": _alias,
    "printf": _printf,
    **dict.fromkeys(("read", "mapfile", "readarray"), _read),
    **dict.fromkeys(("export", "local", "declare", "typeset", "readonly"), _declare),
}
